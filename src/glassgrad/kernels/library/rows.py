"""Picking and adding up slices along one axis: indexing by an array, its gradient, and resizing."""

import math
from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Along, Array, Shape, Terms
from glassgrad.kernels.codegen.compiler import Floats, Table, kernel, traced
from glassgrad.kernels.codegen.lanes import Cell, Lanes, least, select, span
from glassgrad.kernels.library import layout, lines
from glassgrad.kernels.library.layout import TASK_SIZE
from glassgrad.kernels.library.sums import LONGEST_RUN
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.plans import remembered
from glassgrad.kernels.runtime.threads import launch

NARROWEST = 8  # elements in a row


class Blend(NamedTuple):
    """In each block, out's row r is a weighted sum of rows `sources[starts[r] : starts[r + 1]]`."""

    values: Floats
    out: Floats
    weights: Floats
    sources: Table
    starts: Table
    width: int
    rows_in: int
    rows_out: int
    rows: int  # of all blocks
    rows_a_task: int


@traced
def _sum_row(p: Any, block: Any, row: Any) -> None:
    values = p.values + block * p.rows_in * p.width
    out = p.out + (block * p.rows_out + row) * p.width
    first, end = p.starts[row], p.starts[row + 1]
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


@remembered
def _plan(shape: Shape, strides: Shape, itemsize: int, axis: int, count: int) -> tuple[Any, ...]:
    # The result keeps the layout, unless that leaves too little behind the axis to fill a vector.
    order = layout.memory_order(strides)
    width = math.prod([shape[later] for later in order[order.index(axis) + 1 :]])
    if width < NARROWEST:
        order = [axis, *[other for other in order if other != axis]]
        width = math.prod(shape) // shape[axis]
    result = (*shape[:axis], count, *shape[axis + 1 :])
    rows, per_task = math.prod(result) // width, -(-TASK_SIZE // width)
    sizes = width, shape[axis], count, rows, per_task
    return order, result, layout.dense_strides(result, order, itemsize), -(-rows // per_task), sizes


def blend(x: Array, axis: int, terms: Terms) -> Array | None:
    if not layout.usable(x) or x.size < NARROWEST * x.shape[axis]:
        return None
    order, shape, strides, tasks, sizes = _plan(x.shape, x.strides, x.itemsize, axis, terms.count)
    values, out = layout.contiguous(x.transpose(order)), memory.empty(shape, x.dtype, strides)
    tables = terms.sources.astype(np.int64), terms.starts.astype(np.int64)
    launch(_blend(x.dtype), tasks, values, out, terms.weights.astype(x.dtype), *tables, *sizes)
    return out


def _one_index(key: tuple[Any, ...], shape: Shape) -> tuple[int, Array] | None:
    """If the key picks along one axis and keeps the others whole: that axis, and its places."""
    picking = [
        at
        for at, part in enumerate(key)
        if type(part) is np.ndarray or part not in (..., slice(None))
    ]
    if len(picking) != 1 or len(key) > len(shape):
        return None
    at, index = picking[0], key[picking[0]]
    if type(index) is not np.ndarray or index.dtype.kind == "b" or not index.size:
        return None
    axis = at + len(shape) - len(key) if ... in key[:at] else at
    if not -shape[axis] <= int(index.min()) <= int(index.max()) < shape[axis]:
        return None
    return axis, index.astype(np.int64) % shape[axis]


def _flat_places(key: tuple[Any, ...], shape: Shape) -> Array | None:
    """If the key is a mask of the whole, or an array for each of several axes: what it picks."""
    if any(type(part) is not np.ndarray for part in key):
        return None
    if key[0].dtype.kind == "b":
        return np.flatnonzero(key[0]) if len(key) == 1 and key[0].shape == shape else None
    if len(key) == len(shape) > 1 and all(part.dtype.kind != "b" for part in key):
        return np.asarray(np.ravel_multi_index(key, shape, "wrap"))
    return None


def take(x: Array, key: tuple[Any, ...]) -> Array | None:
    if isinstance(key, Along):
        return lines.gather(x, key.axis, key[key.axis])
    if len(key) == 1 and (places := _flat_places(key, x.shape)) is not None:
        return x.ravel().take(places)
    if not (found := _one_index(key, x.shape)) or found[1].ndim != 1:
        return None
    axis, places = found
    if x.strides[axis] == x.itemsize and x.ndim > 1:
        return lines.gather(x, axis, places)
    count = len(places)
    return blend(x, axis, Terms(places, np.arange(count), np.ones(count), x.shape[axis], count))


def scatter_add(values: Array, key: tuple[Any, ...], shape: Shape) -> Array | None:
    if not layout.usable(values):
        return None
    if isinstance(key, Along):
        return lines.scatter_add(values, key.axis, key[key.axis], shape)
    if not any(isinstance(part, np.ndarray) for part in key):
        order = layout.memory_order(values.strides) if values.ndim == len(shape) else None
        strides = order and layout.dense_strides(shape, order, values.itemsize)
        make = memory.empty if values.size == math.prod(shape) else layout.zeros
        out = make(shape, values.dtype, strides or None)
        place = out[key]
        values = values if values.shape == place.shape else np.broadcast_to(values, place.shape)
        if place.ndim and place.strides[-1] < 0:  # Kernels can read backward, but not write so.
            place, values = place[..., ::-1], values[..., ::-1]
        layout.copy_into(place, values)
        return out
    flat = _flat_places(key, shape) if 16 * values.size > math.prod(shape) else None
    if flat is not None and flat.shape == values.shape:
        sums = lines.scatter_add(values.ravel(), 0, flat.ravel(), (math.prod(shape),))
        return sums if sums is None else sums.reshape(shape)
    if not (found := _one_index(key, shape)):
        return None
    axis, index = found
    before, places, after = shape[:axis], index.ravel(), shape[axis + 1 :]
    if values.shape != before + index.shape + after:
        return None
    if index.ndim == 1 and values.strides[axis] == values.itemsize and values.ndim > 1:
        return lines.scatter_add(values, axis, places, shape)
    count = len(places)
    terms = Terms(np.arange(count), places, np.ones(count), count, shape[axis])
    return blend(values.reshape(*before, count, *after), axis, terms)
