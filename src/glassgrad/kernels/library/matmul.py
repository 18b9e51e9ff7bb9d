"""Matrix products as contractions. BLAS's own threads would fight the kernels' for the cores."""

import math
import operator
from typing import Any

import numpy as np

from glassgrad.geometry import Array, Shape
from glassgrad.kernels.dispatch import get_num_threads
from glassgrad.kernels.library import elementwise, layout, streams, sums
from glassgrad.kernels.library.contraction import Job, Plan, Tasks, divide, make_plan, multiply
from glassgrad.kernels.library.layout import offsets
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.plans import remembered


def _starts(shape: Shape, strides: Shape, batch: Shape) -> list[int]:
    """Where each matrix of a broadcast stack begins."""
    own = [0 if size == 1 else step for size, step in zip(shape[:-2], strides, strict=False)]
    steps = [0] * (len(batch) - len(own)) + own
    return [int(start) for start in offsets(*zip(batch, steps, strict=True))]


def _holds_heads(shape: Shape, strides: Shape) -> bool:
    """Whether a stack's matrices stand side by side in memory, as attention's heads do.

    A product with those is laid out likewise, so that joining its heads needs no copy.
    """
    return len(shape) > 2 and min(shape[-3:]) > 1 and 0 < strides[-1] < strides[-3] < strides[-2]


@remembered
def _plan(
    x: Shape, x_bytes: Shape, y: Shape, y_bytes: Shape, dtype: np.dtype[Any], threads: int
) -> tuple[Shape, Shape | None, int, Plan]:
    """The shape and strides to write to, how many partial sums that holds, and the plan."""
    x_steps, y_steps = ([s // dtype.itemsize for s in each] for each in (x_bytes, y_bytes))
    (m, k), n = x[-2:], y[-1]
    batch = np.broadcast_shapes(x[:-2], y[:-2])
    b_row, b_column = y_steps[-2], y_steps[-1] if n > 1 else 1
    order = [*range(len(batch) + 2)]
    if _holds_heads(y, y_bytes):
        order[-3:-1] = order[-2], order[-3]
    out = layout.dense_strides((*batch, m, n), order)
    tasks: Tasks = []
    parts = 1
    if not batch:
        if (b_row, b_column) == (n, 1):
            tasks = streams.reading_rows(m, n, k, threads, dtype)
            parts = len(tasks) or 1
        elif (b_row, b_column) == (1, k):
            tasks = streams.reading_columns(m, n, k, threads, dtype)
        if not tasks and b_column == 1:
            tasks = streams.writing(m, n, k, threads, dtype)
    if not tasks:
        sides = (x, x_steps), (y, y_steps), ((*batch, m, n), out)
        starts = [_starts(shape, tuple(steps), batch) for shape, steps in sides]
        pieces = list(divide(Job(m, n, k), math.prod(batch), threads, dtype, b_column))
        tasks = [
            [job._replace(a=a, b=job.b + b, out=job.out + place)]
            for a, b, place in zip(*starts, strict=True)
            for job in pieces
        ]
    tables = offsets((m, x_steps[-2])), offsets((k, x_steps[-1])), offsets((m, out[-2]))
    plan = make_plan(*tables, tasks, b_row, b_column)
    if parts > 1:
        return (parts, m, n), None, parts, plan
    return (*batch, m, n), tuple(step * dtype.itemsize for step in out), 1, plan


def matmul(x: Array, y: Array, bias: Array | None = None) -> Array | None:
    if not layout.usable(x, y, bias) or x.shape[-1] != y.shape[-2] or not x.flags.aligned:
        return None
    if bias is None:
        if x.shape[-1] == 1:
            return elementwise.evaluate(operator.mul, (x, y))  # type: ignore[no-any-return]
        if y.shape[-1] == 1 and x.strides[-1] == x.itemsize:
            return sums.sum_of(operator.mul, (max(x.ndim, y.ndim) - 1,), y.mT, x)  # type: ignore[no-any-return]
        # One column would fill one lane of each vector. As a row it leaves them all to x.
        thin = x.ndim == y.ndim == 2 and y.shape[1] == 1 < len(x)
        if thin or (_holds_heads(x.mT.shape, x.mT.strides) and y.flags.c_contiguous):
            flipped = matmul(y.mT, x.mT)
            return flipped if flipped is None else flipped.mT
    row, column = y.strides[-2:]
    size = y.itemsize
    if not (column == size or (row == size and column > size)) or not y.flags.aligned:
        y = layout.copy_as(y)
    operands = x.shape, x.strides, y.shape, y.strides, x.dtype
    shape, strides, parts, plan = _plan(*operands, get_num_threads())
    out = memory.empty(shape, x.dtype, strides)
    multiply(plan, x, y, out, bias)
    return out if parts == 1 else sums.of_parts(out)
