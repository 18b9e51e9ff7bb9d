"""What ops and kernels both speak of: arrays, and descriptions of places in them."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]
type DType = np.dtype[Any]
type Shape = tuple[int, ...]
type Axes = tuple[int, ...]
type Pair = tuple[int, int]
type Key = tuple[Any, ...]  # of anything that NumPy accepts as an index


class Along(tuple[Array, ...]):
    """The key for `x[i, places[i, j]]`, and its like on other axes. `places` must be in range."""

    axis: int

    @staticmethod
    def of(axis: int, places: Array) -> Along:
        others = (
            _counting(places.shape) if places.size < 4096 else _counting.__wrapped__(places.shape)
        )
        key = Along((*others[:axis], places, *others[axis + 1 :]))
        key.axis = axis
        return key


@functools.lru_cache(256)
def _counting(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


class Size(tuple[int, ...]):
    """The shape of a tensor: a tuple that can count its elements, as can each slice of it."""

    __slots__ = ()

    def numel(self) -> int:
        return math.prod(self)

    def __getitem__(self, at: Any) -> Any:
        part = tuple.__getitem__(self, at)
        return Size(part) if type(at) is slice else part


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


class Terms:
    """From `side` slices to `count`: slice `targets[i]` gets `weights[i]` times `sources[i]`.

    They are sorted by target, and those of target t run from `starts[t]` to `starts[t + 1]`.
    """

    def __init__(self, sources: Array, targets: Array, weights: Array, side: int, count: int):
        order = np.argsort(targets, stable=True)
        self.sources, self.targets, self.weights = sources[order], targets[order], weights[order]
        self.side, self.count = side, count
        self.starts = np.bincount(targets + 1, minlength=count + 1).cumsum()

    @functools.cached_property
    def transposed(self) -> Terms:
        return Terms(self.targets, self.sources, self.weights, self.count, self.side)
