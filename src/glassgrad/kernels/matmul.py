"""Matrix products as contractions. BLAS's own threads would fight the kernels' for the cores."""

import math
from typing import Any

import numpy as np

from glassgrad.kernels import get_num_threads, layout, memory
from glassgrad.kernels.contraction import Job, Plan, divide, make_plan, multiply
from glassgrad.kernels.layout import Array, Shape, offsets
from glassgrad.kernels.plans import remembered


def _starts(shape: Shape, strides: Shape, batch: Shape) -> list[int]:
    """Where each matrix of a broadcast stack begins."""
    own = [0 if size == 1 else step for size, step in zip(shape[:-2], strides, strict=False)]
    steps = [0] * (len(batch) - len(own)) + own
    return [int(start) for start in offsets(*zip(batch, steps, strict=True))]


@remembered
def _plan(
    x: Shape, x_bytes: Shape, y: Shape, y_bytes: Shape, dtype: np.dtype[Any], threads: int
) -> tuple[Shape, Plan]:
    x_steps, y_steps = ([s // dtype.itemsize for s in each] for each in (x_bytes, y_bytes))
    (m, k), n = x[-2:], y[-1]
    batch = np.broadcast_shapes(x[:-2], y[:-2])
    b_row, b_column = y_steps[-2], y_steps[-1] if n > 1 else 1
    starts = zip(_starts(x, tuple(x_steps), batch), _starts(y, tuple(y_steps), batch), strict=True)
    pieces = list(divide(Job(m, n, k), math.prod(batch), threads, dtype, b_column))
    tasks = [
        [job._replace(a=a, b=job.b + b, out=job.out + index * m * n)]
        for index, (a, b) in enumerate(starts)
        for job in pieces
    ]
    tables = offsets((m, x_steps[-2])), offsets((k, x_steps[-1])), offsets((m, n))
    return (*batch, m, n), make_plan(*tables, tasks, b_row, b_column)


def matmul(x: Array, y: Array, bias: Array | None = None) -> Array | None:
    if not layout.usable(x, y, bias) or x.shape[-1] != y.shape[-2] or not x.flags.aligned:
        return None
    row, column = y.strides[-2:]
    size = y.itemsize
    if not (column == size or (row == size and column > size)) or not y.flags.aligned:
        y = layout.copy_as(y)
    shape, plan = _plan(x.shape, x.strides, y.shape, y.strides, x.dtype, get_num_threads())
    out = memory.empty(shape, x.dtype)
    multiply(plan, x, y, out, bias)
    return out
