"""Standardising by a mean and variance, as batch norm and layer norm do."""

from typing import Any

import numpy as np

from glassgrad.arrays import Axes, Shape, count, sum_of
from glassgrad.engine import JointOp, Op, Value, Variable
from glassgrad.kernels import pointwise
from glassgrad.ops.elementwise import elementwise, quiet
from glassgrad.ops.reductions import mean, total_of
from glassgrad.ops.shaping import reshape

_WORTH_ONE_PASS = 4096  # elements

affine = elementwise(
    "affine",
    lambda x, center, scale, shift: (x - center) * scale + shift,
    x=lambda g, scale: g * scale,
    center=lambda g, scale: -g * scale,
    scale=lambda g, x, center: g * (x - center),
    shift=lambda g: g,
)


def _squared_distance(x: Value, center: Value) -> Value:
    distance = x - center
    return distance * distance


def _weighted_distance(g: Value, x: Value, center: Value) -> Value:
    return g * (x - center)


def _with_square(x: Value) -> tuple[Value, Value]:
    return x, x * x


def _with_weighted_distance(g: Value, x: Value, center: Value) -> tuple[Value, Value]:
    return g, _weighted_distance(g, x, center)


@quiet
def moments(x: Value, axes: Axes) -> tuple[Value, Value]:
    """The mean and the biased variance."""
    n = count(x.shape, axes) or np.nan
    if isinstance(x, Variable) or x.size < _WORTH_ONE_PASS:
        center = mean(x, axes, None)
    else:
        sums, squares = sum_of(_with_square, axes, x)
        center = sums / n
        offset = center * center
        variance = squares / n - offset
        # That took one pass, and lost at most three bits if the mean is small beside the spread.
        if (offset < 8 * variance).all():
            return center, variance
    return center, total_of(_squared_distance, axes, x, center) / n


@quiet
def _variance(x: Any, axes: Axes, divisor: float, to: Shape) -> Any:
    return sum_of(_squared_distance, axes, x, mean(x, axes, None)).reshape(to) / divisor


_scaled_distance = pointwise(_weighted_distance)


def _variance_rule(g: Value, x: Value, axes: Axes, divisor: float) -> Value:
    center = mean(x, axes, None)
    return _scaled_distance(reshape(g / (divisor / 2), center.shape), x, center)


variance = Op("var", _variance, x=_variance_rule, axes=None, divisor=None, to=None)


def _slope(g: Value, x: Value, center: Value, scale: Value, tilt: Value, level: Value) -> Value:
    return (g - (x - center) * tilt - level) * scale


_last_slope = pointwise(_slope, last_use=True)


def _center_and_inverse(x: Value, center: Any, variance: Any, eps: float, axes: Axes) -> Any:
    """For a rule: the mean, and one over the standard deviation."""
    if isinstance(x, Variable):
        # The moments depend on x. Taken as constants they would spoil the second derivative.
        center, variance = moments(x, axes)
    return center, 1 / np.sqrt(variance + eps)


def _standardize(
    x: Any, weight: Any, bias: Any, center: Any, variance: Any, eps: float, axes: Axes
) -> Any:
    inverse = 1 / np.sqrt(variance + eps)
    return affine(x, center, weight.reshape(center.shape) * inverse, bias.reshape(center.shape))


def _standardize_rule(
    g: Value, x: Value, weight: Value, _: Value, center: Any, variance: Any, eps: float, axes: Axes
) -> tuple[Value, Value, Value]:
    center, inverse = _center_and_inverse(x, center, variance, eps, axes)
    scale = weight.reshape(center.shape) * inverse
    to_bias, to_weight = total_of(_with_weighted_distance, axes, g, x, center)
    to_weight = to_weight * inverse
    n = count(x.shape, axes) or 1
    to_x = _last_slope(g, x, center, scale, to_weight * inverse / n, to_bias / n)
    return to_x, to_weight.flatten(), to_bias.flatten()


# `center` and `variance` are the moments of x over `axes`. `weight` and `bias` are vectors with
# a number for each mean.
standardize = JointOp("standardize", _standardize, _standardize_rule)
standardize.overwrites = True


@pointwise
def _normed(x: Any, center: Any, inverse: Any, weight: Any, bias: Any) -> Any:
    return (x - center) * inverse * weight + bias


def _for_row(g: Value, x: Value, center: Value, weight: Value) -> tuple[Value, Value]:
    return _with_weighted_distance(g * weight, x, center)


def _for_column(g: Value, x: Value, center: Value, inverse: Value) -> tuple[Value, Value]:
    return g, _weighted_distance(g, x, center) * inverse


_weighted_slope = pointwise(lambda g, weight, *rest: _slope(g * weight, *rest), last_use=True)


def _layer_norm(
    x: Any, weight: Any, bias: Any, center: Any, variance: Any, eps: float, axes: Axes
) -> Any:
    return _normed(x, center, 1 / np.sqrt(variance + eps), weight, bias)


def _layer_norm_rule(
    g: Value, x: Value, weight: Value, _: Value, center: Any, variance: Any, eps: float, axes: Axes
) -> tuple[Value, Value, Value]:
    center, inverse = _center_and_inverse(x, center, variance, eps, axes)
    to_bias, to_weight = total_of(_for_column, tuple(range(axes[0])), g, x, center, inverse)
    level, tilt = total_of(_for_row, axes, g, x, center, weight)
    n = count(x.shape, axes) or 1
    to_x = _weighted_slope(g, weight, x, center, inverse, tilt * inverse * inverse / n, level / n)
    return to_x, to_weight, to_bias


# The same over the last axes, along which `weight` and `bias` vary. Those may also be numbers.
layer_norm = JointOp("layer_norm", _layer_norm, _layer_norm_rule)
layer_norm.overwrites = True
