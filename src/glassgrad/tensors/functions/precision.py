"""Computing in a wider dtype, where the steps of a function would leave the narrow one's range."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from glassgrad.engine import Variable
from glassgrad.geometry import DType
from glassgrad.tensors.core.conversion import float16, float32
from glassgrad.tensors.core.tensor import Tensor, as_tensor
from glassgrad.tensors.functions import probabilities


def dtype_of(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    first = args[0] if args else options.get("x", options.get("input"))
    return first._data.dtype if isinstance(first, Variable) else getattr(first, "dtype", None)


def in_dtype(function: Callable[..., Any], wide: DType, args: Any, options: Any) -> Tensor:
    narrow = dtype_of(args, options)

    def widen(value: Any) -> Any:
        if isinstance(value, Variable | np.ndarray) and value.dtype == narrow:  # type: ignore[union-attr]
            return probabilities.widened(as_tensor(value), wide)
        return value

    out = function(*map(widen, args), **{name: widen(value) for name, value in options.items()})
    return as_tensor(out, narrow)


def halves_in_float32[F: Callable[..., Any]](function: F) -> F:
    """If the first argument is float16, compute in float32 and round only the result.

    Float16 ends at 65,504, which a sum, a square or even a count soon passes.
    """

    def call(*args: Any, **options: Any) -> Any:
        if dtype_of(args, options) is float16:
            return in_dtype(function, float32, args, options)
        return function(*args, **options)

    return cast(F, functools.wraps(function, updated=())(call))
