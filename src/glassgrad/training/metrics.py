"""`accuracy`, and telling a single logit from a single probability."""

import numpy as np

from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import Operand, as_tensor

# A sum of probabilities can round to a little more than 1.
_ROUNDING = 1e-6
_LINEAR = {"linear", "matmul", "conv2d", "conv_transpose2d"}
_REARRANGING = {"reshape", "index", "slice", "permute", "clone", "cast"}


class AmbiguousOutput(ValueError):
    """One output for each example, which may be a logit or a probability."""

    def __init__(self) -> None:
        super().__init__(
            "accuracy cannot tell whether these outputs are probabilities or logits, since all "
            "lie between 0 and 1. Give it output > 0.5 for probabilities, or output > 0 for "
            "logits. In evaluate, it is enough to give the loss."
        )


def accuracy(logits: Operand, target: Operand) -> float:
    """The share of examples whose class was chosen rightly. An output with a NaN is wrong.

    `logits` is (N, classes, ...) against labels (N, ...) or against probabilities of its own shape.
    One output for each example, (N,) or (N, 1), chooses class 1 if it is true, a logit above 0 or
    a probability above 0.5. If it could be either of the last two, that is an error.

    >>> accuracy([[2.0, 1.0], [0.0, 3.0]], [0, 0])
    0.5
    """
    output = as_tensor(logits)
    as_logits, as_probabilities = both_accuracies(output, target)
    if as_logits == as_probabilities or exceeds_probabilities(output):
        return as_logits
    if is_from_sigmoid(output):
        return as_probabilities
    if is_from_linear_layer(output):
        return as_logits
    raise AmbiguousOutput


def is_single(output: Tensor | Array) -> bool:
    """Whether there is one output for each example, not one for each class."""
    return output.ndim < 2 or output.shape[1] == 1


def both_accuracies(output: Tensor, target: Operand) -> tuple[float, float]:
    """The accuracy if `output` holds logits, and if it holds probabilities."""
    scores, labels = output.numpy(), as_tensor(target).numpy()
    choices: list[Array]
    if is_single(scores):
        flat, labels = scores.reshape(-1), labels.reshape(-1)
        choices, classes, valid = [flat > 0, flat > 0.5], 2, ~np.isnan(flat)
    else:
        choices, classes = [scores.argmax(1)], scores.shape[1]
        # Looking row by row is slow, and seldom needed.
        valid = ~np.isnan(scores.max(1)) if np.isnan(scores).any() else np.array(True)
        if labels.shape == scores.shape and np.allclose(labels.sum(1, float), 1, atol=1e-3):
            labels = labels.argmax(1)
    whole = labels.dtype.kind != "f" or (labels == labels.round()).all()
    if labels.shape != choices[0].shape or not whole or labels.min() < 0 or labels.max() >= classes:
        raise ValueError(
            f"accuracy needs one class from 0 to {classes - 1} for each example of the logits "
            f"{scores.shape}, but got a target {labels.shape} from {labels.min()} to "
            f"{labels.max()}. Write a metric of your own for it."
        )
    shares = [int(np.count_nonzero((chosen == labels) & valid)) / labels.size for chosen in choices]
    return shares[0], shares[-1]


def exceeds_probabilities(output: Tensor) -> bool:
    return bool((abs(output.numpy() - 0.5) > 0.5 + _ROUNDING).any())


def is_from_sigmoid(output: Tensor) -> bool:
    return output._logits is not None


def is_from_linear_layer(output: Tensor) -> bool:
    """Whether the graph shows that no activation has followed the last layer with weights."""
    node = output._node
    while node and node.op and node.op.name not in _LINEAR:
        parents = [parent for _, parent in node.parents if parent.op]
        adds_bias = node.op.name == "add" and len(parents) < len(node.parents)
        if len(parents) != 1 or not (adds_bias or node.op.name in _REARRANGING):
            return False
        node = parents[0]
    return bool(node and node.op)
