"""Rows for reading and writing by index."""

import re

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices

from glassgrad.testing import strategies as S
from tests.table.inputs import arrays, extended, integers, masks
from tests.table.row import Row

FULL = arrays(S.shapes(1))


def flat(x):
    return x.reshape(-1)


@st.composite
def basic(draw):
    x = draw(arrays())
    return x, draw(basic_indices(x.shape, allow_newaxis=True))


@st.composite
def mixed(draw):
    """An array, and a key of integer arrays, slices and integers."""
    x = draw(FULL)
    key = [
        draw(
            st.just(slice(None))
            | st.integers(-side, side - 1)
            | integers(st.sampled_from([(3,), (2, 1)]), side)
        )
        for side in x.shape
    ]
    # NumPy and PyTorch disagree where only an integer is apart from the arrays. That is refused.
    kinds = "".join({slice: "s", int: "i"}.get(type(part), "a") for part in key)
    assume(not (re.search("[ia]s+[ia]", kinds) and re.fullmatch("s+a+s*", kinds.replace("i", ""))))
    return x, tuple(key)


@st.composite
def masked(draw):
    x = draw(arrays())
    return x, draw(masks(x.shape[: draw(st.integers(min(x.ndim, 1), x.ndim))]))


def places(x, key):
    """Where NumPy reads, in the flattened array. PyTorch knows no negative steps."""
    return np.array(np.arange(np.prod(x.shape, dtype=int)).reshape(x.shape)[key])


def read_flat(torch, x, key):
    return flat(x)[torch.tensor(flat(places(x, key)))].reshape(places(x, key).shape)


@st.composite
def assignments(draw, keys):
    x, key = draw(keys)
    shape = x[key].shape
    return x, key, draw(arrays(shape[draw(st.integers(0, len(shape))) :]))


def assign(x, key, values):
    x[key] = values
    return x


def write_flat(torch, x, key, values):
    # One write at a time, since PyTorch sends a gradient to writes that later ones covered.
    out, targets = flat(x).clone(), places(x, key)
    for place, value in zip(
        flat(targets).tolist(), flat(values.expand(targets.shape)), strict=True
    ):
        out[place] = value
    return out.reshape(x.shape)


def reading(name, keys, peer=read_flat):
    return Row(name, lambda lib, x, key: x[key], keys, lambda x, key: x[key], peer)


def writing(name, keys, peer=write_flat):
    return Row(
        name,
        lambda lib, x, *rest: assign(x.clone(), *rest),
        assignments(keys),
        lambda x, *rest: assign(x.copy(), *rest),
        peer,
    )


def write_through_views(x):
    out = x * 1
    row = out[0]
    row *= x[-1]
    row += 1
    return out


def fill_rows(table, x):
    """Reads and writes of parts of a table that is too large to be copied for each."""
    for row in 0, 1, 39:
        table[row, : x.shape[0]] += x * table[row - 1, 1 : 1 + x.shape[0]].sum()
    return table[39, :5] * table[1, :5] + table[0, :5]


@st.composite
def gatherings(draw):
    x, dim = draw(S.axes(FULL))
    shape = list(x.shape)
    shape[dim] = draw(st.integers(0, 4))
    return x, dim, draw(integers(tuple(shape), x.shape[dim]))


@st.composite
def scatterings(draw, repeats):
    x, dim, index = draw(gatherings())
    if not repeats:
        order = np.argsort(draw(arrays(x.shape)), dim)
        index = order.take(range(draw(st.integers(1, x.shape[dim]))), dim)
    return x, dim, index, draw(arrays(index.shape))


def scatter(x, dim, index, source, adding=False):
    out = x.copy()
    for place in np.ndindex(index.shape):
        target = list(place)
        target[dim] = index[place]
        out[*target] = source[place] + (out[*target] if adding else 0)
    return out


@st.composite
def selections(draw, size=None):
    x, dim = draw(S.axes(FULL))
    count = x.shape[dim] if size else draw(st.integers(0, 4))
    return x, dim, draw(integers(count, size or x.shape[dim]))


ROWS = [
    reading("index with slices", basic()),
    reading("index with arrays", mixed()),
    reading("index with rows", S.indices(FULL), None),
    reading("index with a mask", masked(), None),
    writing("assign to slices", basic()),
    writing("assign to arrays", mixed()),
    writing("assign to a mask", masked(), None),
    Row(
        "write through a view",
        lambda lib, x: write_through_views(x),
        st.tuples(arrays(S.shapes(2))),
        write_through_views,
        lambda torch, x: torch.cat([x[:1] * x[-1] + 1, x[1:]]),
    ),
    Row(
        "parts of a table",
        lambda lib, x: fill_rows(lib.ones(40, 40, dtype=x.dtype), x),
        st.tuples(arrays(S.shapes(1, 1), -2, 2)),
        lambda x: fill_rows(np.ones((40, 40)), x),
    ),
    Row(
        "gather",
        lambda lib, *arguments: lib.gather(*arguments),
        gatherings(),
        lambda x, dim, index: np.take_along_axis(x, index, dim),
    ),
    Row("scatter", lambda lib, x, *rest: x.scatter(*rest), scatterings(False), scatter),
    Row(
        "scatter_add",
        lambda lib, x, *rest: x.scatter_add(*rest),
        scatterings(True),
        lambda *arguments: scatter(*arguments, adding=True),
    ),
    Row(
        "index_select",
        lambda lib, *arguments: lib.index_select(*arguments),
        selections(),
        lambda x, dim, index: x.take(index, dim),
    ),
    Row(
        "masked_select",
        lambda lib, x: x.masked_select(x > 0),
        st.tuples(arrays()),
        lambda x: x[x > 0],
    ),
    Row(
        "repeat_interleave",
        lambda lib, x, dim, counts: x.repeat_interleave(counts, dim),
        selections(size=3) | extended(S.axes(FULL), st.integers(0, 2)),
        lambda x, dim, counts: x.repeat(counts, dim),
    ),
]
