"""Ops that combine elements along axes. The reduced axes stay in the result, with size 1."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad.arrays import count, identity, sum_of, without_overflow
from glassgrad.engine import SETTING, Kind, Op, Value, Variable
from glassgrad.engine.unbroadcast import broadcast
from glassgrad.geometry import Array, Axes
from glassgrad.kernels.dispatch import fused, tuned
from glassgrad.ops.elementwise import keep
from glassgrad.ops.indexing import index
from glassgrad.ops.shaping import reshape
from glassgrad.ops.variants import Untracked


def _sum(x: Array, axes: Axes, to: tuple[int, ...] | None = None) -> Array:
    kept: Array = sum_of(identity, axes, x)
    return kept if to is None else kept.reshape(to)


@functools.lru_cache(1024)
def with_ones(shape: tuple[int, ...], axes: Axes) -> tuple[int, ...]:
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def _spread(g: Value, axes: Axes, shape: tuple[int, ...]) -> Value:
    kept = with_ones(shape, axes)
    return broadcast(reshape(g, kept) if g.shape and g.shape != kept else g, shape)


def _mean(x: Array, axes: Axes, to: tuple[int, ...] | None) -> Array:
    return _sum(x, axes, to) / (count(x.shape, axes) or np.nan)


# These two can also drop the reduced axes: `to` is the shape of the result.
total = Op("sum", without_overflow(_sum), Kind.MOVES, x=_spread, axes=SETTING, to=SETTING)
mean = Op(
    "mean",
    without_overflow(_mean),
    Kind.MOVES,
    x=lambda g, axes, shape: _spread(g / count(shape, axes), axes, shape),
    axes=SETTING,
    to=SETTING,
)


def total_of(formula: Callable[..., Any], axes: Axes, *operands: Value) -> Value:
    """`sum_of`, for a rule: if its first operand is being recorded, so is the sum."""
    if not isinstance(operands[0], Variable):
        return sum_of(formula, axes, *operands)
    terms = formula(*operands)
    if isinstance(terms, tuple):
        return tuple(total(each, axes, None) for each in terms)
    return total(terms, axes, None)


@tuned("sums.largest")
def largest(x: Array, axes: Axes) -> Array:
    peaks: Array = np.maximum.reduce(x, axes, keepdims=True)
    return peaks


def _to_winners(share: Value, x: Any, out: Any) -> Value:
    return keep(share, (x == out) | (x != x))


_shared = fused(_to_winners)


@Untracked
def _ties(x: Array, out: Array, axes: Axes) -> Any:
    return sum_of(_to_winners, axes, np.ones_like(out), x, out)


def _share_among_ties(g: Value, x: Value, out: Value, axes: Axes) -> Value:
    return _shared(g / _ties(x, out, axes), x, out)


_smallest = functools.partial(np.minimum.reduce, keepdims=True)
amax = Op("amax", largest, Kind.MASKS, x=_share_among_ties, axes=SETTING)
amin = Op("amin", _smallest, Kind.MASKS, x=_share_among_ties, axes=SETTING)


def _reverse(x: Value, axis: int) -> Value:
    return index(x, (*(slice(None),) * axis, slice(None, None, -1)))


def order(x: Array, axis: int, descending: bool) -> Array:
    """The places that would sort x. Equal elements keep their order, and NaN counts as largest."""
    if not descending:
        return x.argsort(axis, stable=True)
    from_the_end = _reverse(x, axis).argsort(axis, stable=True)
    places: Array = x.shape[axis] - 1 - _reverse(from_the_end, axis)
    return places


@tuned("lines.top")
def top(x: Array, axis: int, k: int, largest: bool) -> Array:
    return order(x, axis, largest).take(np.arange(k), axis)


@tuned("lines.cumsum")
def _cumsum(x: Array, axis: int) -> Array:
    if x.dtype.kind != "f":
        return np.cumsum(x, axis)
    return np.cumsum(x, axis, np.float64).astype(x.dtype, copy=False)


cumsum: Op = Op(
    "cumsum",
    without_overflow(_cumsum),
    Kind.MOVES,
    x=lambda g, axis: _reverse(cumsum(_reverse(g, axis), axis), axis),
    axis=SETTING,
)
