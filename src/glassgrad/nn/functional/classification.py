"""Losses for a choice among classes."""

import numpy as np

from glassgrad.nn.module import running_layer
from glassgrad.ops import likelihood, reductions
from glassgrad.tensors import Tensor
from glassgrad.tensors.convert import Operand, as_floats, as_tensor


def cross_entropy(logits: Operand, target: Operand) -> Tensor:
    """The mean of `-log(softmax(logits))` at the labels, from (N, classes) and (N,)."""
    logits = as_floats(logits)
    labels = as_tensor(target)._data
    if logits.ndim != 2 or labels.shape != logits.shape[:1] or labels.dtype.kind not in "iu":
        raise ValueError(f"{running_layer('cross_entropy')} expects (N, classes) and (N,).")
    if np.maximum.reduce(labels.astype(np.uint64)) >= logits.shape[1]:
        raise ValueError(f"{running_layer('cross_entropy')} got a label that is no class.")
    return likelihood.mean_nll(reductions.log_softmax(logits, (1,)), labels)
