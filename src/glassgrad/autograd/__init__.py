"""Gradients as values, and ops of your own."""

from typing import TYPE_CHECKING

from glassgrad.autograd import functional
from glassgrad.autograd.anomaly import detect_anomaly, set_detect_anomaly
from glassgrad.autograd.function import Function
from glassgrad.autograd.functional import hessian, jacobian, jvp, value_and_grad, vjp
from glassgrad.autograd.gradients import grad

__all__ = [
    "Function",
    "detect_anomaly",
    "functional",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "set_detect_anomaly",
    "value_and_grad",
    "vjp",
]

if not TYPE_CHECKING:  # a type checker would take it to mean that every name exists

    def __getattr__(name: str) -> object:
        """PyTorch's users look here for the checker, which needs more than NumPy."""
        hint = {
            "gradcheck": " Use glassgrad.testing.gradcheck(fn, inputs).",
            "gradgradcheck": " Use glassgrad.testing.gradcheck(fn, inputs, order=2).",
        }.get(name)
        # `from ... import` would replace an AttributeError's message with its own.
        raise (ImportError if hint else AttributeError)(f"{__name__} has no {name!r}.{hint or ''}")
