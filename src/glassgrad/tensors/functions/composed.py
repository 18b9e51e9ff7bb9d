"""Functions of each element that are composed of others."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad.ops import elementwise as ops
from glassgrad.tensors.core.promotion import promote
from glassgrad.tensors.core.tensor import Operand, Tensor, as_floats, as_tensor
from glassgrad.tensors.functions import elementwise
from glassgrad.tensors.functions.arguments import named
from glassgrad.tensors.functions.elementwise import atan2, cos, div, log, sin, sqrt
from glassgrad.tensors.functions.precision import halves_in_float32

__all__ = [
    "addcdiv", "addcmul", "atan", "clamp_max", "clamp_min", "lerp", "log2", "log10", "nan_to_num",
    "reciprocal", "rsqrt", "tan",
]  # fmt: skip


def _of_one(name: str, formula: Callable[[Operand], Tensor], doc: str) -> Callable[..., Tensor]:
    return named(halves_in_float32(formula), name, doc)


reciprocal = _of_one("reciprocal", lambda x: div(1, x), "`1 / x`.")
rsqrt = _of_one("rsqrt", lambda x: div(1, sqrt(x)), "`1 / sqrt(x)`.")
log2 = _of_one("log2", lambda x: log(x) / math.log(2), "The logarithm to base 2.")
log10 = _of_one("log10", lambda x: log(x) / math.log(10), "The logarithm to base 10.")
tan = _of_one("tan", lambda x: sin(x) / cos(x), "The tangent of an angle in radians.")
atan = _of_one("atan", lambda x: atan2(as_floats(x), 1), "The angle whose tangent is x.")


def clamp_min(x: Operand, min: Operand) -> Tensor:
    """`clamp(x, min=min)`."""
    return elementwise.clamp(x, min=min)


def clamp_max(x: Operand, max: Operand) -> Tensor:
    """`clamp(x, max=max)`."""
    return elementwise.clamp(x, max=max)


_lerp = halves_in_float32(ops.lerp)


def lerp(x: Operand, end: Operand, weight: Operand) -> Tensor:
    """`x + weight * (end - x)`."""
    return _lerp(*promote(as_tensor(x), as_tensor(end), weight, widen=True))  # type: ignore[no-any-return]


@halves_in_float32
def _add_result(x: Tensor, first: Any, second: Any, *, combine: Any, value: float) -> Tensor:
    return elementwise.add(x, combine(first, second), alpha=value)


def addcmul(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 * tensor2`."""
    return _add_result(
        *promote(as_tensor(x), tensor1, tensor2), combine=elementwise.mul, value=value
    )


def addcdiv(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 / tensor2`."""
    return _add_result(*promote(as_tensor(x), tensor1, tensor2), combine=div, value=value)


def nan_to_num(
    x: Operand, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """x with numbers in place of NaN and the infinities: by default 0 and the dtype's limits."""
    x = as_tensor(x)
    if not x.is_floating_point():
        return x.clone()
    most = float(np.finfo(x.dtype).max)
    numbers = nan, most if posinf is None else posinf, -most if neginf is None else neginf
    return ops.nan_to_num(x, *map(float, numbers))
