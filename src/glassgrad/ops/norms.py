"""The p-norm along axes, for any p but 0, 1 and the infinities. The axes stay, with size 1."""

from typing import Any

import numpy as np

from glassgrad.arrays import all_finite, identity, sum_of
from glassgrad.engine import SETTING, Kind, Op, Value, unwrap
from glassgrad.geometry import Array, Axes
from glassgrad.kernels.dispatch import fused
from glassgrad.ops.elementwise import keep, power_of, quiet, where
from glassgrad.ops.scaling import excess_exponent, ldexp


def _square(x: Any) -> Any:
    return x * x


def _sum_of_powers(x: Array, p: float, axes: Axes) -> Any:
    return sum_of(_square, axes, x) if p == 2 else sum_of(identity, axes, power_of(np.abs(x), p))


def _deciding(x: Array, p: float, axes: Axes) -> Any:
    """The size of the element whose power is the largest."""
    return (np.maximum if p > 0 else np.minimum).reduce(np.abs(x), axes, keepdims=True)


def _in_range(values: Array) -> bool:
    """Whether all are finite, and large enough that what underflowed beside them does not count."""
    info = np.finfo(values.dtype)
    return all_finite(np.log(values - info.tiny / info.eps**2))


@quiet
def _norm(x: Array, p: float, axes: Axes) -> Any:
    total = _sum_of_powers(x, p, axes)
    if _in_range(total) or not x.size:
        return power_of(total, 1 / p)
    unit = _deciding(x, p, axes)
    unit = np.where((unit > 0) & (unit < np.inf), unit, 1)
    return power_of(_sum_of_powers(x / unit, p, axes), 1 / p) * unit


def direction(x: Value, p: float, axes: Axes) -> Value:
    """Vectors that point as those of x do, at a size whose norm the dtype holds."""
    size = _deciding(unwrap(x), p, axes)
    x = where(size == np.inf, np.sign(unwrap(x)) * np.isinf(unwrap(x)), x)
    return ldexp(x, -excess_exponent(size))


_along = fused(lambda g, x, length: x / length * g)


def _norm_rule(g: Value, x: Value, out: Value, p: float, axes: Axes) -> Value:
    if unwrap(x).size and not _in_range(unwrap(out)):
        x = direction(x, p, axes)  # The gradient depends on nothing else.
        out = norm(x, p, axes)
        g, out = keep(g, unwrap(out) != 0), out + (unwrap(out) == 0)
    if p == 2:
        return _along(g, x, out)
    zero = unwrap(x) == 0
    return keep(power_of(abs(x) / out + zero, p - 1), ~zero) * np.sign(unwrap(x)) * g


norm: Op = Op("norm", _norm, Kind.SCALES, x=_norm_rule, p=SETTING, axes=SETTING)
