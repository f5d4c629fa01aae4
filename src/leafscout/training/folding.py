"""Folding frozen batch norms into their convolutions, which saves the CPU a pass over each map."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from typing import Any

from timm.layers import BatchNormAct2d
from torch import Tensor, nn

from leafscout.training.depthwise import DepthwiseConv2d
from leafscout.training.hardware import get_device

# In a block from these modules of timm, a convolution's output goes only to the norm after it.
_SEQUENTIAL_MODULES = (".resnet", "._efficientnet_blocks", ".conv_bn_act", ".mobilenetv3")


class FoldedConv2d(nn.Module):
    """`norm(convolution(x))` with fixed statistics, as one convolution. Both layers still learn."""

    def __init__(self, convolution: nn.Conv2d, norm: Any) -> None:
        super().__init__()
        self.convolution, self.norm = convolution, norm

    def forward(self, x: Tensor) -> Tensor:
        convolution, norm = self.convolution, self.norm
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        weight = convolution.weight * scale.view(-1, 1, 1, 1)
        return convolution._conv_forward(x, weight, norm.bias - norm.running_mean * scale)


@contextmanager
def fold_batch_norms(network: nn.Module) -> Iterator[None]:
    """Fold the norms that are in evaluation mode. The names in `state_dict` differ meanwhile."""
    with ExitStack() as stack:
        for block in list(network.modules()) if get_device().type == "cpu" else ():
            for (name, layer), (norm_name, norm) in pairwise(list(block._modules.items())):
                if isinstance(layer, nn.Conv2d) and norm and _can_fold(block, layer, norm):
                    stack.callback(setattr, block, name, layer)
                    stack.callback(setattr, block, norm_name, norm)
                    setattr(block, name, FoldedConv2d(layer, norm))
                    setattr(block, norm_name, nn.Sequential(*norm.children()))  # timm's activation
        yield


def _can_fold(block: nn.Module, convolution: nn.Conv2d, norm: nn.Module) -> bool:
    source = type(block).__module__
    is_timm_block = source.startswith("timm.") and source.endswith(_SEQUENTIAL_MODULES)
    return (
        (type(block) is nn.Sequential or is_timm_block)
        and type(convolution) in (nn.Conv2d, DepthwiseConv2d)
        and type(norm) in (nn.BatchNorm2d, BatchNormAct2d)
        and convolution.bias is None
        and bool(norm.affine and norm.track_running_stats and not norm.training)
    )
