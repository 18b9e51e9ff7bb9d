"""Functions of each element that are composed of others."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from glassgrad.tensors import pointwise, shaping
from glassgrad.tensors.convert import Operand, as_floats, as_tensor, promote

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor

__all__ = [
    "addcdiv",
    "addcmul",
    "atan",
    "clamp_max",
    "clamp_min",
    "cosh",
    "lerp",
    "log2",
    "log10",
    "logaddexp",
    "nan_to_num",
    "reciprocal",
    "sinh",
    "tan",
]  # fmt: skip


def reciprocal(x: Operand) -> Tensor:
    """`1 / x`."""
    return pointwise.div(1, x)


def log2(x: Operand) -> Tensor:
    """The logarithm to base 2."""
    return pointwise.log(x) / math.log(2)


def log10(x: Operand) -> Tensor:
    """The logarithm to base 10."""
    return pointwise.log(x) / math.log(10)


def tan(x: Operand) -> Tensor:
    """The tangent of an angle in radians."""
    return pointwise.sin(x) / pointwise.cos(x)


def atan(x: Operand) -> Tensor:
    """The angle whose tangent is x."""
    return pointwise.atan2(as_floats(x), 1)


def sinh(x: Operand) -> Tensor:
    """The hyperbolic sine."""
    x = as_floats(x)
    return (x.expm1() - (-x).expm1()) / 2


def cosh(x: Operand) -> Tensor:
    """The hyperbolic cosine."""
    x = as_floats(x)
    return (x.exp() + (-x).exp()) / 2


def logaddexp(x: Operand, y: Operand) -> Tensor:
    """`log(exp(x) + exp(y))`, without overflow."""
    both = promote(as_tensor(x), as_tensor(y), floats=True)
    shape = np.broadcast_shapes(*[part.shape for part in both])
    return shaping.stack([part.expand(shape) for part in both]).logsumexp(0)


def clamp_min(x: Operand, min: Operand) -> Tensor:
    """`clamp(x, min=min)`."""
    return pointwise.clamp(x, min=min)


def clamp_max(x: Operand, max: Operand) -> Tensor:
    """`clamp(x, max=max)`."""
    return pointwise.clamp(x, max=max)


def lerp(x: Operand, end: Operand, weight: Operand) -> Tensor:
    """`x + weight * (end - x)`."""
    return pointwise.add(x, pointwise.sub(end, x) * weight)


def addcmul(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 * tensor2`."""
    return pointwise.add(x, pointwise.mul(tensor1, tensor2), alpha=value)


def addcdiv(x: Operand, tensor1: Operand, tensor2: Operand, *, value: float = 1) -> Tensor:
    """`x + value * tensor1 / tensor2`."""
    return pointwise.add(x, pointwise.div(tensor1, tensor2), alpha=value)


def nan_to_num(
    x: Operand, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """x with numbers in place of NaN and the infinities: by default 0 and the dtype's limits."""
    x = as_tensor(x)
    replaced = np.nan_to_num(x._data, nan=nan, posinf=posinf, neginf=neginf)
    return pointwise.where(x.isfinite(), x, np.asarray(replaced))
