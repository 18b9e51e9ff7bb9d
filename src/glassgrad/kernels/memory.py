"""A pool of aligned buffers.

A fresh large array costs a page fault for every 4 kB, which is more than most kernels spend on
it. A buffer is handed out again only when its reference count shows that no array is left on it.
"""

import math
import sys
from typing import Any

import numpy as np

Buffer = np.ndarray[Any, Any]

ALIGNMENT = 64
MOST_BYTES = 2**31
MOST_OF_A_SIZE = 64
# The pool may hold this much, or else half as much again as was ever in use at once.
FREE_ALLOWANCE = 2**25

# For each size its buffers, each with the offset that aligns it, most recently used first.
_buffers: dict[int, list[tuple[Buffer, int]]] = {}
_most_in_use = 0


def _new(size: int) -> tuple[Buffer, int]:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    return raw, -raw.ctypes.data % ALIGNMENT


def aligned(size: int) -> Buffer:
    """Bytes from outside the pool."""
    raw, offset = _new(size)
    return raw[offset : offset + size]


def _holders(entry: tuple[Buffer, int]) -> int:
    return sys.getrefcount(entry[0])


_IDLE = _holders(_new(0))


def _make_room(size: int) -> None:
    global _most_in_use
    entries = [(each, entry) for each in list(_buffers.values()) for entry in list(each)]
    idle = [(each, entry) for each, entry in entries if _holders(entry) == _IDLE]
    held = size + sum(entry[0].size for _, entry in entries)
    _most_in_use = max(_most_in_use, held - sum(entry[0].size for _, entry in idle))
    allowed = min(MOST_BYTES, max(FREE_ALLOWANCE, _most_in_use * 3 // 2))
    # Forgetting a buffer that is in use only means that it will be freed in the ordinary way.
    for each, entry in idle if held - sum(e[0].size for _, e in idle) <= allowed else entries:
        if held <= allowed:
            break
        each[:] = [other for other in each if other is not entry]
        held -= entry[0].size


def empty(shape: tuple[int, ...], dtype: np.dtype[Any], strides: Any = None) -> Buffer:
    """An array to be written in full. `strides`, in bytes, must leave no gaps."""
    needed = math.prod(shape) * dtype.itemsize
    # Four sizes to an octave, so that changing batch sizes share buffers.
    step = 1 << max(needed.bit_length() - 3, 10)
    size = -(-needed // step) * step
    # Taken out of the pool for the search, so that two threads cannot pick the same buffer.
    candidates = _buffers.pop(size, [])
    for position, entry in enumerate(candidates):
        if sys.getrefcount(entry[0]) == _IDLE:
            del candidates[position]
            break
    else:
        del candidates[MOST_OF_A_SIZE:]
        _buffers[size] = candidates
        _make_room(size)
        candidates, entry = _buffers.pop(size, []), _new(size)
    array: Buffer = np.ndarray(shape, dtype, *entry, strides)
    if size <= MOST_BYTES:
        candidates.insert(0, entry)
    _buffers[size] = candidates
    return array
