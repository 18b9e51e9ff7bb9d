"""Ops that rearrange elements without changing them."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import Array, Axes, Shape
from glassgrad.engine import Kind, Node, Op, Value
from glassgrad.engine.unbroadcast import broadcast, cast
from glassgrad.kernels import tuned
from glassgrad.ops.indexing import index

__all__ = ["broadcast", "cast"]


@tuned("layout.reshape")
def _reordered(x: Array, to: Shape) -> Array:
    return x.reshape(to)


def _reshape(x: Array, to: Shape) -> Array:
    return x.reshape(to) if x.flags.c_contiguous else _reordered(x, to)


def _inverse(axes: Axes) -> Axes:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


reshape: Op = Op("reshape", _reshape, Kind.MOVES, x=lambda g, shape: reshape(g, shape), to=None)
permute: Op = Op(
    "permute",
    lambda x, axes: x.transpose(axes),
    Kind.MOVES,
    x=lambda g, axes: permute(g, _inverse(axes)),
    axes=None,
)


def swap_last(x: Value) -> Value:
    """Transpose each matrix in a stack."""
    return x.swapaxes(-1, -2)


class Concatenate(Op):
    """`cat(axis, *parts)` takes any number of arguments, and gives each its slice of `g`."""

    def save(self, values: list[Any], parents: Sequence[tuple[int, Node]]) -> Any:
        axis, *parts, _ = values
        return axis, [0, *itertools.accumulate(part.shape[axis] for part in parts)]

    def revive(self, node: Node, wrap: Any) -> Any:
        return node.saved

    def pull(self, g: Value, saved: Any, parents: Sequence[tuple[int, Node]]) -> list[Value]:
        axis, ends = saved
        before = (slice(None),) * axis
        return [index(g, (*before, slice(ends[at - 1], ends[at]))) for at, _ in parents]


@tuned("layout.concatenate")
def _concatenate(axis: int, *parts: Array) -> Array:
    return np.concatenate(parts, axis)


cat = Concatenate("cat", _concatenate, Kind.MOVES)
