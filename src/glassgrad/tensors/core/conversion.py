"""Turning users' data into arrays of a dtype that a tensor can hold."""

from typing import Any

import numpy as np

from glassgrad.arrays import copy, new_array
from glassgrad.engine import Variable
from glassgrad.geometry import Array, DType

float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
int64: DType = np.dtype(np.int64)

RANK = {"b": 0, "u": 1, "i": 1, "f": 2}
_DTYPES: dict[tuple[str, int], DType] = {
    (code[0], int(code[1])): np.dtype(code)
    for code in ("b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
}


def to_dtype(dtype: Any) -> DType:
    """NumPy's one native object for the dtype, so that dtypes can be compared with `is`."""
    found = np.dtype(dtype)
    if (found.kind, found.itemsize) not in _DTYPES:
        raise TypeError(f"A tensor holds booleans, integers or floats, not {found}.")
    return _DTYPES[found.kind, found.itemsize]


def to_array(data: Any, dtype: Any = None) -> Array:
    """A copy of `data`. Python floats become float32; arrays keep their dtype."""
    if data.__class__ is np.ndarray and dtype is None and data.dtype is float32:
        return copy(data)
    first = data[0] if type(data) in (list, tuple) and data else None
    if isinstance(first, Variable) and first._data.size > 1:
        # A loader makes this of examples that are lists. Stacked, it is the batch transposed.
        raise TypeError(
            "Expected a tensor but got a list of tensors. Join them with gg.stack. If they come "
            "from a data set, make it return a tensor or an array in place of each list of numbers."
        )
    if first is not None and isinstance(leaf := _first_leaf(first), Variable) and leaf._data.ndim:
        data = _with_numbers(data)
    try:
        array = new_array(data)
    except ValueError:  # Its items have several shapes, and a later one may be such a tensor.
        array = new_array(data := _with_numbers(data))
    if array.dtype.kind not in RANK:
        raise TypeError(f"A tensor holds booleans, integers or floats, not {array.dtype}.")
    if dtype is None:
        dtype = float32 if array.dtype == np.float64 and _is_python(data) else array.dtype
    dtype = to_dtype(dtype)
    if dtype.kind in "iu" and array.dtype is not dtype and _is_python(data):
        return new_array(data, dtype)  # which, unlike a cast, refuses what would wrap
    return quickest(array if array.dtype is dtype else array.astype(dtype))


def quickest(array: Array) -> Array:
    """Arithmetic on a NumPy scalar takes a tenth of the time that it does on a 0-d array."""
    return array if array.ndim or array.dtype.kind != "f" else array[()]


def _with_numbers(data: Any) -> Any:
    """In a list, a tensor of one element is a number, whatever its shape."""
    if isinstance(data, list | tuple):
        return [*map(_with_numbers, data)]
    is_single = isinstance(data, Variable) and data._data.size == 1
    return data.reshape(()) if is_single else data


def _first_leaf(data: Any) -> Any:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return data


def _is_python(data: Any) -> bool:
    return _first_leaf(data).__class__ in (float, int, bool, list, tuple)
