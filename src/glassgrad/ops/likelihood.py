"""Logarithms of probabilities."""

from typing import Any

import numpy as np

from glassgrad.arrays import without_overflow
from glassgrad.engine import SETTING, Op, Value, Variable
from glassgrad.geometry import Array, Shape
from glassgrad.kernels.dispatch import fused
from glassgrad.ops.elementwise import keep
from glassgrad.ops.softmax import softmax

# The log of a probability p, given that log as computed from the logits. The gradient goes
# through p, as the program reads, except where p is too `small` to carry it.
log_probability = Op(
    "log_of_probability",
    lambda p, exact, small: exact,
    p=lambda g, p, small: keep(g, ~small) / (p + small),
    exact=lambda g, small: keep(g, small),
    small=None,
)


def _cross_entropy(logits: Array, labels: Array, peak: Array, rest: Array) -> Array:
    picked = logits[np.arange(len(labels)), labels, None]
    loss: Array = np.add.reduce(np.log1p(rest) + (peak - picked), None) / len(labels)
    return loss


@fused
def _excess(logits: Any, peak: Any, rest: Any, labels: Any, classes: Any, g: Any) -> Any:
    """The softmax less the one-hot label, in an order that keeps a small difference."""
    chosen = labels == classes
    return (np.exp(logits - peak) - chosen - rest * chosen) * g


def _cross_entropy_rule(g: Value, logits: Value, labels: Array, peak: Array, rest: Array) -> Value:
    classes = np.arange(logits.shape[1], dtype=peak.dtype)
    if isinstance(logits, Variable):
        # The parts depend on the logits. Taken as constants they would spoil the second derivative.
        return (softmax(logits, (1,)) - (labels[:, None] == np.arange(len(classes)))) * (
            g / len(labels)
        )
    column = labels.astype(peak.dtype)[:, None]
    return _excess(logits, peak, rest, column, classes, g / len(labels) / (1 + rest))


# The mean loss of a matrix of logits with a label for each row, given its `softmax_parts`.
cross_entropy = Op(
    "cross_entropy",
    _cross_entropy,
    logits=_cross_entropy_rule,
    labels=None,
    peak=None,
    rest=None,
)


@without_overflow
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
    "nll_spread", _at_labels, y=lambda g, labels: mean_nll(g, labels), labels=None, to=SETTING
)
