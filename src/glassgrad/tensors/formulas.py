"""Functions of each element that are composed of others."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from glassgrad.tensors import pointwise
from glassgrad.tensors.convert import Operand, as_floats, as_tensor, promote
from glassgrad.tensors.precision import halves_in_float32

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor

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
    return pointwise.div(1, x)


@halves_in_float32
def log2(x: Operand) -> Tensor:
    """The logarithm to base 2."""
    return pointwise.log(x) / math.log(2)


@halves_in_float32
def log10(x: Operand) -> Tensor:
    """The logarithm to base 10."""
    return pointwise.log(x) / math.log(10)


@halves_in_float32
def tan(x: Operand) -> Tensor:
    """The tangent of an angle in radians."""
    return pointwise.sin(x) / pointwise.cos(x)


def atan(x: Operand) -> Tensor:
    """The angle whose tangent is x."""
    return pointwise.atan2(as_floats(x), 1)


def clamp_min(x: Operand, min: Operand) -> Tensor:
    """`clamp(x, min=min)`."""
    return pointwise.clamp(x, min=min)


def clamp_max(x: Operand, max: Operand) -> Tensor:
    """`clamp(x, max=max)`."""
    return pointwise.clamp(x, max=max)


@halves_in_float32
@np.errstate(all="ignore")
def _lerp(x: Tensor, end: Tensor, weight: Any) -> Tensor:
    gap = end - x
    if not gap.isfinite().all():
        return pointwise.add(x * (1 - weight), end * weight)
    # Starting from the nearer end gives that end exactly.
    if isinstance(weight, int | float):
        return x + gap * weight if weight < 0.5 else end - gap * (1 - weight)
    return pointwise.where(weight < 0.5, x + gap * weight, end - gap * (1 - weight))


def lerp(x: Operand, end: Operand, weight: Operand) -> Tensor:
    """`x + weight * (end - x)`."""
    x, end, weight = promote(as_tensor(x), as_tensor(end), weight, widen=True)
    return _lerp(x, end, weight)


@halves_in_float32
def _add_result(x: Tensor, first: Any, second: Any, combine: Any, value: float) -> Tensor:
    return pointwise.add(x, combine(first, second), alpha=value)


def addcmul(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 * tensor2`."""
    x, first, second = promote(as_tensor(x), tensor1, tensor2)
    return _add_result(x, first, second, pointwise.mul, value)


def addcdiv(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 / tensor2`."""
    x, first, second = promote(as_tensor(x), tensor1, tensor2)
    return _add_result(x, first, second, pointwise.div, value)


def nan_to_num(
    x: Operand, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """x with numbers in place of NaN and the infinities: by default 0 and the dtype's limits."""
    x = as_tensor(x)
    replaced = np.nan_to_num(x._data, nan=nan, posinf=posinf, neginf=neginf)
    return pointwise.where(x.isfinite(), x, np.asarray(replaced))
