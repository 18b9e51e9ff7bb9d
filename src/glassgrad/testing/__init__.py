"""Checking derivatives against a numerical reference, on inputs that Hypothesis hunts for."""

from glassgrad.extras import require

require("hypothesis", "testing")

from glassgrad.testing.checks import Report, check_gradients, check_vjp, gradcheck  # noqa: E402
from glassgrad.testing.errors import GradientError  # noqa: E402
from glassgrad.testing.strategies import (  # noqa: E402
    arrays,
    axes,
    broadcastable,
    convolutions,
    indices,
    plain,
    poolings,
    shapes,
    tensors,
)

__all__ = [
    "GradientError",
    "Report",
    "arrays",
    "axes",
    "broadcastable",
    "check_gradients",
    "check_vjp",
    "convolutions",
    "gradcheck",
    "indices",
    "plain",
    "poolings",
    "shapes",
    "tensors",
]
