"""Gradients as values, and ops of your own."""

from glassgrad.autograd import functional
from glassgrad.autograd.anomaly import detect_anomaly, set_detect_anomaly
from glassgrad.autograd.function import Function
from glassgrad.autograd.functional import hessian, jacobian, jvp, value_and_grad, vjp
from glassgrad.autograd.gradients import grad
from glassgrad.imports import attributes_of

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

__getattr__ = attributes_of(__name__)
