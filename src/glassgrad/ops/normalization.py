"""Standardising by a mean and variance, as batch norm and layer norm do."""

from typing import Any

import numpy as np

from glassgrad.arrays import Axes, Shape, sum_of
from glassgrad.engine import JointOp, Op, Value, Variable
from glassgrad.kernels import pointwise
from glassgrad.ops.elementwise import elementwise, quiet
from glassgrad.ops.reductions import count, mean, total
from glassgrad.ops.shaping import reshape

affine = elementwise(
    "affine",
    lambda x, center, scale, shift: (x - center) * scale + shift,
    x=lambda g, scale: g * scale,
    center=lambda g, scale: -g * scale,
    scale=lambda g, x, center: g * (x - center),
    shift=lambda g: g,
)


def _sum(formula: Any, axes: Axes, *operands: Value) -> Value:
    """Plain arrays are summed as the terms are made, with no array of terms in between."""
    if isinstance(operands[0], Variable):
        return total(formula(*operands), axes, None)
    return sum_of(formula, axes, *operands)


def _squared_distance(x: Value, center: Value) -> Value:
    distance = x - center
    return distance * distance


def _weighted_distance(g: Value, x: Value, center: Value) -> Value:
    return g * (x - center)


def moments(x: Value, axes: Axes) -> tuple[Value, Value]:
    """The mean and the biased variance."""
    center = mean(x, axes, None)
    return center, _sum(_squared_distance, axes, x, center) / count(x.shape, axes)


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


def _standardize(
    x: Any, weight: Any, bias: Any, center: Any, variance: Any, eps: float, axes: Axes
) -> Any:
    inverse = 1 / np.sqrt(variance + eps)
    if weight is None:
        return affine(x, center, inverse, 0.0)
    return affine(x, center, weight.reshape(center.shape) * inverse, bias.reshape(center.shape))


def _standardize_rule(
    g: Value, x: Value, weight: Value, _: Value, center: Any, variance: Any, eps: float, axes: Axes
) -> tuple[Value, Value, Value]:
    if isinstance(x, Variable):
        # The moments depend on x. Taken as constants they would spoil the second derivative.
        center, variance = moments(x, axes)
    inverse = 1 / np.sqrt(variance + eps)
    scale = inverse if weight is None else weight.reshape(center.shape) * inverse
    to_bias = total(g, axes, None)
    to_weight = _sum(_weighted_distance, axes, g, x, center) * inverse
    n = count(x.shape, axes) or 1
    to_x = _last_slope(g, x, center, scale, to_weight * inverse / n, to_bias / n)
    return to_x, to_weight.flatten(), to_bias.flatten()


# `center` and `variance` are the moments of x over `axes`. `weight` and `bias` are vectors with
# a number for each mean, or are both None.
standardize = JointOp("standardize", _standardize, _standardize_rule)
standardize.overwrites = True
