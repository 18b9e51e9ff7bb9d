"""The gradient of indexing: a slice among zeros, or rows added into a table by index."""

from typing import Any, NamedTuple

import numpy as np

from glassgrad.kernels import layout, memory
from glassgrad.kernels.compiler import Floats, Table, kernel, traced
from glassgrad.kernels.lanes import Cell, Lanes, least, span
from glassgrad.kernels.layout import TASK_SIZE, Array, Shape
from glassgrad.kernels.sums import LONGEST_RUN
from glassgrad.kernels.threads import launch


class Scatter(NamedTuple):
    """Row r of `out` is the sum of the rows of `values` in `sources[ends[r] : ends[r + 1]]`."""

    values: Floats
    out: Floats
    sources: Table
    ends: Table
    width: int
    rows: int
    rows_a_task: int


@traced
def _sum_row(p: Any, row: Any) -> None:
    end, zero = p.ends[row + 1], Lanes.full(0, p.out.dtype)
    for at in span(0, p.width, p.out.lanes):
        total = Cell(zero)
        for start in span(p.ends[row], end, LONGEST_RUN):
            run = Cell(zero)
            for source in span(start, least(start + LONGEST_RUN, end)):
                run.now += (p.values + p.sources[source] * p.width + at).load(p.width - at)
            total.now += run.now
        (p.out + row * p.width + at).store(total.now, p.width - at)


@kernel(Scatter)
def _scatter(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for row in range(task * p.rows_a_task, min((task + 1) * p.rows_a_task, p.rows)):
        _sum_row(p, row)


def scatter_add(values: Array, key: tuple[Any, ...], shape: Shape) -> Array | None:
    if not layout.usable(values):
        return None
    if not any(isinstance(part, np.ndarray) for part in key):
        order = layout.memory_order(values.strides) if values.ndim == len(shape) else None
        strides = order and layout.dense_strides(shape, order, values.itemsize)
        out = layout.zeros(shape, values.dtype, strides or None)
        layout.copy_into(place := out[key], np.broadcast_to(values, place.shape))
        return out
    index, *others = key
    if others or index.dtype.kind == "b":
        return None
    if values.shape != index.shape + shape[1:] or (width := values.size // index.size) < 8:
        return None
    rows = np.arange(shape[0])[index.ravel()]
    sources = np.argsort(rows, stable=True).astype(np.int64, copy=False)
    ends = np.bincount(rows + 1, minlength=shape[0] + 1).cumsum(dtype=np.int64)
    out, per_task = memory.empty(shape, values.dtype), -(-TASK_SIZE // width)
    args = layout.contiguous(values), out, sources, ends, width, shape[0], per_task
    launch(_scatter(values.dtype), -(-shape[0] // per_task), *args)
    return out
