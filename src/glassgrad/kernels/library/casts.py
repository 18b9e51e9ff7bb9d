"""Converting an array to another dtype."""

from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Array, DType
from glassgrad.kernels.codegen.casts import can_cast, cast_vector
from glassgrad.kernels.codegen.compiler import Fixed, Table, kernel, traced
from glassgrad.kernels.codegen.lanes import least, span
from glassgrad.kernels.library import layout
from glassgrad.kernels.library.layout import TASK_SIZE
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.threads import launch

STEP = 16  # elements


class Cast(NamedTuple):
    source: Table
    target: Table
    size: int
    dtypes: Fixed


@traced
def _cast_piece(p: Any, start: Any) -> None:
    for at in span(start, least(start + TASK_SIZE, p.size), STEP):
        # The last step goes back over some elements, so that it ends with the array.
        cast_vector(p.source, p.target, least(at, p.size - STEP), STEP, p.dtypes)


@kernel(Cast)
def _cast(task: int, thread: int, args: Any) -> None:
    _cast_piece(args[0], task * TASK_SIZE)


def convert(x: Array, dtype: DType) -> Array | None:
    dense = type(x) is np.ndarray and layout.is_dense(x.shape, x.strides, x.itemsize)
    if not dense or x.size < STEP or not x.dtype.isnative or not can_cast(x.dtype, dtype):
        return None
    strides = layout.dense_strides(x.shape, layout.memory_order(x.strides), dtype.itemsize)
    out = memory.empty(x.shape, dtype, strides)
    launch(_cast(np.dtype(np.int64), (x.dtype, dtype)), -(-x.size // TASK_SIZE), x, out, x.size, 0)
    return out
