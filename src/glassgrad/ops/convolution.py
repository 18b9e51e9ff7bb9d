"""Convolution and its two transposes. Each one's derivatives are the other two.

Weights have the shape (filters, channels / groups, height, width).
"""

import math

import numpy as np

from glassgrad.engine import SETTING, Op
from glassgrad.geometry import Array, Shape, Windows
from glassgrad.kernels.dispatch import tuned
from glassgrad.ops.reductions import total
from glassgrad.unfolding import channels_first, channels_last, fold, unfold, work


def _by_group(x: Array, groups: int) -> Array:
    """(batch, rows, columns, ..., channels) as one matrix a group, with a row for each pixel."""
    split = x.reshape(*x.shape[:-1], groups, x.shape[-1] // groups)
    columns = math.prod(x.shape[3:]) // groups
    return np.moveaxis(split, -2, 0).reshape(groups, math.prod(x.shape[:3]), columns)


def _joined(matrices: Array, pixels: Shape) -> Array:
    """The inverse of `_by_group`, for an image."""
    groups, _, columns = matrices.shape
    return matrices.transpose(1, 0, 2).reshape(*pixels, groups * columns)


def _filters(weight: Array, groups: int) -> Array:
    """(groups, taps, channels, filters), the last two within a group."""
    filters, channels, height, width = weight.shape
    split = weight.reshape(groups, filters // groups, channels, height * width)
    return np.ascontiguousarray(split.transpose(0, 3, 2, 1))


@tuned("convolution.forward", work)
def _conv(x: Array, weight: Array, bias: Array | None, windows: Windows, groups: int) -> Array:
    filters = _filters(weight, groups).reshape(groups, -1, len(weight) // groups)
    out = _joined(_by_group(unfold(x, windows), groups) @ filters, (len(x), *windows.grid))
    if bias is not None:
        out += bias
    return channels_first(out)


@tuned("convolution.to_input", work)
def _conv_to_input(y: Array, weight: Array, windows: Windows, groups: int, to: Shape) -> Array:
    rows = _by_group(channels_last(y), groups)
    taps = (
        _joined(rows @ tap, (len(y), *windows.grid))
        for tap in _filters(weight, groups).transpose(1, 0, 3, 2)
    )
    return fold(taps, windows, to, np.result_type(y, weight))


@tuned("convolution.to_weight", work)
def _conv_to_weight(x: Array, y: Array, windows: Windows, groups: int) -> Array:
    patches = _by_group(unfold(x, windows), groups)
    sums = patches.transpose(0, 2, 1) @ _by_group(channels_last(y), groups)
    return _joined(sums, (*windows.size, x.shape[1] // groups)).transpose(3, 2, 0, 1)


conv: Op = Op(
    "conv2d",
    _conv,
    x=lambda g, weight, windows, groups, shape: conv_to_input(g, weight, windows, groups, shape),
    weight=lambda g, x, windows, groups: conv_to_weight(x, g, windows, groups),
    bias=lambda g, shape: total(g, (0, 2, 3), shape),
    windows=SETTING,
    groups=SETTING,
)
conv_to_input: Op = Op(
    "conv_transpose2d",
    _conv_to_input,
    y=lambda g, weight, windows, groups: conv(g, weight, None, windows, groups),
    weight=lambda g, y, windows, groups: conv_to_weight(g, y, windows, groups),
    windows=SETTING,
    groups=SETTING,
    to=SETTING,
)
conv_to_weight: Op = Op(
    "conv2d_weight",
    _conv_to_weight,
    x=lambda g, y, windows, groups, shape: conv_to_input(y, g, windows, groups, shape),
    y=lambda g, x, windows, groups: conv(x, g, None, windows, groups),
    windows=SETTING,
    groups=SETTING,
)
