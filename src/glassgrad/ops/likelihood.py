"""Logarithms of probabilities."""

from typing import Any

import numpy as np

from glassgrad.arrays import Array, Shape, sum_of
from glassgrad.engine import Op, Value, Variable
from glassgrad.kernels import pointwise
from glassgrad.ops.elementwise import keep, quiet
from glassgrad.ops.reductions import largest, softmax


def underflows(p: Value) -> Value:
    """Where 1 / p², which a second derivative needs, is about to leave the dtype's range."""
    return p < float(np.finfo(p.dtype).tiny) ** 0.4


# The log of a probability p, given that log as computed from the logits. The gradient goes
# through p, as the program reads, except where p is too small to carry it.
log_probability = Op(
    "log",
    lambda p, exact: exact,
    p=lambda g, p: keep(g, ~underflows(p)) / (p + underflows(p)),
    exact=lambda g, p: keep(g, underflows(p)),
)


def _weight(logits: Value, peak: Value) -> Value:
    return np.exp(logits - peak)


@quiet
def softmax_parts(logits: Array) -> tuple[Array, Array]:
    """For each row its largest logit, and the sum of `exp(logits - largest)`."""
    peak = largest(logits, (1,))
    return peak, sum_of(_weight, (1,), logits, peak)


@quiet
def _cross_entropy(logits: Array, labels: Array, peak: Array, weights: Array) -> Array:
    picked = logits[np.arange(len(labels)), labels, None]
    loss: Array = np.add.reduce(np.log(weights) + (peak - picked), None) / len(labels)
    return loss


def _excess(p: Value, labels: Any, classes: Any, g: Value) -> Value:
    return (p - (labels == classes)) * g


@pointwise
def _excess_from_parts(logits: Any, peak: Any, weights: Any, *rest: Any) -> Any:
    return _excess(_weight(logits, peak) / weights, *rest)


def _cross_entropy_rule(
    g: Value, logits: Value, labels: Array, peak: Array, weights: Value
) -> Value:
    exact = np.promote_types(peak.dtype, np.float32)
    classes = np.arange(logits.shape[1], dtype=exact)
    rest = labels.astype(exact)[:, None], classes, g / len(labels)
    if isinstance(logits, Variable):
        # The parts depend on the logits. Taken as constants they would spoil the second derivative.
        return _excess(softmax(logits, (1,)), *rest)
    return _excess_from_parts(logits, peak, weights, *rest)


# The mean loss of a matrix of logits with a label for each row, given its `softmax_parts`.
cross_entropy = Op(
    "cross_entropy",
    _cross_entropy,
    logits=_cross_entropy_rule,
    labels=None,
    peak=None,
    weights=None,
)


def _mean_nll(log_p: Array, labels: Array) -> Array:
    picked = log_p[np.arange(len(labels)), labels]
    loss: Array = np.add.reduce(picked) / -len(labels)
    return loss


def _at_labels(g: Array, labels: Array, to: Shape) -> Array:
    out = np.zeros(to, g.dtype)
    out[np.arange(len(labels)), labels] = g / -len(labels)
    return out


# The mean of -log_p[row, labels[row]] over the rows of a matrix, and its adjoint.
mean_nll: Op = Op(
    "nll_loss", _mean_nll, log_p=lambda g, labels, shape: at_labels(g, labels, shape), labels=None
)
at_labels: Op = Op(
    "nll_spread", _at_labels, y=lambda g, labels: mean_nll(g, labels), labels=None, to=None
)
