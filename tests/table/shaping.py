"""Rows for functions that rearrange, join and split."""

import math

import numpy as np
from hypothesis import strategies as st

from glassgrad.testing import strategies as S
from tests.table.inputs import SHAPES, along, arrays, dims, extended, moderate, one
from tests.table.row import Row

MATRICES = arrays(S.shapes(2, 3, min_side=0))
OFFSETS = st.integers(-3, 3)
ALONG = S.axes(arrays())


def method(name, arguments, expected):
    return Row(name, lambda lib, x, *rest: getattr(x, name)(*rest), arguments, expected)


@st.composite
def reshapes(draw):
    x = draw(arrays())
    shape = [*draw(st.permutations(x.shape)), *draw(st.sampled_from([(), (1,)]))]
    return x, (-1, *shape[2:]) if x.size and draw(st.booleans()) else tuple(shape)


@st.composite
def two_dims(draw, of, distinct=False):
    x, first = draw(S.axes(of))
    return x, first, draw(dims(x).filter(lambda dim: not distinct or (dim - first) % x.ndim))


@st.composite
def runs(draw):
    x, first, second = draw(two_dims(arrays()))
    return x, *sorted([first, second], key=lambda dim: dim % x.ndim)


def flatten(x, start, end):
    start, end = start % x.ndim, end % x.ndim + 1
    return x.reshape(*x.shape[:start], math.prod(x.shape[start:end]), *x.shape[end:])


@st.composite
def expansions(draw):
    x = draw(arrays())
    sizes = [draw(st.integers(0, 3) if side == 1 else st.just(side)) for side in x.shape]
    return x, (*draw(S.shapes(0, 1)), *sizes)


@st.composite
def tilings(draw, fewest=None):
    x = draw(arrays())
    least = x.ndim if fewest is None else fewest
    return x, draw(S.shapes(least, x.ndim + 1, min_side=0, max_side=2))


@st.composite
def parts(draw, same=False):
    shape = list(draw(SHAPES if same else S.shapes(1, min_side=0)))
    dim = draw(st.integers(-len(shape) - same, len(shape) + same - 1))
    pieces = []
    for _ in range(draw(st.integers(1, 3))):
        if not same:
            shape[dim] = draw(st.integers(0, 3))
        pieces.append(draw(arrays(tuple(shape))))
    return dim, *pieces


def weighed(pieces):
    """One number that depends on every piece, and on which piece it is."""
    return sum((place + 1) * (piece * piece).sum() for place, piece in enumerate(pieces))


def split(x, dim, size):
    return weighed(np.split(x, range(size, x.shape[dim], size), dim))


@st.composite
def paddings(draw, mode):
    sides = draw(st.integers(1, 2))
    x = draw(arrays(S.shapes(sides + 1, sides + 2, max_side=3)))
    widths = []
    for side in x.shape[: -sides - 1 : -1]:
        most = {"reflect": side - 1, "circular": side}.get(mode, 3)
        widths += [draw(st.integers(0, most)), draw(st.integers(0, most))]
    return x, tuple(widths)


def padding(mode, numpy_mode, value=None):
    def expected(x, widths):
        pairs = [*zip(widths[::2], widths[1::2], strict=True), *[(0, 0)] * x.ndim][: x.ndim]
        return np.pad(x, pairs[::-1], numpy_mode, **{"constant_values": value} if value else {})

    return Row(
        f"pad {mode}",
        lambda lib, x, widths: lib.nn.functional.pad(x, widths, mode, value),
        paddings(mode),
        expected,
    )


ROWS = [
    method("reshape", reshapes(), np.reshape),
    Row("view", lambda lib, x: x.contiguous().view(x.numel()), one(), np.ravel),
    method("flatten", runs(), flatten),
    Row(
        "unflatten",
        lambda lib, x, dim: x.unflatten(dim, (1, x.shape[dim])),
        ALONG,
        lambda x, dim: np.expand_dims(x, dim % x.ndim),
    ),
    method("squeeze", one(), np.squeeze),
    method("unsqueeze", along(arrays()), np.expand_dims),
    method(
        "permute",
        arrays().flatmap(lambda x: st.tuples(st.just(x), st.permutations(range(x.ndim)))),
        np.transpose,
    ),
    method("transpose", two_dims(arrays()), np.swapaxes),
    method("movedim", two_dims(arrays()), np.moveaxis),
    method("t", st.tuples(arrays(S.shapes(0, 2))), np.transpose),
    method("expand", expansions(), np.broadcast_to),
    method("repeat", tilings(), np.tile),
    method("tile", tilings(1), np.tile),
    method("flip", S.axes(arrays(), several=True), np.flip),
    Row(
        "roll",
        lambda lib, x, dim, shift: x.roll(shift, dim) + 2 * lib.roll(x, shift),
        extended(ALONG, OFFSETS),
        lambda x, dim, shift: np.roll(x, shift, dim) + 2 * np.roll(x, shift),
    ),
    Row(
        "narrow",
        lambda lib, x, dim: x.narrow(dim, 1, x.shape[dim] - 1),
        S.axes(arrays(S.shapes())),
        lambda x, dim: np.delete(x, 0, dim),
    ),
    Row(
        "cat",
        lambda lib, dim, *all: lib.cat(all, dim),
        parts(),
        lambda dim, *all: np.concatenate(all, dim),
    ),
    Row(
        "stack",
        lambda lib, dim, *all: lib.stack(all, dim),
        parts(same=True),
        lambda dim, *all: np.stack(all, dim),
    ),
    Row("hstack", lambda lib, x: lib.hstack([x, -x]), one(), lambda x: np.hstack([x, -x])),
    Row("vstack", lambda lib, x: lib.vstack([x, -x]), one(), lambda x: np.vstack([x, -x])),
    Row(
        "split",
        lambda lib, x, dim, size: weighed(x.split(size, dim)),
        extended(S.axes(moderate()), st.integers(1, 3)),
        split,
    ),
    Row(
        "chunk",
        lambda lib, x, dim, count: weighed(x.chunk(count, dim)),
        extended(S.axes(moderate()), st.integers(1, 3)),
        lambda x, dim, count: split(x, dim, math.ceil(x.shape[dim] / count) or 1),
    ),
    Row(
        "unbind",
        lambda lib, x, dim: weighed(x.unbind(dim)),
        S.axes(moderate(S.shapes())),
        lambda x, dim: weighed(np.moveaxis(x, dim, 0)),
    ),
    Row(
        "meshgrid",
        lambda lib, x, y, order: lib.stack(lib.meshgrid(x, y, indexing=order)),
        st.tuples(arrays(2), arrays(3), st.sampled_from(["ij", "xy"])),
        lambda x, y, order: np.stack(np.meshgrid(x, y, indexing=order)),
    ),
    method("tril", st.tuples(MATRICES, OFFSETS), np.tril),
    method("triu", st.tuples(MATRICES, OFFSETS), np.triu),
    method("diag", st.tuples(arrays(S.shapes(1, 2)), OFFSETS), np.diag),
    Row(
        "diagonal",
        lambda lib, x, first, second, offset: x.diagonal(offset, first, second),
        extended(two_dims(MATRICES, distinct=True), OFFSETS),
        lambda x, first, second, offset: np.diagonal(x, offset, first, second),
    ),
    method("trace", st.tuples(arrays(S.shapes(2, 2))), np.trace),
    padding("constant", "constant", 1.5),
    padding("reflect", "reflect"),
    padding("replicate", "edge"),
    padding("circular", "wrap"),
]
