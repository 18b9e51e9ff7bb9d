"""Functions of each element that are composed of others."""

import math
from typing import Any

import numpy as np

from glassgrad.ops.variants import Untracked
from glassgrad.tensors.core.promotion import promote
from glassgrad.tensors.core.tensor import Operand, Tensor, as_floats, as_tensor
from glassgrad.tensors.functions import elementwise
from glassgrad.tensors.functions.precision import halves_in_float32

__all__ = [
    "addcdiv",
    "addcmul",
    "atan",
    "clamp_max",
    "clamp_min",
    "lerp",
    "log2",
    "log10",
    "nan_to_num",
    "reciprocal",
    "tan",
]  # fmt: skip


def reciprocal(x: Operand) -> Tensor:
    """`1 / x`."""
    return elementwise.div(1, x)


@halves_in_float32
def log2(x: Operand) -> Tensor:
    """The logarithm to base 2."""
    return elementwise.log(x) / math.log(2)


@halves_in_float32
def log10(x: Operand) -> Tensor:
    """The logarithm to base 10."""
    return elementwise.log(x) / math.log(10)


@halves_in_float32
def tan(x: Operand) -> Tensor:
    """The tangent of an angle in radians."""
    return elementwise.sin(x) / elementwise.cos(x)


def atan(x: Operand) -> Tensor:
    """The angle whose tangent is x."""
    return elementwise.atan2(as_floats(x), 1)


def clamp_min(x: Operand, min: Operand) -> Tensor:
    """`clamp(x, min=min)`."""
    return elementwise.clamp(x, min=min)


def clamp_max(x: Operand, max: Operand) -> Tensor:
    """`clamp(x, max=max)`."""
    return elementwise.clamp(x, max=max)


@halves_in_float32
@np.errstate(all="ignore")
def _lerp(x: Tensor, end: Tensor, weight: Any) -> Tensor:
    gap = end - x
    if not gap.isfinite().all():
        return elementwise.add(x * (1 - weight), end * weight)
    # Starting from the nearer end gives that end exactly.
    if isinstance(weight, int | float):
        return x + gap * weight if weight < 0.5 else end - gap * (1 - weight)
    return elementwise.where(weight < 0.5, x + gap * weight, end - gap * (1 - weight))


def lerp(x: Operand, end: Operand, weight: Operand) -> Tensor:
    """`x + weight * (end - x)`."""
    x, end, weight = promote(as_tensor(x), as_tensor(end), weight, widen=True)
    return _lerp(x, end, weight)


@halves_in_float32
def _add_result(x: Tensor, first: Any, second: Any, combine: Any, value: float) -> Tensor:
    return elementwise.add(x, combine(first, second), alpha=value)


def addcmul(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 * tensor2`."""
    x, first, second = promote(as_tensor(x), tensor1, tensor2)
    return _add_result(x, first, second, elementwise.mul, value)


def addcdiv(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 / tensor2`."""
    x, first, second = promote(as_tensor(x), tensor1, tensor2)
    return _add_result(x, first, second, elementwise.div, value)


_replaced = Untracked(np.nan_to_num)


def nan_to_num(
    x: Operand, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """x with numbers in place of NaN and the infinities: by default 0 and the dtype's limits."""
    x = as_tensor(x)
    return elementwise.where(x.isfinite(), x, _replaced(x, True, nan, posinf, neginf))
