"""Rows for functions along dimensions."""

import math

import numpy as np
from hypothesis import strategies as st

from glassgrad.testing import strategies as S
from tests.table.inputs import SHAPES, along, arrays, extended, moderate
from tests.table.row import Row

FULL = S.shapes()
FLAG = st.booleans()


def over(of):
    """`(x, dim, keepdim)`, with one dimension, several or all."""
    several = extended(S.axes(of, several=True), FLAG)
    return along(of, FLAG) | several | st.tuples(of, st.none(), st.just(False))


def reduction(name, of, expected, label="", **options):
    def call(lib, x, dim, keepdim):
        where = {} if dim is None else {"dim": dim, "keepdim": keepdim}
        return getattr(lib, name)(x, **where, **options)

    def value(x, dim, keepdim):
        return expected(x, axis=dim if x.ndim else None, keepdims=keepdim)

    return Row(name + label, call, over(of), value)


def on_axis(expected):
    """`expected(x, axis, ...)`, taking a 0-d array as a vector of one element."""
    return lambda x, *rest: expected(x, *rest) if x.ndim else expected(x[None], *rest).reshape(())


def spread(correction, root=False):
    def expected(x, **where):
        distances = x - mean(x, axis=where["axis"], keepdims=True)
        count = np.sum(np.ones_like(x), **where)
        variance = np.sum(distances**2, **where) / np.maximum(count - correction, 0)
        return np.sqrt(variance) if root else variance

    return expected


def mean(x, **where):
    return np.sum(x, **where) / np.sum(np.ones_like(x), **where)


def norm(p):
    def expected(x, **where):
        if math.isinf(p):
            return (np.max if p > 0 else np.min)(abs(x), **where)
        return np.sum(abs(x) ** p, **where) ** (1 / p)

    return expected


def logsumexp(x, axis, keepdims):
    return np.logaddexp.reduce(x, axis, keepdims=keepdims, initial=-np.inf)


@on_axis
def log_softmax(x, dim):
    x = x - x.max(dim, keepdims=True, initial=-np.inf)
    return x - logsumexp(x, dim, True)


def extreme(name):
    return Row(
        f"{name} along a dimension",
        lambda lib, x, dim, keepdim: getattr(lib, name)(x, dim, keepdim).values,
        along(arrays(FULL), FLAG),
        lambda x, dim, keepdim: getattr(np, name)(x, dim if x.ndim else None, keepdims=keepdim),
    )


@on_axis
def ordered(x, dim, descending):
    return -np.sort(-x, dim) if descending else np.sort(x, dim)


def middle(x, dim):
    return np.quantile(x, 0.5, dim, method="lower")


@st.composite
def tops(draw):
    x, dim = draw(S.axes(arrays()))
    return x, draw(st.integers(0, x.shape[dim])), dim, draw(FLAG)


def stable_top(torch, x, k, dim, largest):
    # PyTorch's own topk leaves the order of ties open.
    return x.sort(dim=dim, descending=largest, stable=True).values.narrow(dim, 0, k)


SEVERAL = S.shapes(1, min_side=2)

ROWS = [
    reduction("sum", arrays(), np.sum),
    reduction("mean", arrays(), mean),
    reduction("amax", arrays(FULL), np.max),
    reduction("amin", arrays(FULL), np.min),
    reduction("var", moderate(SEVERAL), spread(1)),
    reduction("var", moderate(FULL), spread(0), " with no correction", correction=0),
    reduction("std", moderate(SEVERAL), spread(1, root=True)),
    *(reduction("norm", moderate(), norm(p), f" {p}", p=p) for p in (1, 2, 3)),
    *(reduction("norm", arrays(FULL), norm(p), f" {p}", p=p) for p in (math.inf, -math.inf)),
    Row(
        "prod",
        lambda lib, x, dim, keepdim: lib.prod(x, dim, keepdim),
        along(moderate(), FLAG),
        lambda x, dim, keepdim: np.prod(x, dim if x.ndim else None, keepdims=keepdim),
    ),
    Row("prod of all", lambda lib, x: x.prod(), st.tuples(moderate(S.shapes(0, 2, 1, 3))), np.prod),
    Row(
        "logsumexp",
        lambda lib, x, dim, keepdim: lib.logsumexp(x, dim, keepdim),
        extended(S.axes(arrays(), several=True), FLAG),
        logsumexp,
    ),
    Row("max", lambda lib, x: x.max(), st.tuples(arrays(FULL)), np.max),
    Row("min", lambda lib, x: x.min(), st.tuples(arrays(FULL)), np.min),
    Row(
        "median", lambda lib, x: x.median(), st.tuples(arrays(FULL)), lambda x: middle(x.ravel(), 0)
    ),
    Row(
        "median along a dimension",
        lambda lib, x, dim: x.median(dim).values,
        S.axes(arrays(S.shapes(1))),
        middle,
    ),
    Row(
        "linalg.norm",
        lambda lib, x, dim, p: lib.linalg.norm(x, p, dim) + lib.linalg.vector_norm(x),
        extended(S.axes(moderate(FULL)), st.sampled_from([None, 1, 2])),
        lambda x, dim, p: np.linalg.norm(x, p, dim) + np.linalg.norm(x.ravel()),
    ),
    extreme("max"),
    extreme("min"),
    Row("cumsum", lambda lib, x, dim: lib.cumsum(x, dim), along(arrays()), on_axis(np.cumsum)),
    Row("cumprod", lambda lib, x, dim: x.cumprod(dim), along(moderate()), on_axis(np.cumprod)),
    Row(
        "softmax",
        lambda lib, x, dim: lib.softmax(x, dim),
        along(arrays()),
        lambda x, dim: np.exp(log_softmax(x, dim)),
    ),
    Row("log_softmax", lambda lib, x, dim: x.log_softmax(dim), along(arrays()), log_softmax),
    Row(
        "log of softmax",
        lambda lib, x, dim: x.softmax(dim).log(),
        along(arrays(SHAPES)),
        log_softmax,
        lambda torch, x, dim: x.log_softmax(dim),
    ),
    Row(
        "sort",
        lambda lib, x, dim, down: lib.sort(x, dim=dim, descending=down, stable=True).values,
        along(arrays(), FLAG),
        ordered,
    ),
    Row(
        "topk",
        lambda lib, *arguments: lib.topk(*arguments).values,
        tops(),
        lambda x, k, dim, largest: ordered(x, dim, largest).take(range(k), dim),
        stable_top,
    ),
]
