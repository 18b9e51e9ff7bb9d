"""Where the pixels of Winograd's patches lie.

A filter that is strided or long is taken apart into phases: its even and its odd taps, or its
first four and the rest. Each phase is a short filter of stride 1 on a patch of its own, and the
phases are then summed over like further channels.
"""

from typing import NamedTuple

import numpy as np

from glassgrad.geometry import Array, Shape, Windows

SIDE = 6  # of a patch of the image


class Axis(NamedTuple):
    phases: range  # where each one starts in the filter
    stride: int
    taps: int  # in a phase

    @property
    def outputs(self) -> int:
        """Of a patch."""
        return SIDE + 1 - self.taps

    def places(self, corners: Array, count: int) -> Array:
        """(patches, phases, pixels): where the first `count` pixels of each phase lie."""
        places: Array = corners[:, None, None] + np.array(self.phases)[:, None]
        return places + self.stride * np.arange(count)


def axes(windows: Windows) -> list[Axis]:
    return [
        Axis(range(0, size, 4), 1, 4)
        if stride == 1 and size >= SIDE
        else Axis(range(min(size, stride)), stride, -(-size // stride))
        for size, stride in zip(windows.size, windows.stride, strict=True)
    ]


def _table(y: Array, x: Array, height: int, width: int, pixel: int) -> Array:
    """For each phase of each patch, its pixels' offsets; -1 for those outside."""
    y, x = y[:, None, :, None, :, None], x[None, :, None, :, None, :]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    table = np.where(inside, (y * width + x) * pixel, -1).astype(np.int64)
    return table.reshape(-1, y.shape[4] * x.shape[5])


def of_image(image: Shape, windows: Windows) -> Array:
    y, x = (
        axis.places(np.arange(0, count, axis.outputs) * axis.stride - pad, SIDE)
        for axis, count, pad in zip(axes(windows), windows.grid, windows.before, strict=True)
    )
    return _table(y, x, *image)


def of_output(output: Shape, windows: Windows) -> Array:
    y, x = (
        np.arange(0, count, axis.outputs)[:, None, None] + np.arange(axis.outputs)
        for axis, count in zip(axes(windows), windows.grid, strict=True)
    )
    return _table(y, x, *output)


def of_windows(windows: Windows) -> Array:
    """(outputs, taps): where each pixel of each window of a patch stands in `of_image`'s table."""
    found = []
    for axis, size in zip(axes(windows), windows.size, strict=True):
        wanted = np.arange(axis.outputs)[:, None] * axis.stride + np.arange(size)
        places = axis.places(np.zeros(1, int), SIDE).ravel()
        found.append(np.divmod((wanted[..., None] == places).argmax(-1), SIDE))
    (phase_y, y), (phase_x, x) = found
    down = (phase_y * len(axis.phases) * SIDE + y) * SIDE
    table: Array = down[:, None, :, None] + (phase_x * SIDE**2 + x)[:, None]
    return table.astype(np.int64, order="C")


def of_taps(windows: Windows) -> tuple[Array, Array]:
    """For each tap of a filter: its phase, and its place among that phase's taps."""
    y, x = (axis.places(np.zeros(1, int), axis.taps) for axis in axes(windows))
    table = _table(y, x, *windows.size, 1)
    return np.divmod(np.argsort(table, None)[(table < 0).sum() :], table.shape[1])


def of_filters(channels: int, filters: int, windows: Windows) -> Array:
    """A patch for each phase and channel, whose pixels are the taps of all the filters."""
    y, x = (axis.places(np.zeros(1, int), axis.taps) for axis in axes(windows))
    first = _table(y, x, *windows.size, channels * filters)[:, None]
    table = np.where(first < 0, -1, first + filters * np.arange(channels)[:, None])
    return table.astype(np.int64).reshape(-1, first.shape[2])
