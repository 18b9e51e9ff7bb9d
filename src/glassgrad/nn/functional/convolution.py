"""Convolutions."""

from typing import Any

from glassgrad.geometry import Windows
from glassgrad.nn.functional.checks import (
    Ints,
    check_channels,
    like_weight,
    per_side,
    running_layer,
)
from glassgrad.nn.functional.windows import batched, lay_out, unbatched
from glassgrad.ops import convolution as ops
from glassgrad.ops import shaping
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import Operand
from glassgrad.tensors.functions.precision import halves_in_float32

_conv = halves_in_float32(ops.conv)


@halves_in_float32
def _transposed(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor:
    out = ops.conv_to_input(x, weight, *settings)
    return out if bias is None else out + shaping.reshape(bias, (-1, 1, 1))


def _check_weight(weight: Tensor, groups: int, function: str) -> None:
    if weight._data.ndim != 4 or groups < 1 or len(weight) % groups or not weight._data.size:
        raise ValueError(
            f"{function} needs a weight of four dimensions whose first divides into {groups} "
            f"groups, not one of shape {weight.shape}."
        )


def _checked_bias(bias: Tensor, weight: Tensor, filters: int) -> Tensor:
    bias = like_weight(bias, weight)
    if bias._data.shape != (filters,):
        raise ValueError(f"{filters} filters need a bias of shape ({filters},), not {bias.shape}.")
    return bias


def conv2d(
    x: Operand,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of shape (filters, channels / groups, h, w) over (N, channels, H, W)."""
    _check_weight(weight, groups, "conv2d")
    x = like_weight(x, weight)
    batch, shape = batched(x, "conv2d"), weight._data.shape
    check_channels(x, shape[1] * groups, "conv2d", x._data.ndim - 3)
    windows = lay_out("conv2d", batch._data.shape[2:], shape[2:], stride, padding, dilation)
    if bias is not None:
        bias = _checked_bias(bias, weight, shape[0])
    return unbatched(_conv(batch, weight, bias, windows, groups), x)


def conv1d(
    x: Operand,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints | str = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters of shape (filters, channels / groups, size) over (N, channels, length)."""
    x = like_weight(x, weight)
    if x.ndim not in (2, 3) or weight.ndim != 3:
        raise ValueError(
            f"{running_layer('conv1d')} expects (batch, channels, length) and a weight of three "
            f"dimensions but got shapes {x.shape} and {weight.shape}."
        )
    check_channels(x, weight.shape[1] * groups, "conv1d", x.ndim - 2)
    out = conv2d(
        shaping.reshape(x, (*x.shape[:-1], 1, x.shape[-1])),
        shaping.reshape(weight, (*weight.shape[:2], 1, weight.shape[2])),
        bias,
        (1, *per_side(stride, "stride", 1, 1)),
        padding if isinstance(padding, str) else (0, *per_side(padding, "padding", 0, 1)),
        (1, *per_side(dilation, "dilation", 1, 1)),
        groups,
    )
    return shaping.reshape(out, (*out.shape[:-2], out.shape[-1]))


def conv_transpose2d(
    x: Operand,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = 1,
    padding: Ints = 0,
    output_padding: Ints = 0,
    groups: int = 1,
    dilation: Ints = 1,
) -> Tensor:
    """The transpose of `conv2d`, with a weight of shape (channels, filters / groups, h, w)."""
    _check_weight(weight, groups, "conv_transpose2d")
    x = like_weight(x, weight)
    batch = batched(x, "conv_transpose2d")
    check_channels(x, len(weight), "conv_transpose2d", x.ndim - 3)
    windows = Windows(
        per_side(weight.shape[2:], "kernel_size", 1),
        per_side(stride, "stride", 1),
        per_side(dilation, "dilation", 1),
        per_side(padding, "padding", 0),
        per_side(batch.shape[2:], "The input's size", 1),
    )
    sides = []
    for extra, size, step, gap, pad, count in zip(
        per_side(output_padding, "output_padding", 0), *windows, strict=True
    ):
        if extra >= max(step, gap):
            raise ValueError("output_padding must be smaller than the stride or the dilation.")
        sides.append((count - 1) * step - 2 * pad + (size - 1) * gap + extra + 1)
    if min(sides) < 1:
        raise ValueError(f"A padding of {padding} leaves nothing of an input of shape {x.shape}.")
    filters = weight.shape[1] * groups
    if bias is not None:
        bias = _checked_bias(bias, weight, filters)
    shape = len(batch), filters, *sides
    return unbatched(_transposed(batch, weight, bias, windows, groups, shape), x)
