"""Ops that rearrange elements without changing them."""

import itertools
from typing import Any

import numpy as np

from glassgrad.engine import SETTING, Edges, Kind, Op, Value
from glassgrad.engine.unbroadcast import broadcast, cast
from glassgrad.geometry import Array, Axes, Shape
from glassgrad.kernels.dispatch import tuned
from glassgrad.ops.indexing import diagonal, index, view

__all__ = ["broadcast", "cast"]


@tuned("layout.reshape")
def _reordered(x: Array, to: Shape) -> Array:
    return x.reshape(to)


def _reshape(x: Array, to: Shape) -> Array:
    return x.reshape(to) if x.flags.c_contiguous else _reordered(x, to)


def _inverse(axes: Axes) -> Axes:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


reshape: Op = Op("reshape", _reshape, Kind.MOVES, x=lambda g, shape: reshape(g, shape), to=SETTING)
permute: Op = Op(
    "permute",
    lambda x, axes: x.transpose(axes),
    Kind.MOVES,
    x=lambda g, axes: permute(g, _inverse(axes)),
    axes=SETTING,
)
VIEWS = {reshape, permute, broadcast, view, diagonal}


def swap_last(x: Value) -> Value:
    """Transpose each matrix in a stack."""
    return x.swapaxes(-1, -2)


class Concatenate(Op):
    """`cat(axis, *parts)` takes any number of arguments, and gives each its slice of `g`."""

    def save(self, values: list[Any], parents: Edges) -> Any:
        axis, *parts, _ = values
        return axis, [0, *itertools.accumulate(part.shape[axis] for part in parts)]

    def vjp(self, g: Value, saved: Any, parents: Edges) -> list[Value]:
        axis, ends = saved
        before = (slice(None),) * axis
        return [index(g, (*before, slice(ends[at - 1], ends[at]))) for at, _ in parents]


@tuned("layout.concatenate")
def _concatenate(axis: int, *parts: Array) -> Array:
    return np.concatenate(parts, axis)


cat = Concatenate("cat", _concatenate, Kind.MOVES)
