"""U-Net (Ronneberger et al. 2015), which MSCR-FuResNet uses to segment the leaf.

Departures: the contracting path is a pretrained timm network, since there are few masks to learn
from; convolutions are padded and followed by batch norm; and the last doubling of the resolution
is a sub-pixel convolution (Shi et al. 2016), which resolves small lesions at a quarter of the cost.
"""

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from leafscout.nets.classifier import Normalize

ENCODER_STRIDE = 32
_BOTTLENECK_WIDTH = 96
_DECODER_WIDTHS = (96, 48, 32, 16)


class UNet(nn.Module):
    """Maps N × 3 × H × W images, from 0 to 1, to N × `map_count` × H × W logits."""

    def __init__(self, encoder: str, pretrained: bool, map_count: int) -> None:
        super().__init__()
        self.normalize = Normalize()
        self.encoder = timm.create_model(encoder, pretrained, features_only=True, exportable=True)
        *skips, deepest = self.encoder.feature_info.channels()  # type: ignore[union-attr, operator]
        self.bottleneck = _build_convolution(deepest, _BOTTLENECK_WIDTH, 1)
        # Which of several leaves is the subject depends on the whole image.
        self.context = _build_convolution(_BOTTLENECK_WIDTH, _BOTTLENECK_WIDTH, 5)
        self.stages = nn.ModuleList(
            _build_convolution(below + skip, width, 3)
            for below, skip, width in zip(
                (_BOTTLENECK_WIDTH, *_DECODER_WIDTHS), skips[::-1], _DECODER_WIDTHS, strict=False
            )
        )
        self.head = nn.Conv2d(_DECODER_WIDTHS[-1], 4 * map_count, 3, padding=1)
        # Equal filters for the four sub-pixels avoid a checkerboard (ICNR, Aitken et al. 2017).
        for parameter in self.head.parameters():
            parameter.data = parameter.data[:map_count].repeat_interleave(4, 0)

    def forward(self, images: Tensor) -> Tensor:
        *skips, x = self.encoder(self.normalize(images))
        x = self.bottleneck(x)
        x = x + self.context(x)
        for stage, skip in zip(self.stages, skips[::-1], strict=True):
            x = stage(
                torch.cat([functional.interpolate(x, scale_factor=2).to(skip.dtype), skip], 1)
            )
        return functional.pixel_shuffle(self.head(x), 2).float()


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )
