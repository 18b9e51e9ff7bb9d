"""Work that goes along a line one element after another: running sums, gather and top k."""

import math
from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Along, Array, Shape
from glassgrad.kernels.codegen.compiler import Doubles, Floats, Table, inlined, kernel
from glassgrad.kernels.dispatch import get_num_threads
from glassgrad.kernels.library import layout
from glassgrad.kernels.library.layout import TASK_SIZE
from glassgrad.kernels.library.sums import LONGEST_RUN
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.threads import launch

INT64, FLOAT64 = np.dtype(np.int64), np.dtype(np.float64)
MOST_KEPT = 64  # beyond this, sorting is quicker than inserting


class Lines(NamedTuple):
    """A line has `length` values, and `kept` places among them."""

    values: Floats
    out: Floats
    places: Table
    sums: Doubles  # for each thread, room for a line whose sums may be too long for float32
    length: int
    kept: int
    lines: int
    lines_a_task: int
    choice: int  # to multiply, not add; to keep the largest; or that all lines share their places


class Lined:
    """Lays arrays out like x, but with their lines along `axis` contiguous."""

    def __init__(self, x: Array, axis: int) -> None:
        self.order = [other for other in layout.memory_order(x.strides) if other != axis] + [axis]
        self.shape, self.axis, self.dtype = x.shape, axis, x.dtype

    def __call__(self, array: Array) -> Array:
        return layout.contiguous(array.transpose(self.order))

    def table(self, places: Array) -> Array:
        places = places.astype(INT64, copy=False)
        return self(places) if places.ndim > 1 else layout.contiguous(places)

    def _resized(self, length: int) -> Shape:
        return (*self.shape[: self.axis], length, *self.shape[self.axis + 1 :])

    def fits(self, shape: Shape) -> bool:
        return len(shape) == len(self.shape) and shape == self._resized(shape[self.axis] or 1)

    def empty(self, length: int, dtype: np.dtype[Any]) -> Array:
        shape = self._resized(length)
        return memory.empty(shape, dtype, layout.dense_strides(shape, self.order, dtype.itemsize))

    def run(
        self, body: Any, arrays: tuple[Any, ...], length: int, kept: int, choice: int = 0
    ) -> None:
        lines, per_task = math.prod(self._resized(1)), -(-TASK_SIZE // max(length, kept))
        tasks, team = -(-lines // per_task), get_num_threads()
        long = body is _scatter_add and kept > LONGEST_RUN
        sums = memory.empty((min(team, tasks), length), FLOAT64) if long else 0
        sizes = length, kept, lines, per_task, choice
        launch(body(self.dtype), tasks, *arrays, sums, *sizes, team=team)


@inlined
def _lines_of(p: Any, task: int) -> range:
    return range(task * p.lines_a_task, min((task + 1) * p.lines_a_task, p.lines))


@inlined
def _place(p: Any, line: int, at: int) -> Any:
    return p.places[at if p.choice else line * p.kept + at]


@kernel(Lines)
def _running_totals(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        total = 1.0 if p.choice else -0.0  # in float64, whatever the values are
        for at in range(line * p.length, (line + 1) * p.length):
            total = total * p.values[at] if p.choice else total + p.values[at]
            p.out[at] = total


def cumsum(x: Array, axis: int, multiplying: bool = False) -> Array | None:
    if not layout.usable(x):
        return None
    lined = Lined(x, axis)
    sums = lined.empty(x.shape[axis], x.dtype)
    lined.run(_running_totals, (lined(x), sums, 0), x.shape[axis], 0, multiplying)
    return sums


def cumprod(x: Array) -> Array | None:
    return cumsum(x, x.ndim - 1, True)


@kernel(Lines)
def _gather(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        for at in range(p.kept):
            p.out[line * p.kept + at] = p.values[line * p.length + _place(p, line, at)]


def gather(x: Array, axis: int, places: Array) -> Array | None:
    """Here and below, a vector of `places` serves every line."""
    lined = Lined(x, axis)
    if not layout.usable(x) or not ((shared := places.ndim == 1) or lined.fits(places.shape)):
        return None
    out = lined.empty(kept := places.shape[0 if shared else axis], x.dtype)
    lined.run(_gather, (lined(x), out, lined.table(places)), x.shape[axis], kept, shared)
    return out


@kernel(Lines)
def _scatter_add(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        start, own = line * p.length, thread * p.length
        if p.kept <= LONGEST_RUN:
            for at in range(p.length):
                p.out[start + at] = 0
            for at in range(p.kept):
                p.out[start + _place(p, line, at)] += p.values[line * p.kept + at]
            continue
        for at in range(p.length):
            p.sums[own + at] = 0
        for at in range(p.kept):
            p.sums[own + _place(p, line, at)] += p.values[line * p.kept + at]
        for at in range(p.length):
            p.out[start + at] = p.sums[own + at]


def scatter_add(values: Array, axis: int, places: Array, shape: Shape) -> Array | None:
    lined, kept, shared = Lined(values, axis), values.shape[axis], places.ndim == 1
    if not (shared or values.shape == places.shape) or not lined.fits(shape):
        return None
    out = lined.empty(shape[axis], values.dtype)
    lined.run(_scatter_add, (lined(values), out, lined.table(places)), shape[axis], kept, shared)
    return out


@kernel(Lines)
def _put(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for line in _lines_of(p, task):
        for at in range(p.kept):
            p.out[line * p.length + _place(p, line, at)] = p.values[line * p.kept + at]


def put(x: Array, values: Any, key: Any) -> Array | None:
    """For an `Along`."""
    if type(key) is not Along or not layout.usable(x):
        return None
    lined, places = Lined(x, key.axis), key[key.axis]
    if not lined.fits(places.shape):
        return None
    values = np.broadcast_to(np.asarray(values, x.dtype), places.shape)
    out = layout.copy_into(lined.empty(length := x.shape[key.axis], x.dtype), x)
    lined.run(_put, (lined(values), out, lined.table(places)), length, places.shape[key.axis])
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
            if at < p.kept or _beats(value, worst, p.choice):
                slot = last = first + min(at, p.kept - 1)
                while slot > first and _beats(
                    value, p.values[start + p.places[slot - 1]], p.choice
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
