"""Sliding windows over images, which convolution and pooling are defined by.

Images have the shape (batch, channels, height, width). Results are laid out with the channels
last in memory, where one pixel's channels can be processed together; strides hide that.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from glassgrad.arrays import Array, Shape

Pair: TypeAlias = tuple[int, int]

# These definitions make about this many NumPy calls, so a kernel pays on smaller arrays.
STEPS = 32


class Windows(NamedTuple):
    """Where the windows lie. Every field is (vertical, horizontal)."""

    size: Pair
    stride: Pair
    dilation: Pair
    before: Pair  # padding above and to the left; the rest follows from `grid`
    grid: Pair  # how many windows there are

    def padded(self, image: Shape) -> Pair:
        """The height and width that hold the image and every window."""
        height, width = (
            max(before + side, (count - 1) * stride + (size - 1) * dilation + 1)
            for side, size, stride, dilation, before, count in zip(image[2:], *self, strict=True)
        )
        return height, width

    def inside(self, image: Shape) -> tuple[slice, slice, slice]:
        """Where the image lies in the padded, channels-last array."""
        top, left = self.before
        return slice(None), slice(top, top + image[2]), slice(left, left + image[3])

    def taps(self) -> Iterator[tuple[slice, slice, slice]]:
        """For each place in a window, row by row: that place in all the windows."""
        rows, columns = (
            [slice(i * dilation, i * dilation + (count - 1) * stride + 1, stride) for i in range(n)]
            for n, stride, dilation, _, count in zip(*self, strict=True)
        )
        return itertools.product([slice(None)], rows, columns)


def window_work(*args: Any) -> int:
    """For `tuned`."""
    first, second = args[:2]
    return STEPS * int(max(first.size, second.size) if type(second) is np.ndarray else first.size)


def channels_last(x: Array) -> Array:
    return x.transpose(0, 2, 3, 1)


def channels_first(x: Array) -> Array:
    return x.transpose(0, 3, 1, 2)


def pad(x: Array, windows: Windows, fill: float = 0) -> Array:
    """The images with their padding, channels last."""
    size = windows.padded(x.shape)
    if size == x.shape[2:]:
        return channels_last(x)
    padded = np.full((len(x), *size, x.shape[1]), fill, x.dtype)
    padded[windows.inside(x.shape)] = channels_last(x)
    return padded


def unfold(x: Array, windows: Windows) -> Array:
    """A view of every window: (batch, rows, columns, window height, window width, channels)."""
    padded = pad(x, windows)
    image, row, column, channel = padded.strides
    (down, across), (tall, wide) = windows.stride, windows.dilation
    return np.lib.stride_tricks.as_strided(
        padded,
        (len(x), *windows.grid, *windows.size, x.shape[1]),
        (image, row * down, column * across, row * tall, column * wide, channel),
        writeable=False,
    )


def fold(taps: Iterator[Array], windows: Windows, shape: Shape, dtype: np.dtype) -> Array:
    """The adjoint of unfolding: add each tap's values back to the pixels that it reads."""
    padded = np.zeros((shape[0], *windows.padded(shape), shape[1]), dtype)
    for place, values in zip(windows.taps(), taps, strict=True):
        padded[place] += values
    return channels_first(padded[windows.inside(shape)])
