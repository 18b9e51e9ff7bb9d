"""A pool of aligned buffers.

A fresh large array costs a page fault for every 4 kB, which is more than most kernels spend on
it. A buffer is handed out again only when its reference count shows that no array is left on it.
"""

import functools
import math
from sys import getrefcount
from typing import Any

import numpy as np

Buffer = np.ndarray[Any, Any]

ALIGNMENT = 64
MOST_OF_A_SIZE = 64
# The pool may hold three times what was ever in use at once, within these bounds.
LEAST_ALLOWANCE, MOST_ALLOWANCE = 2**26, 2**31

# For each size its buffers, each with the offset that aligns it. The first idle one is taken,
# so that a step keeps to few buffers and finds them in the cache.
_shelves: dict[int, list[tuple[Buffer, int]]] = {}
_most_in_use = 0


def _new(size: int) -> tuple[Buffer, int]:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    return raw, -raw.ctypes.data % ALIGNMENT


def aligned(size: int) -> Buffer:
    """Bytes from outside the pool."""
    raw, offset = _new(size)
    return raw[offset : offset + size]


def _references_when_idle() -> int:
    for raw, _ in [_new(0)]:
        count = getrefcount(raw)
    return count


# The loop variable counts too, so two threads that look at one buffer do not both find it idle.
_IDLE = _references_when_idle()


def _grow(shelf: list[tuple[Buffer, int]], size: int) -> tuple[Buffer, int]:
    """Add a buffer. Forgetting one that is in use only means that it is freed as any array is."""
    global _most_in_use
    entry = _new(size)
    shelf[:] = [*shelf[1 - MOST_OF_A_SIZE :], entry]
    held = in_use = 0
    for each in list(_shelves.values()):
        for raw, _ in each:
            held += raw.size
            in_use += raw.size * (getrefcount(raw) > _IDLE)
    _most_in_use = max(_most_in_use, in_use + size)
    if held > min(MOST_ALLOWANCE, max(LEAST_ALLOWANCE, 3 * _most_in_use)):
        for each in list(_shelves.values()):
            each.clear()
    return entry


@functools.lru_cache(4096)
def _shelf(shape: tuple[int, ...], itemsize: int) -> tuple[list[tuple[Buffer, int]], int]:
    needed = math.prod(shape) * itemsize
    # Two sizes to an octave, so that changing batch sizes share buffers.
    step = 1 << max(needed.bit_length() - 2, 12)
    size = -(-needed // step) * step
    return _shelves.setdefault(size, []), size


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], strides: Any = None) -> Buffer:
    """An array to be written in full. `strides`, in bytes, must leave no gaps."""
    shelf, size = _shelf(shape, dtype.itemsize)
    for raw, offset in shelf:
        if getrefcount(raw) == _IDLE:
            return np.ndarray(shape, dtype, raw, offset, strides)
    raw, offset = _grow(shelf, size)
    return np.ndarray(shape, dtype, raw, offset, strides)


def is_alone(array: Buffer) -> bool:
    """Whether `array` is on a buffer of the pool, with no other array on it."""
    for raw, _ in _shelf(array.shape, array.itemsize)[0]:
        if raw is array.base:
            return getrefcount(raw) == _IDLE + 1
    return False
