"""Gradients as values, and ops of your own."""

from glassgrad.autograd.gradients import grad

__all__ = ["grad"]
