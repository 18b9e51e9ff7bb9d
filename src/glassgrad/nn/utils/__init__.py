"""Gradient clipping, and batches of sequences."""

from glassgrad.imports import attributes_of
from glassgrad.nn.utils import rnn
from glassgrad.nn.utils.clipping import clip_grad_norm_, clip_grad_value_

__all__ = ["clip_grad_norm_", "clip_grad_value_", "rnn"]

__getattr__ = attributes_of(__name__)
