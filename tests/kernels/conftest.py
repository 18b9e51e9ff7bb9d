import sys

import numpy as np
import pytest

from glassgrad.kernels import dispatch

pytest.importorskip("numba")

from glassgrad.kernels.runtime import memory

GUARD = 256
# As a float this byte makes a NaN, which shows if a kernel reads it or leaves it in a result.
POISON = 0xFF


class Guarded:
    """Hands out arrays between guard bytes, and checks that nothing wrote to those."""

    def __init__(self):
        self.buffers = []

    def empty(self, shape, dtype, strides=None):
        raw = np.full(int(np.prod(shape)) * dtype.itemsize + 2 * GUARD, POISON, np.uint8)
        self.buffers.append(raw)
        return np.ndarray(shape, dtype, raw, GUARD, strides)

    def check(self):
        for raw in self.buffers:
            assert (raw[:GUARD] == POISON).all(), "a kernel wrote before an array"
            assert (raw[-GUARD:] == POISON).all(), "a kernel wrote past an array"


@pytest.fixture(scope="session")
def both_ways():
    """`both_ways(f)` is `f()` on the NumPy definitions, and then on kernels whatever the size."""

    def run(function):
        guarded = Guarded()
        with pytest.MonkeyPatch.context() as patch, np.errstate(all="ignore"):
            patch.setattr(dispatch, "threshold", sys.maxsize)
            defined = function()
            patch.setattr(dispatch, "threshold", 0)
            patch.setattr(memory, "empty", guarded.empty)
            compiled = function()
        guarded.check()
        return defined, compiled

    return run
