"""Inputs for kernels, and comparing their results with the definitions'."""

import functools
from contextlib import ExitStack, contextmanager
from importlib import import_module
from unittest import mock

import numpy as np
from hypothesis import strategies as st

from glassgrad.kernels import dispatch

REQUIRED = set()  # the kernels that some test `runs`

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


@contextmanager
def watching(*names):
    """For each of these kernels, a list that says of every call whether the kernel took it."""
    calls = {name: [] for name in names}

    def spy(name, kernel, *args):
        result = kernel(*args)
        # Most decline with None. `winograd.forward` gives False, and `streams` no tasks.
        calls[name].append(
            bool(result) if name.startswith(("winograd.f", "streams")) else result is not None
        )
        return result

    with ExitStack() as stack:
        stack.callback(dispatch._load.cache_clear)
        for name in names:
            module, function = f"glassgrad.kernels.library.{name}".rsplit(".", 1)
            watched = functools.partial(spy, name, getattr(import_module(module), function))
            stack.enter_context(mock.patch(f"{module}.{function}", watched))
        dispatch._load.cache_clear()
        yield calls


def runs(*names, share=0.05):
    """Fail a test unless each of these kernels took that share of its calls, and some.

    A kernel that declines leaves the work to the definition, which would agree with itself.
    """
    REQUIRED.update(names)

    def decorate(test):
        @functools.wraps(test)
        def checked(*args, **options):
            with watching(*names) as calls:
                result = test(*args, **options)
            for name, taken in calls.items():
                assert sum(taken) >= max(1, share * len(taken)), (
                    f"{name} took {sum(taken)} of {len(taken)} calls"
                )
            return result

        return checked

    return decorate
