"""Work that goes along a line one element after another: running sums, gather and top k."""

import math
from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Array, Shape
from glassgrad.kernels.codegen.compiler import Floats, Table, inlined, kernel
from glassgrad.kernels.library import layout
from glassgrad.kernels.library.layout import TASK_SIZE
from glassgrad.kernels.library.sums import LONGEST_RUN
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.threads import launch

INT64 = np.dtype(np.int64)
MOST_KEPT = 64  # beyond this, sorting is quicker than inserting


class Lines(NamedTuple):
    """A line has `length` values, and `kept` places among them."""

    values: Floats
    out: Floats
    places: Table
    length: int
    kept: int
    lines: int
    lines_a_task: int
    largest: int


class Lined:
    """Lays arrays out like x, but with their lines along `axis` contiguous."""

    def __init__(self, x: Array, axis: int) -> None:
        self.order = [other for other in layout.memory_order(x.strides) if other != axis] + [axis]
        self.shape, self.axis, self.dtype = x.shape, axis, x.dtype

    def __call__(self, array: Array) -> Array:
        return layout.contiguous(array.transpose(self.order))

    def _resized(self, length: int) -> Shape:
        return (*self.shape[: self.axis], length, *self.shape[self.axis + 1 :])

    def fits(self, shape: Shape) -> bool:
        return shape == self._resized(shape[self.axis] or 1)

    def empty(self, length: int, dtype: np.dtype[Any]) -> Array:
        shape = self._resized(length)
        return memory.empty(shape, dtype, layout.dense_strides(shape, self.order, dtype.itemsize))

    def run(
        self, body: Any, arrays: tuple[Any, ...], length: int, kept: int, largest: int = 0
    ) -> None:
        lines, per_task = math.prod(self._resized(1)), -(-TASK_SIZE // max(length, kept))
        launch(
            body(self.dtype), -(-lines // per_task), *arrays, length, kept, lines, per_task, largest
        )


@inlined
def _lines_of(p: Any, task: int) -> range:
    return range(task * p.lines_a_task, min((task + 1) * p.lines_a_task, p.lines))


@kernel(Lines)
def _running_sums(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        total = -0.0  # in float64, whatever the values are
        for at in range(line * p.length, (line + 1) * p.length):
            total += p.values[at]
            p.out[at] = total


def cumsum(x: Array, axis: int) -> Array | None:
    if not layout.usable(x):
        return None
    lined = Lined(x, axis)
    sums = lined.empty(x.shape[axis], x.dtype)
    lined.run(_running_sums, (lined(x), sums, 0), x.shape[axis], 0)
    return sums


@kernel(Lines)
def _gather(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        for at in range(line * p.kept, (line + 1) * p.kept):
            p.out[at] = p.values[line * p.length + p.places[at]]


def gather(x: Array, axis: int, places: Array) -> Array | None:
    lined, kept = Lined(x, axis), places.shape[axis]
    if not layout.usable(x) or not lined.fits(places.shape):
        return None
    out = lined.empty(kept, x.dtype)
    lined.run(_gather, (lined(x), out, lined(places.astype(INT64))), x.shape[axis], kept)
    return out


@kernel(Lines)
def _scatter_add(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        for at in range(line * p.length, (line + 1) * p.length):
            p.out[at] = 0
        for at in range(line * p.kept, (line + 1) * p.kept):
            p.out[line * p.length + p.places[at]] += p.values[at]


def scatter_add(values: Array, axis: int, places: Array, shape: Shape) -> Array | None:
    lined, kept = Lined(values, axis), places.shape[axis]
    if values.shape != places.shape or not lined.fits(shape) or kept > LONGEST_RUN:
        return None
    out = lined.empty(shape[axis], values.dtype)
    lined.run(_scatter_add, (lined(values), out, lined(places.astype(INT64))), shape[axis], kept)
    return out


@inlined
def _beats(x: Any, y: Any, largest: int) -> Any:
    """NaN counts as the largest number, and a tie goes to y."""
    high, low = (x, y) if largest else (y, x)
    return not high <= low and low == low


@kernel(Lines)
def _top_places(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        start, first = line * p.length, line * p.kept
        worst = p.values[start]
        for at in range(p.length):
            value = p.values[start + at]
            if at < p.kept or _beats(value, worst, p.largest):
                slot = last = first + min(at, p.kept - 1)
                while slot > first and _beats(
                    value, p.values[start + p.places[slot - 1]], p.largest
                ):
                    p.places[slot] = p.places[slot - 1]
                    slot -= 1
                p.places[slot] = at
                worst = p.values[start + p.places[last]]


def top(x: Array, axis: int, k: int, largest: bool) -> Array | None:
    if not layout.usable(x) or not 0 < k <= min(MOST_KEPT, x.shape[axis]):
        return None
    lined = Lined(x, axis)
    places = lined.empty(k, INT64)
    lined.run(_top_places, (lined(x), 0, places), x.shape[axis], k, bool(largest))
    return places
