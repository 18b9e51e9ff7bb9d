"""Softmax and its logarithm. The largest logit is subtracted first, so that exp cannot overflow."""

import operator
from typing import Any

import numpy as np

from glassgrad.arrays import all_finite, identity, sum_of
from glassgrad.engine import SETTING, Op, Value, Variable, unwrap
from glassgrad.geometry import Array, Axes
from glassgrad.kernels.dispatch import fused
from glassgrad.ops.elementwise import quiet, where
from glassgrad.ops.reductions import in_stages, largest, total

_subtract_both = fused(lambda x, first, second: x - first - second)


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


def _scores(bias: Any, x: Any, scale: Any) -> Any:
    """Filling, unlike adding, also hides a NaN."""
    return np.where(bias == -np.inf, -np.inf, x * scale + bias)


def _exponentials(scores: Any, peak: Any, *_: Any) -> Any:
    return np.exp(scores - peak)


def _normalized(weights: Any, total: Any, *_: Any) -> Any:
    return weights / total


_WEIGHING = (_exponentials, np.add)
_PLAIN, _MASKED = (((first, np.maximum), _WEIGHING) for first in (identity, _scores))


@quiet
def _softmax(x: Array, axes: Axes) -> Any:
    out = in_stages(_PLAIN, _normalized, axes, x) if x.size else x
    if all_finite(out):
        return out
    return in_stages(_PLAIN, _normalized, axes, _with_peak(x, axes)[0])


@quiet
def _masked_softmax(x: Array, bias: Array, scale: float) -> Any:
    axes = (x.ndim - 1,)
    out = in_stages(_MASKED, _normalized, axes, bias, x, scale) if x.size else x
    if all_finite(out):
        return out
    blind = np.all(np.broadcast_to(bias, x.shape) == -np.inf, axes, keepdims=True)
    return np.where(blind, 0, _softmax(_scores(bias, x, scale), axes))


@quiet
def _log_softmax(x: Array, axes: Axes) -> Any:
    x, peak = _with_peak(x, axes)
    return _subtract_both(x, peak, np.log1p(_rest_of(x, peak, axes)))


@quiet
def _logsumexp(x: Array, axes: Axes) -> Any:
    peak = _peak(x, axes)
    return np.where(np.isinf(peak), peak, peak + np.log1p(_rest_of(x, peak, axes)))


_product = fused(operator.mul)
_log_softmax_slope = fused(lambda g, out, summed: g - np.exp(out) * summed)


def _weighted(g: Value, out: Value, _: float) -> Value:
    return g * out


def _softmax_slope(_: Value, inner: Value, g: Value, out: Value, scale: float) -> Value:
    return out * (g - inner) * scale


def _softmax_rule(g: Value, out: Value, axes: Axes, scale: float) -> Value:
    if isinstance(g, Variable):
        return _softmax_slope(None, total(g * out, axes, None), g, out, scale)
    return in_stages(((_weighted, np.add),), _softmax_slope, axes, g, out, scale)


def _logsumexp_rule(g: Value, x: Value, out: Value, axes: Axes) -> Value:
    if not all_finite(out := unwrap(out)):
        x = _at_the_limit(x, np.isinf(out), out)  # Equal infinities share, as ties do in amax.
    return _product(g, softmax(x, axes))


softmax: Op = Op(
    "softmax", _softmax, x=lambda g, out, axes: _softmax_rule(g, out, axes, 1), axes=SETTING
)
# The softmax of `x * scale + bias` along the last axis. A row whose bias is all -inf gives zeros.
masked_softmax = Op(
    "masked_softmax",
    _masked_softmax,
    x=lambda g, out, scale: _softmax_rule(g, out, (out.ndim - 1,), scale),
    bias=lambda g, out: _softmax_rule(g, out, (out.ndim - 1,), 1),
    scale=SETTING,
)
log_softmax = Op(
    "log_softmax",
    _log_softmax,
    x=lambda g, out, axes: _log_softmax_slope(g, out, total(g, axes, None)),
    axes=SETTING,
)
logsumexp = Op("logsumexp", _logsumexp, x=_logsumexp_rule, axes=SETTING)
