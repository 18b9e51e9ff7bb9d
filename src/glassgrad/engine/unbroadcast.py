"""Giving a gradient the shape and dtype of the array that it belongs to."""

import functools
from typing import Any

import numpy as np

from glassgrad import arrays
from glassgrad.engine.graph import Node, Value
from glassgrad.engine.observer import Kind
from glassgrad.engine.op import SETTING, Op
from glassgrad.geometry import Array, Axes, Shape


@functools.lru_cache(1024)
def _stretched(shape: Shape, to: Shape) -> Axes:
    """The axes along which broadcasting repeats `shape`."""
    padded = (1,) * (len(to) - len(shape)) + shape
    return tuple([axis for axis, size in enumerate(padded) if size != to[axis]])


def _sum_to(x: Array, shape: Shape) -> Array:
    axes = _stretched(shape, x.shape)
    summed: Array = arrays.sum_of(arrays.identity, axes, x) if axes else x
    return summed.reshape(shape)


def _cast(x: Array, dtype: np.dtype[Any]) -> Array:
    return x if x.dtype == dtype else arrays.convert(x, dtype)


# Broadcasting copies an element to many places, so its gradient is the sum over those places.
broadcast: Op = Op("broadcast", arrays.broadcast_to, Kind.MOVES, x=lambda g: g, to=SETTING)
sum_to: Op = Op("sum_to", _sum_to, Kind.MOVES, x=lambda g, shape: broadcast(g, shape), to=SETTING)
cast: Op = Op("cast", _cast, Kind.MOVES, x=lambda g: g, dtype=SETTING)


def unbroadcast(grad: Value, node: Node) -> Value:
    """Undo the broadcasting and the change of dtype that an op applied to `node`."""
    if grad.shape != node.shape:
        grad = sum_to(grad, node.shape)
    return grad if grad.dtype == node.dtype else cast(grad, node.dtype)
