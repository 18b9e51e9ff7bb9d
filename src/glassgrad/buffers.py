"""Memory that is lent out as arrays, and that can tell when none of them is left."""

import math
from typing import Any

import numpy as np

from glassgrad.geometry import Array, DType, Shape

ALIGNMENT = 64


class Buffer(np.ndarray[Any, Any]):
    """Bytes to make arrays on.

    A view of an array keeps that array alive, or else the array's own base if that has the same
    type. A buffer has another type. So a weak reference to an array on it lasts exactly as long as
    any view does, whatever debugger or version of Python is at work.
    """

    start: int  # of the aligned bytes

    @staticmethod
    def of_size(size: int) -> Buffer:
        buffer = Buffer(size + ALIGNMENT, np.uint8)
        buffer.start = -buffer.ctypes.data % ALIGNMENT
        return buffer

    def array(self, shape: Shape, dtype: DType, strides: Shape | None = None) -> Array:
        return np.ndarray(shape, dtype, self, self.start, strides)


def aligned(shape: Shape, dtype: DType, strides: Shape | None = None) -> Array:
    """An array on a new buffer."""
    return Buffer.of_size(math.prod(shape) * dtype.itemsize).array(shape, dtype, strides)
