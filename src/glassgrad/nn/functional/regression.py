"""Losses for predicted numbers.

The target has the prediction's shape, give or take dimensions of size 1, or is one number.
`reduction` is "mean", "sum" or "none".
"""

import math

import numpy as np

from glassgrad.nn.functional.checks import running_layer
from glassgrad.nn.functional.normalization import normalize
from glassgrad.nn.functional.targets import check_range, loss, paired, reduce
from glassgrad.ops import activations, elementwise
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.promotion import promote
from glassgrad.tensors.core.tensor import Operand, as_floats
from glassgrad.tensors.functions.precision import halves_in_float32

_SHORTEST = 1e-8  # A shorter vector is divided by this, not by its length.


def _error(input: Operand, target: Operand, function: str) -> Tensor:
    return elementwise.sub(*paired(input, target, function))


@loss
def mse_loss(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """The squared error. A column of predictions meets a vector of targets row by row.

    >>> mse_loss([[1.0], [2.0]], [1.0, 4.0]).item()
    2.0
    """
    error = _error(input, target, "mse_loss")
    out = reduce(error.square(), reduction)
    if (
        reduction == "mean" and out._data == np.inf and error.isfinite().all()
    ):  # A square may overflow where the mean does not.
        return (error.norm() / math.sqrt(error.numel())).square()
    return out


@loss
def l1_loss(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """The absolute error."""
    return reduce(_error(input, target, "l1_loss").abs(), reduction)


@loss
def huber_loss(
    input: Operand, target: Operand, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """Half the squared error up to an error of `delta`, and a straight line from there on."""
    if not delta > 0:
        raise ValueError(f"huber_loss needs a delta above 0, not {delta}.")
    return reduce(
        activations.huber(_error(input, target, "huber_loss"), float(delta), 1), reduction
    )


@loss
def smooth_l1_loss(
    input: Operand, target: Operand, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """`huber_loss` with `delta=beta`, divided by beta."""
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss needs a beta of 0 or more, not {beta}.")
    error = _error(input, target, "smooth_l1_loss")
    return reduce(activations.huber(error, *[float(beta)] * 2) if beta else error.abs(), reduction)


@loss
def log_cosh_loss(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """`log(cosh(error))`: half the square of a small error, and about the size of a large one."""
    error = _error(input, target, "log_cosh_loss")
    size = error.abs()
    small = size < 1
    # cosh overflows far from 0, and the form that does not has no digits left near 0.
    near = elementwise.keep(error, small)
    near = (near.expm1() * (-near).expm1() / -2).log1p()
    far = size + activations.softplus(-2 * size) - math.log(2)
    return reduce(elementwise.where(small, near, far), reduction)


@loss
def mape_loss(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """The absolute error as a percentage of the target, which cannot be 0."""
    input, target = paired(input, target, "mape_loss")
    if not np.all(target._data):
        raise ValueError(
            f"{running_layer('mape_loss')} got a target of 0, of which no error is a percentage. "
            "Leave those rows out, or use l1_loss."
        )
    return reduce(((input - target) / target).abs() * 100, reduction)


@loss
def msle_loss(input: Operand, target: Operand, *, reduction: str = "mean") -> Tensor:
    """The squared error between `log(1 + input)` and `log(1 + target)`."""
    input, target = paired(input, target, "msle_loss")
    least = np.nextafter(input.dtype.type(-1), input.dtype.type(0))
    check_range(target, least, math.inf, "msle_loss", "targets above -1", "Use mse_loss.")
    check_range(
        input, least, math.inf, "msle_loss", "predictions above -1", "End the model in Softplus."
    )
    return reduce((input.log1p() - target.log1p()).square(), reduction)


def cosine_similarity(x1: Operand, x2: Operand, dim: int = 1, eps: float = _SHORTEST) -> Tensor:
    """The cosine of the angle between vectors that lie along `dim`. x1 and x2 broadcast."""
    first, second = promote(as_floats(x1), as_floats(x2))
    return _cosine(first, second, dim, eps)


@halves_in_float32
def _cosine(x1: Tensor, x2: Tensor, dim: int, eps: float) -> Tensor:
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    first, second = (normalize(x.expand(shape), 2, dim, eps) for x in (x1, x2))
    return (first * second).sum(dim)


@loss
def cosine_similarity_loss(
    input: Operand, target: Operand, dim: int = -1, *, reduction: str = "mean"
) -> Tensor:
    """`1 - cosine_similarity`: 0 for vectors that point the same way, and 2 for opposite ones."""
    input, target = paired(input, target, "cosine_similarity_loss")
    if not input.ndim or input.shape[dim] < 2:
        raise ValueError(
            f"{running_layer('cosine_similarity_loss')} needs vectors of two or more numbers "
            f"along dim {dim} but got shape {input.shape}."
        )
    first, second = (normalize(x.expand(input.shape), 2, dim, _SHORTEST) for x in (input, target))
    # For vectors of length 1 this is the same, and keeps the digits of a small angle.
    half_distance = (first - second).square().sum(dim) / 2
    whole = (input.norm(2, dim) >= _SHORTEST) & (
        target.expand(input.shape).norm(2, dim) >= _SHORTEST
    )
    return reduce(elementwise.where(whole, half_distance, 1 - (first * second).sum(dim)), reduction)
