"""A faster backward pass for depthwise convolutions on the CPU.

oneDNN has no optimised bfloat16 kernel for the input gradient of a strided depthwise
convolution, nor for the weight gradient of one wider than 3, and its fallbacks take 30 times as
long as the forward pass. Both can be rewritten as calls for which it has one. In float32 this gains
nothing, so the layer uses it only under autocast.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight


class DepthwiseConv2d(nn.Conv2d):
    """An `nn.Conv2d` whose backward pass is faster under CPU autocast. Elsewhere it is the same."""

    def _conv_forward(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        if not (torch.is_autocast_enabled("cpu") and torch.is_grad_enabled()):
            return super()._conv_forward(x, weight, bias)
        bias = None if bias is None else bias.bfloat16()
        return _Depthwise.apply(x.bfloat16(), weight.bfloat16(), bias, self.stride[0])


def replace_depthwise_layers(network: nn.Module) -> None:
    """Replace each convolution that gains by a `DepthwiseConv2d` with the same parameters."""
    for name, layer in list(network.named_modules()):
        if type(layer) is not nn.Conv2d:
            continue
        channels, width, stride = layer.groups, layer.kernel_size[0], layer.stride[0]
        if width % 2 and (width > 3 or (width == 3 and stride > 1)):
            has_bias = layer.bias is not None
            replacement = DepthwiseConv2d(
                channels, channels, width, stride, width // 2, 1, channels, has_bias, device="meta"
            )
            if replacement.extra_repr() == layer.extra_repr():  # lists every hyperparameter
                replacement.weight, replacement.bias = layer.weight, layer.bias
                network.set_submodule(name, replacement)


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int
    ) -> Tensor:
        context.save_for_backward(x, weight)
        context.stride = stride
        return functional.conv2d(x, weight, bias, stride, weight.shape[-1] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        x, weight = context.saved_tensors
        arguments = (x, weight, gradient, context.stride)
        return (
            _compute_input_gradient(*arguments) if context.needs_input_grad[0] else None,
            _compute_weight_gradient(*arguments) if context.needs_input_grad[1] else None,
            gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None,
            None,
        )


def _compute_input_gradient(x: Tensor, weight: Tensor, gradient: Tensor, stride: int) -> Tensor:
    """A forward convolution, with the kernel flipped, over the gradient spread out by zeros."""
    spread = gradient
    if stride > 1:
        spread = torch.zeros_like(x)
        spread[..., ::stride, ::stride] = gradient
    return functional.conv2d(
        spread, weight.flip(2, 3), None, 1, weight.shape[-1] // 2, 1, len(weight)
    )


def _compute_weight_gradient(x: Tensor, weight: Tensor, gradient: Tensor, stride: int) -> Tensor:
    """Three columns of the kernel at a time, each from a shifted input."""
    channels, _, width, _ = weight.shape
    margin = width // 2
    result = torch.empty_like(weight)
    for column in range(0, width - 2, 2):
        shifted = x if width == 3 else functional.pad(x, (margin - column, column + 2 - margin))
        padding = (margin, 1 if width == 3 else 0)
        result[..., column : column + 3] = conv2d_weight(
            shifted, (channels, 1, width, 3), gradient, stride, padding, 1, channels
        )
    return result
