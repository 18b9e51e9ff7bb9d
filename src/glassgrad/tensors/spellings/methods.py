"""What stands behind each method that `core.tensor.Methods` names."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any

from glassgrad.observers.naming import mark_calls
from glassgrad.tensors.core import views
from glassgrad.tensors.core.tensor import Methods, Tensor, as_tensor, undefined
from glassgrad.tensors.functions import creation, einsum, elementwise, gradients, sampling, shaping
from glassgrad.tensors.spellings import dtypes, inplace, numpy_calls

_FILES = "composed diagonals elementwise gradients indexing matrices reducing sampling selecting"
_MODULES = [import_module(f"glassgrad.tensors.functions.{name}") for name in _FILES.split()]
_OTHER_NAMES = {
    "truediv": "div", "floordiv": "floor_divide", "mod": "remainder", "invert": "bitwise_not",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "swapaxes": "transpose",
    "rand": "bitwise_and", "ravel": "flatten",
}  # fmt: skip


def _equality(compare: Callable[..., Tensor]) -> Callable[[Tensor, Any], Any]:
    return lambda x, other: NotImplemented if isinstance(other, str | None) else compare(x, other)


def _where(x: Tensor, condition: Any, other: Any) -> Tensor:
    """x where the condition holds, else `other`."""
    return elementwise.where(condition, x, other)


_IRREGULAR: dict[str, Any] = {
    "where": _where,
    "new": lambda x, *data: dtypes.Typed(x.dtype)(*data),
    "resize_": lambda x, *sizes: views.become(x, x.reshape(*sizes)),
    "T": property(shaping.t),
    "mT": property(lambda x: shaping.transpose(x, -2, -1)),
    "__eq__": _equality(elementwise.eq),
    "__ne__": _equality(elementwise.ne),
    "__array__": numpy_calls.array,
    "__array_ufunc__": numpy_calls.ufunc,
    "__array_function__": numpy_calls.function,
}


def _function(name: str) -> Any:
    name = _OTHER_NAMES.get(name, name)
    found = (vars(module).get(name) for module in (*_MODULES, shaping, inplace))
    return next(filter(inspect.isfunction, found), None)


def _method(name: str) -> Any:
    word = name.removeprefix("__").removesuffix("__")
    if method := _IRREGULAR.get(name) or _function(word):
        return method
    if (dtype := getattr(dtypes, name.replace("byte", "uint8"), None)) is not None:
        return lambda x: as_tensor(x, dtype)
    if name.startswith("new_"):
        return creation.new(getattr(creation, name.removeprefix("new_")))
    # What remains is x.view_as(y), `__radd__`, `__iadd__`, `add_` and their like.
    function = _function(word[1:] if word != name else name.removesuffix("_as").removesuffix("_"))
    if name.endswith("_as"):
        return lambda x, other: function(x, other.shape)
    return (lambda x, y: function(y, x)) if name.startswith("__r") else inplace.in_place(function)


def define() -> None:
    for module in {*_MODULES, shaping, einsum} - {elementwise, gradients, sampling}:
        mark_calls(module, [*getattr(module, "__all__", ["einsum"]), "view", "expand", "repeat"])
    mark_calls(elementwise, ["masked_fill"])
    for name, value in list(vars(Methods).items()):
        if value is undefined:
            setattr(Methods, name, _method(name))
