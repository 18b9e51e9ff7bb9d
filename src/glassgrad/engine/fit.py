"""Giving a gradient the shape and dtype of the array that it belongs to."""

from typing import Any

import numpy as np

from glassgrad import arrays
from glassgrad.arrays import Array, Shape
from glassgrad.engine.graph import Node, Value
from glassgrad.engine.op import Kind, Op


def _sum_to(x: Array, shape: Shape) -> Array:
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = tuple([axis for axis, size in enumerate(padded) if size != x.shape[axis]])
    return arrays.sum_of(arrays.identity, axes, x).reshape(shape)


def _cast(x: Array, dtype: np.dtype[Any]) -> Array:
    return x.astype(dtype, copy=False)


# Broadcasting copies an element to many places, so its gradient is the sum over those places.
broadcast: Op = Op("broadcast", np.broadcast_to, Kind.MOVES, x=lambda g: g, to=None)
sum_to: Op = Op("sum", _sum_to, Kind.MOVES, x=lambda g, shape: broadcast(g, shape), to=None)
cast: Op = Op("cast", _cast, Kind.MOVES, x=lambda g: g, dtype=None)
add: Op = Op("add", arrays.add, Kind.MOVES, x=lambda g: g, y=lambda g: g)


def fit(grad: Value, node: Node) -> Value:
    """Undo the broadcasting and the change of dtype that an op applied to `node`."""
    if grad.shape != node.shape:
        grad = sum_to(grad, node.shape)
    return grad if grad.dtype == node.dtype else cast(grad, node.dtype)
