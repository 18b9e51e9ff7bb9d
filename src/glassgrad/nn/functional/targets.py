"""What the losses share: lining a target up with a prediction, and reducing the result."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from glassgrad.absent import refuse_old_reduction
from glassgrad.arrays import all_finite
from glassgrad.geometry import Shape
from glassgrad.nn.functional.checks import running_layer
from glassgrad.ops import shaping
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.conversion import float16, float32, float64
from glassgrad.tensors.core.tensor import Operand, as_floats, as_tensor
from glassgrad.tensors.functions.precision import dtype_of, in_dtype


def loss[F: Callable[..., Any]](function: F) -> F:
    """`halves_in_float32`. A float32 loss that is not finite is also tried in float64, since one
    example's loss may overflow where the mean does not."""

    @functools.wraps(function)
    @np.errstate(all="ignore")
    def call(*args: Any, **options: Any) -> Any:
        refuse_old_reduction(options)
        if (dtype := dtype_of(args, options)) is float16:
            return in_dtype(call, float32, args, options)
        out = function(*args, **options)
        if all_finite(out._data) or dtype is not float32:
            return out
        return in_dtype(function, float64, args, options)

    return cast(F, call)


def _squeezed(shape: Shape) -> list[int]:
    return [size for size in shape if size != 1]


def _aligned(values: Operand, x: Tensor) -> Tensor:
    """`values` in x's dtype, and in its shape if they differ only by dimensions of size 1."""
    values = as_tensor(values, x._data.dtype)
    if values.shape != x.shape and _squeezed(values.shape) == _squeezed(x.shape):
        return shaping.reshape(values, x.shape)
    return values


def paired(input: Operand, target: Operand, function: str) -> tuple[Tensor, Tensor]:
    """A prediction and its target, element for element. Only a single number is broadcast."""
    input = as_floats(input)
    target = _aligned(target, input)
    if target.ndim and target.shape != input.shape:
        raise ValueError(
            f"{running_layer(function)} got a prediction of shape {input.shape} and a target of "
            f"shape {target.shape}. Reshape one, or repeat the target with expand_as(prediction)."
        )
    return input, target


def weighted(losses: Tensor, weight: Operand | None, function: str) -> Tensor:
    """The losses times a weight, which must not make more of them."""
    if weight is None:
        return losses
    weight = _aligned(weight, losses)
    sizes = zip(weight.shape[::-1], losses.shape[::-1], strict=False)
    if weight.ndim > losses.ndim or any(own not in (1, size) for own, size in sizes):
        raise ValueError(
            f"{running_layer(function)} got a weight of shape {weight.shape}, which does not "
            f"broadcast to the prediction's {losses.shape}."
        )
    return losses * weight


def check_range(
    values: Tensor, low: float, high: float, function: str, needs: str, remedy: str
) -> None:
    """Refuse values outside [low, high]. A NaN passes, and comes out in the loss."""
    data = values._data
    if np.any((data < low) | (data > high)):
        raise ValueError(
            f"{running_layer(function)} needs {needs} but got values from {np.nanmin(data):.7g} "
            f"to {np.nanmax(data):.7g}. {remedy}"
        )


def reduce(losses: Tensor, reduction: str, count: Any = None) -> Tensor:
    """The losses, their sum or their mean. A mean divides by `count`, if one is given."""
    if reduction == "mean":
        return losses.mean() if count is None else losses.sum() / count
    if reduction == "sum":
        return losses.sum()
    if reduction != "none":
        raise ValueError(f'reduction must be "mean", "sum" or "none", not {reduction!r}.')
    return losses
