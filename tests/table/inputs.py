"""Arguments that several parts of the table share, built on `glassgrad.testing.strategies`."""

import numpy as np
from hypothesis import strategies as st

from glassgrad.testing import strategies as S

# 0-d and empty shapes among them.
SHAPES = S.shapes() | S.shapes(1, 3, min_side=0, max_side=3)


def arrays(shape=SHAPES, low=None, high=None):
    return S.arrays(shape, min_value=low, max_value=high)


def moderate(shape=SHAPES):
    return arrays(shape, -10, 10)


def one(low=None, high=None):
    return st.tuples(arrays(SHAPES, low, high))


def group(count=2, low=None, high=None):
    """Arrays that broadcast together, now and then to an empty shape."""
    full = S.plain(S.broadcastable(count, min_value=low, max_value=high))
    empty = st.tuples(arrays((2, 0), low, high), *[arrays(1, low, high)] * (count - 1))
    return st.integers(0, 9).flatmap(lambda pick: empty if pick == 9 else full)


def masks(shape):
    return arrays(shape).map(lambda values: np.asarray(values > 0))


def integers(shape, size):
    """Arrays of positions below `size`."""
    return arrays(shape).map(lambda values: np.asarray((values * 1000).astype(np.int64) % size))


def dims(x):
    return st.integers(-max(x.ndim, 1), max(x.ndim, 1) - 1)


@st.composite
def along(draw, of, *more):
    """`(x, dim, *more)`. A 0-d array has the dimensions 0 and -1."""
    x = draw(of)
    return x, draw(dims(x)), *map(draw, more)


def extended(tuples, *more):
    return st.tuples(tuples, *more).map(lambda parts: (*parts[0], *parts[1:]))
