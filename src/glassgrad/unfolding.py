"""Sliding windows over images, which convolution and pooling are defined by.

Images have the shape (batch, channels, height, width). Results are laid out with the channels
last in memory, where one pixel's channels can be processed together; strides hide that.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from glassgrad.geometry import Array, Shape, Windows

# These definitions make about this many NumPy calls, so a kernel pays on smaller arrays.
STEPS = 32


def work(*args: Any) -> int:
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
