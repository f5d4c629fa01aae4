"""Normalisation-based attention (NAM, Liu et al. 2021): x · σ(w · BN(x)), with w = |γ| / Σ|γ|.

MSCR-FuResNet describes this block without naming it. As published, the weights w sum to 1, so
with hundreds of channels every gate stays close to one half. Departure, with
`normalization="mean"`: w = |γ| / mean|γ|, so that a gate's range does not shrink with the width.
"""

from typing import Literal

from torch import Tensor, nn
from torch.nn import functional

Normalization = Literal["sum", "mean"]


class ChannelNAM(nn.Module):
    """Normalisation-based channel attention. N × C × H × W to the same shape.

    Args:
        channels: C. Each channel has one batch-norm scale γ.
        normalization: Whether the weights |γ| are divided by their "sum" or their "mean".
    """

    def __init__(self, channels: int, normalization: Normalization = "sum") -> None:
        super().__init__()
        if normalization not in {"sum", "mean"}:
            raise ValueError(f"normalization is {normalization!r}, but must be 'sum' or 'mean'")
        self.normalization = normalization
        self.norm = nn.BatchNorm2d(channels)

    def compute_gate(self, x: Tensor) -> Tensor:
        norm = self.norm
        magnitudes = norm.weight.abs()
        divisor = magnitudes.sum() if self.normalization == "sum" else magnitudes.mean()
        weights = magnitudes / divisor.clamp_min(1e-12)  # all-zero γ would give 0 / 0
        # Folding w into the norm's own scale and shift saves a pass over the feature map.
        weighted = functional.batch_norm(
            x,
            norm.running_mean,
            norm.running_var,
            norm.weight * weights,
            norm.bias * weights,
            norm.training,
        )
        return weighted.sigmoid_()

    def forward(self, x: Tensor) -> Tensor:
        return x * self.compute_gate(x)


class SpatialNAM(nn.Module):
    """Normalisation-based spatial attention. N × C × `size` × `size` to the same shape.

    Args:
        size: The input's height and width, which are fixed because each position has its own γ.
        normalization: As for `ChannelNAM`.
    """

    def __init__(self, size: int, normalization: Normalization = "sum") -> None:
        super().__init__()
        self.size = size
        self.over_positions = ChannelNAM(size * size, normalization)

    def forward(self, x: Tensor) -> Tensor:
        channels, height, width = x.shape[1:]
        if (height, width) != (self.size, self.size):
            raise ValueError(
                f"spatial attention was built for {self.size} × {self.size} features and got "
                f"{height} × {width}: run this network at the size it was built for"
            )
        by_position = x.permute(0, 2, 3, 1).reshape(-1, height * width, channels)
        gated = self.over_positions(by_position)
        return gated.reshape(-1, height, width, channels).permute(0, 3, 1, 2)
