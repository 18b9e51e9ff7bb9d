"""Reading and writing by index. A key is a tuple of anything that NumPy accepts."""

import math
from typing import Any, TypeAlias

import numpy as np

from glassgrad.arrays import Array, Shape
from glassgrad.engine import Kind, Op, Value
from glassgrad.kernels import tuned
from glassgrad.kernels.plans import remembered
from glassgrad.ops.elementwise import keep

Key: TypeAlias = tuple[Any, ...]


class Along(tuple[Array, ...]):
    """The key for `x[i, places[i, j]]`, and its like on other axes. `places` must be in range."""

    axis: int

    @staticmethod
    def of(axis: int, places: Array) -> "Along":
        others = _counting(places.shape)
        key = Along((*others[:axis], places, *others[axis + 1 :]))
        key.axis = axis
        return key


@remembered
def _counting(shape: Shape) -> tuple[Array, ...]:
    return np.indices(shape, sparse=True)


def _holds_integers(part: Any) -> bool:
    return isinstance(part, np.ndarray) and part.dtype.kind != "b"


def may_repeat(key: Key) -> bool:
    """Only an array of integers can name an element twice."""
    return any(map(_holds_integers, key))


@tuned("rows.scatter_add", lambda values, key, shape: max(values.size, math.prod(shape) >> 4))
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
    if 4 * values.size + 4096 < size and len(key) == len(shape) and all(map(_holds_integers, key)):
        # Few elements are named, and the rest need no visit.
        places = np.ravel_multi_index(key, shape, "wrap").ravel()
        writers, out = np.empty(size, np.intp), np.zeros(size, values.dtype)
        writers[places] = np.arange(len(places))
        last = writers[places]  # one of the values that go to a place stands for them all
        out[places] = np.bincount(last, values.ravel())[last]
        return out.reshape(shape)
    places = np.arange(size).reshape(shape)[key]
    sums = np.bincount(places.ravel(), values.ravel(), size)
    return sums.astype(values.dtype).reshape(shape)


# NumPy is quick at slices, and at whole rows of the first axis.
@tuned("rows.take", lambda x, key: x.size if key[1:] and type(key[-1]) is np.ndarray else 0)
def _index(x: Array, key: Key) -> Any:
    return x[key]


index: Op = Op(
    "index",
    _index,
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
