"""Softmax and its logarithm. The largest logit is subtracted first, so that exp cannot overflow."""

import operator
from typing import Any

import numpy as np

from glassgrad.arrays import all_finite, identity, sum_of
from glassgrad.engine import SETTING, Op, Value, unwrap
from glassgrad.geometry import Array, Axes
from glassgrad.kernels.dispatch import fused
from glassgrad.ops.elementwise import quiet, where
from glassgrad.ops.reductions import largest, total, total_of

_shifted_exp = fused(lambda x, shift: np.exp(x - shift))
_subtract_both = fused(lambda x, first, second: x - first - second)
_divide = fused(operator.truediv)


def _peak(x: Array, axes: Axes) -> Any:
    return largest(x, axes) if x.size else sum_of(identity, axes, x)


def _weights_apart(x: Any, peak: Any) -> tuple[Any, Any]:
    weight = np.exp(x - peak)
    top = weight * (x == peak)
    return weight - top, top


def _rest_of(x: Array, peak: Array, axes: Axes) -> Any:
    """`sum(exp(x - peak)) - 1`, with the digits that adding the peak's own 1 would round away."""
    below, tops = sum_of(_weights_apart, axes, x, peak)
    return below + (tops - 1)


def _at_the_limit(x: Value, infinite: Array, peak: Array) -> Value:
    """In the `infinite` rows, logits that leave everything to the elements equal to the peak."""
    return where(infinite, np.where(unwrap(x) == peak, 0, -np.inf).astype(peak.dtype), x)


def _with_peak(x: Array, axes: Axes) -> tuple[Array, Array]:
    """A logit of infinity wins outright. Several of them have no order, and give NaN."""
    peak = _peak(x, axes)
    if all_finite(peak):
        return x, peak
    alone = (peak == np.inf) & (np.sum(x == np.inf, axes, keepdims=True) == 1)
    return _at_the_limit(x, alone, peak), np.where(alone, 0, peak)


@quiet
def _softmax(x: Array, axes: Axes) -> Array:
    weights = _shifted_exp(*_with_peak(x, axes))
    result: Array = _divide(weights, sum_of(identity, axes, weights))
    return result


@quiet
def _log_softmax(x: Array, axes: Axes) -> Any:
    x, peak = _with_peak(x, axes)
    return _subtract_both(x, peak, np.log1p(_rest_of(x, peak, axes)))


@quiet
def _logsumexp(x: Array, axes: Axes) -> Any:
    peak = _peak(x, axes)
    return np.where(np.isinf(peak), peak, peak + np.log1p(_rest_of(x, peak, axes)))


_product = fused(operator.mul)
_softmax_slope = fused(lambda g, out, inner: out * (g - inner))
_log_softmax_slope = fused(lambda g, out, summed: g - np.exp(out) * summed)


def _logsumexp_rule(g: Value, x: Value, out: Value, axes: Axes) -> Value:
    if not all_finite(out := unwrap(out)):
        x = _at_the_limit(x, np.isinf(out), out)  # Equal infinities share, as ties do in amax.
    return _product(g, softmax(x, axes))


softmax: Op = Op(
    "softmax",
    _softmax,
    x=lambda g, out, axes: _softmax_slope(g, out, total_of(operator.mul, axes, g, out)),
    axes=SETTING,
)
log_softmax = Op(
    "log_softmax",
    _log_softmax,
    x=lambda g, out, axes: _log_softmax_slope(g, out, total(g, axes, None)),
    axes=SETTING,
)
logsumexp = Op("logsumexp", _logsumexp, x=_logsumexp_rule, axes=SETTING)
