"""Turning users' data into tensors, and choosing the dtype of a result."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from glassgrad import tensors
from glassgrad.arrays import Array, copy
from glassgrad.engine import Variable, plain, state
from glassgrad.ops.shaping import cast

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor

DType: TypeAlias = np.dtype[Any]
Operand: TypeAlias = "Tensor | Array | float | np.generic | list[Any] | tuple[Any, ...]"

float16: DType = np.dtype(np.float16)
float32: DType = np.dtype(np.float32)
float64: DType = np.dtype(np.float64)
int64: DType = np.dtype(np.int64)

_RANK = {"b": 0, "u": 1, "i": 1, "f": 2}
_DTYPES: dict[tuple[str, int], DType] = {
    (code[0], int(code[1])): np.dtype(code)
    for code in ("b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8")
}
_DEFAULT = (np.dtype(bool), int64, float32)


class _Exits(threading.local):
    """How often this thread has taken floats out of the graph. `autograd.Function` watches it."""

    count = 0


exits = _Exits()


def leaving(x: Tensor) -> Array:
    """The array of x, for a use that the graph will not see."""
    exits.count += x._data.dtype.kind == "f"
    return x._data


def wrap(array: Array) -> Tensor:
    """A tensor around an array that nobody else will write to."""
    return tensors.Tensor._wrap(array)


def check_device(device: object) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(f'glassgrad runs on "cpu" only, not on "{device}".')


def to_dtype(dtype: Any) -> DType:
    """NumPy's one native object for the dtype, so that dtypes can be compared with `is`."""
    found = np.dtype(dtype)
    if (found.kind, found.itemsize) not in _DTYPES:
        raise TypeError(f"A tensor holds booleans, integers or floats, not {found}.")
    return _DTYPES[found.kind, found.itemsize]


def to_array(data: Any, dtype: Any = None) -> Array:
    """A copy of `data`. Python floats become float32; arrays keep their dtype."""
    if type(data) is np.ndarray and dtype is None and data.dtype is float32:
        return copy(data)
    first = data[0] if type(data) in (list, tuple) and data else None
    if isinstance(first, Variable) and first._data.size > 1:
        # A loader makes this of examples that are lists. Stacked, it is the batch transposed.
        raise TypeError(
            "Expected a tensor but got a list of tensors. Join them with gg.stack. If they come "
            "from a data set, make it return a tensor or an array in place of each list of numbers."
        )
    array = np.array(data)
    if array.dtype.kind not in _RANK:
        raise TypeError(f"A tensor holds booleans, integers or floats, not {array.dtype}.")
    if dtype is None:
        dtype = float32 if array.dtype == np.float64 and _is_python(data) else array.dtype
    dtype = to_dtype(dtype)
    if dtype.kind in "iu" and array.dtype is not dtype and _is_python(data):
        return np.array(data, dtype)  # which, unlike a cast, refuses what would wrap
    array = array if array.dtype is dtype else array.astype(dtype)
    # Arithmetic on a NumPy scalar takes a tenth of the time that it does on a 0-d array.
    return array if array.ndim or dtype.kind != "f" else array[()]


def _is_python(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return type(data) in (float, int, bool, list, tuple)


def as_tensor(data: Any, dtype: Any = None, device: object = None) -> Tensor:
    """`data` itself if it is a tensor of that dtype; otherwise a converted copy."""
    if device is not None:
        check_device(device)
    if not isinstance(data, Variable):
        return wrap(to_array(data, dtype))
    tensor: Tensor = data  # type: ignore[assignment]
    if dtype is None or dtype is data._data.dtype or (dtype := to_dtype(dtype)) == data._data.dtype:
        return tensor
    return cast(tensor if dtype.kind == "f" else wrap(data._data), dtype)


def is_tensor(value: object) -> bool:
    """Whether `value` is a tensor."""
    return isinstance(value, Variable)


def as_floats(data: Any) -> Tensor:
    """A tensor for a function that has fractions in its result: integers become float32."""
    tensor = as_tensor(data)
    return tensor if tensor._data.dtype.kind == "f" else as_tensor(tensor, float32)


def widened(dtype: DType) -> DType:
    """Arithmetic on pixels and other small integers is done in int64, so it cannot wrap."""
    return int64 if dtype.kind == "u" or (dtype.kind == "i" and dtype.itemsize < 4) else dtype


def _holds(dtype: DType, number: int) -> bool:
    return bool(np.iinfo(dtype).min <= number <= np.iinfo(dtype).max)


def promote(*values: Any, floats: bool = False, widen: bool = False) -> list[Any]:
    """The operands as tensors of one dtype, and Python numbers.

    As in PyTorch, floats beat integers and integers beat booleans. Within a kind, tensors with
    dimensions decide the size, then those without, and numbers and lists only go along.
    """
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    votes = []
    for position, item in enumerate(items):
        if isinstance(item, int | float | list | tuple):
            rank = _RANK.get(np.asarray(item).dtype.kind, 2)
            votes.append((rank, 0, _DEFAULT[rank]))
        else:
            items[position] = as_tensor(item)
            data = items[position]._data
            votes.append((_RANK[data.dtype.kind], 2 if data.ndim else 1, data.dtype))
    best = max(vote[:2] for vote in votes)
    dtype = np.result_type(*[vote[2] for vote in votes if vote[:2] == best])
    if floats and dtype.kind != "f":
        dtype = float32
    elif widen:
        dtype = widened(dtype)
    if dtype.kind in "iu" and not all(_holds(dtype, item) for item in items if type(item) is int):
        dtype = int64
    numbers = [isinstance(item, int | float) for item in items]
    return [
        item if number and not all(numbers) else as_tensor(item, dtype)
        for item, number in zip(items, numbers, strict=True)
    ]


def pair(x: Any, y: Any, floats: bool = False, widen: bool = True) -> Any:
    """`promote` for two operands, quick in the usual case where there is nothing to do."""
    if isinstance(x, Variable):
        dtype = x._data.dtype
        same = y._data.dtype is dtype if isinstance(y, Variable) else type(y) in (float, int)
        if same and dtype.kind == "f":
            return x, y
        data = plain(y)
        if dtype.kind == "f" and type(data) is np.ndarray and data.dtype in (dtype, bool):
            return x, as_tensor(y, dtype)
    elif type(x) in (float, int) and isinstance(y, Variable) and y._data.dtype.kind == "f":
        return x, y
    return promote(x, y, floats=floats, widen=widen)


def is_tracked(value: Any) -> bool:
    """Whether an op on `value` would be recorded."""
    return isinstance(value, Variable) and value._node is not None and state.recording
