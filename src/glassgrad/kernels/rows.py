"""Picking and adding up slices along one axis: indexing by an array, its gradient, and resizing."""

import math
from typing import Any, NamedTuple

import numpy as np

from glassgrad.kernels import layout, memory
from glassgrad.kernels.compiler import Floats, Table, kernel, traced
from glassgrad.kernels.lanes import Cell, Lanes, least, select, span
from glassgrad.kernels.layout import TASK_SIZE, Array, Shape
from glassgrad.kernels.sums import LONGEST_RUN
from glassgrad.kernels.threads import launch

NARROWEST = 8  # elements in a row


class Blend(NamedTuple):
    """In each block, row r of `out` is a weighted sum of rows `sources[ends[r] : ends[r + 1]]`."""

    values: Floats
    out: Floats
    weights: Floats
    sources: Table
    ends: Table
    width: int
    rows_in: int
    rows_out: int
    rows: int  # of all blocks
    rows_a_task: int


@traced
def _sum_row(p: Any, block: Any, row: Any) -> None:
    values, out = (
        p.values + block * p.rows_in * p.width,
        p.out + (block * p.rows_out + row) * p.width,
    )
    first, end = p.ends[row], p.ends[row + 1]
    # Adding to -0 changes no number, not even another -0.
    zero = select(first < end, Lanes.full(-0.0, out.dtype), Lanes.full(0.0, out.dtype))
    for at in span(0, p.width, out.lanes):
        total = Cell(zero)
        for start in span(first, end, LONGEST_RUN):
            run = Cell(zero)
            for term in span(start, least(start + LONGEST_RUN, end)):
                source = (values + p.sources[term] * p.width + at).load(p.width - at)
                run.now += source * (p.weights + term).splat()
            total.now += run.now
        (out + at).store(total.now, p.width - at)


@kernel(Blend)
def _blend(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for row in range(task * p.rows_a_task, min((task + 1) * p.rows_a_task, p.rows)):
        _sum_row(p, row // p.rows_out, row % p.rows_out)


def blend(
    x: Array, axis: int, sources: Array, targets: Array, weights: Array, count: int
) -> Array | None:
    """Every source and target must be in range, and not negative."""
    if not layout.usable(x) or x.size < NARROWEST * x.shape[axis] or not count:
        return None
    # The result keeps x's layout, unless that leaves too little behind the axis to fill a vector.
    order = layout.memory_order(x.strides)
    width = math.prod([x.shape[later] for later in order[order.index(axis) + 1 :]])
    if width < NARROWEST:
        order, width = [axis, *[other for other in order if other != axis]], x.size // x.shape[axis]
    shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
    out = memory.empty(shape, x.dtype, layout.dense_strides(shape, order, x.itemsize))
    terms = np.argsort(targets, stable=True)
    ends = np.bincount(targets + 1, minlength=count + 1).cumsum(dtype=np.int64)
    tables = weights[terms].astype(x.dtype), sources[terms].astype(np.int64), ends
    rows, per_task = out.size // width, -(-TASK_SIZE // width)
    sizes = width, x.shape[axis], count, rows, per_task
    values = layout.contiguous(x.transpose(order))
    launch(_blend(x.dtype), -(-rows // per_task), values, out, *tables, *sizes)
    return out


def _places(key: tuple[Any, ...], shape: Shape) -> Array | None:
    """Of a key that is only whole slices and then integers: those, counted from the start."""
    *before, index = key
    if type(index) is not np.ndarray or index.dtype.kind == "b" or len(key) > len(shape):
        return None
    if not all(type(part) is slice and part == slice(None) for part in before):
        return None
    side = shape[len(before)]
    if not index.size or not -side <= int(index.min()) <= int(index.max()) < side:
        return None
    return index.ravel().astype(np.int64) % side


def take(x: Array, key: tuple[Any, ...]) -> Array | None:
    places = _places(key, x.shape)
    if places is None or key[-1].ndim != 1:
        return None
    count = len(places)
    return blend(x, len(key) - 1, places, np.arange(count), np.ones(count), count)


def scatter_add(values: Array, key: tuple[Any, ...], shape: Shape) -> Array | None:
    if not layout.usable(values):
        return None
    if not any(isinstance(part, np.ndarray) for part in key):
        order = layout.memory_order(values.strides) if values.ndim == len(shape) else None
        strides = order and layout.dense_strides(shape, order, values.itemsize)
        out = layout.zeros(shape, values.dtype, strides or None)
        layout.copy_into(place := out[key], np.broadcast_to(values, place.shape))
        return out
    places, axis = _places(key, shape), len(key) - 1
    before, after = shape[:axis], shape[axis + 1 :]
    if places is None or values.shape != before + key[-1].shape + after:
        return None
    count = len(places)
    values = values.reshape(*before, count, *after)
    return blend(values, axis, np.arange(count), places, np.ones(count), shape[axis])
