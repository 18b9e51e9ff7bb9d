"""Reading and writing by index. A key is a tuple of anything that NumPy accepts."""

import math
import operator
from typing import Any, TypeAlias

import numpy as np

from glassgrad.arrays import Array, Shape
from glassgrad.engine import Kind, Op, Value
from glassgrad.kernels import tuned
from glassgrad.ops.elementwise import keep

Key: TypeAlias = tuple[Any, ...]


def may_repeat(key: Key) -> bool:
    """Only an array of integers can name an element twice."""
    return any(isinstance(part, np.ndarray) and part.dtype.kind != "b" for part in key)


@tuned("rows.scatter_add")
def _scatter_add(values: Array, key: Key, shape: Shape) -> Array:
    if not may_repeat(key):
        out = np.zeros(shape, values.dtype)
        out[key] = values
        return out
    if values.dtype.kind != "f":
        out = np.zeros(shape, values.dtype)
        np.add.at(out, key, values)
        return out
    # bincount adds in float64, and is many times faster than np.add.at in several dimensions.
    size = math.prod(shape)
    places = np.arange(size).reshape(shape)[key]
    sums = np.bincount(places.ravel(), values.ravel(), size)
    return sums.astype(values.dtype).reshape(shape)


index: Op = Op(
    "index",
    operator.getitem,
    Kind.MASKS,
    x=lambda g, key, shape: scatter_add(g, key, shape),
    key=None,
)
scatter_add: Op = Op(
    "scatter_add", _scatter_add, Kind.MOVES, values=lambda g, key: index(g, key), key=None, to=None
)

# Of square matrices. Unlike indexing with arrays, it gives a view.
diagonal = Op(
    "diagonal",
    lambda x, size: np.einsum("...ii->...i", x),
    Kind.MASKS,
    x=lambda g, size, shape: scatter_add(g, (..., np.arange(size), np.arange(size)), shape),
    size=None,
)


def _put(x: Array, values: Any, key: Key) -> Array:
    out = np.array(x)
    out[key] = values
    return out


def _put_values_rule(g: Value, key: Key) -> Value:
    taken = index(g, key)
    if not may_repeat(key):
        return taken
    # Of several writes to one place only the last has any effect.
    writes = np.arange(math.prod(taken.shape)).reshape(taken.shape)
    return keep(taken, _put(np.empty(g.shape, int), writes, key)[key] == writes)


put: Op = Op(
    "put", _put, Kind.MASKS, x=lambda g, key: put(g, 0, key), values=_put_values_rule, key=None
)
