"""Logarithms of probabilities."""

import numpy as np

from glassgrad.arrays import Array, Shape
from glassgrad.engine import Op, Value
from glassgrad.ops.elementwise import keep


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
