"""Inputs for kernels, and comparing their results with the definitions'."""

import numpy as np
from hypothesis import strategies as st

dtypes = st.sampled_from([np.float32, np.float32, np.float32, np.float64])
# Sizes on both sides of every vector and tile width.
widths = st.one_of(st.integers(1, 20), st.sampled_from([31, 32, 33, 48, 49, 63, 64, 65, 100, 130]))


@st.composite
def arrays(draw, shape, dtype=np.float32, special=True, ties=False):
    """In any layout, with NaN in the memory around and between the elements."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    values = rng.integers(-2, 3, shape) if ties else rng.standard_normal(shape)
    values = np.array(values, dtype)
    if special and values.size and draw(st.integers(0, 4)) == 4:
        values.flat[rng.integers(values.size, size=2)] = rng.choice([np.nan, np.inf, -np.inf], 2)
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 2, -1])) for _ in shape]
    sides = [shape[axis] * abs(steps[axis]) for axis in order]
    memory = np.full(int(np.prod(sides)) + 128, np.nan, dtype)[64:-64]
    array = memory.reshape(sides).transpose(np.argsort(order))
    array = array[(*[slice(None, None, step) for step in steps], ...)]
    array[...] = values
    return array


def assert_same(defined, compiled, roundings=32, least=1):
    """Equal to within so many roundings of the largest value, with NaN and infinity in place."""
    assert (compiled.shape, compiled.dtype) == (defined.shape, defined.dtype)
    scale = np.max(np.abs(defined), where=np.isfinite(defined), initial=least)
    limit = roundings * np.finfo(defined.dtype).eps * scale
    np.testing.assert_allclose(compiled, defined, rtol=0, atol=limit)
