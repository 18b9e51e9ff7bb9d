"""Scoring batches, and averaging the scores over a data set."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from glassgrad import nn
from glassgrad.tensors import Tensor
from glassgrad.tensors.convert import Operand, as_tensor

Score: TypeAlias = Callable[[Any, Any], Any]
Metrics: TypeAlias = Iterable[Score | str] | Mapping[str, Score]


def accuracy(logits: Operand, target: Operand) -> float:
    """The share of examples whose class was chosen rightly.

    `logits` is (N, classes, ...) against labels (N, ...) or against probabilities of its own shape.
    One logit for each example, (N,) or (N, 1), chooses class 1 when it is above 0.

    >>> accuracy([[2.0, 1.0], [0.0, 3.0]], [0, 0])
    0.5
    """
    given = as_tensor(logits)
    scores, labels = given._data, as_tensor(target)._data
    if scores.ndim == 1 or scores.shape[1] == 1:
        threshold = 0.5 if given._logits else 0  # A sigmoid's output knows itself.
        chosen, classes = scores.reshape(-1) > threshold, 2
        labels = labels.reshape(-1)
    else:
        chosen, classes = scores.argmax(1), scores.shape[1]
        if labels.shape == scores.shape and np.allclose(labels.sum(1), 1, atol=1e-3):
            labels = labels.argmax(1)
    whole = labels.dtype.kind != "f" or (labels == labels.round()).all()
    if labels.shape != chosen.shape or not whole or labels.min() < 0 or labels.max() >= classes:
        raise ValueError(
            f"accuracy needs one class from 0 to {classes - 1} for each example of the logits "
            f"{scores.shape}, but got a target {labels.shape} from {labels.min()} to "
            f"{labels.max()}. Write a metric of your own for it."
        )
    return int(np.count_nonzero(chosen == labels)) / labels.size


def name_of(score: object) -> str:
    return getattr(score, "__name__", type(score).__name__)


def _by_name(metrics: Metrics) -> dict[str, Score]:
    pairs: list[tuple[str, Any]]
    if isinstance(metrics, Mapping):
        pairs = list(metrics.items())
    else:
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else metrics
        scores = [accuracy if metric == "accuracy" else metric for metric in listed]
        pairs = [(name_of(score), score) for score in scores]
    for _, score in pairs:
        if not callable(score):
            raise TypeError(f'A metric is "accuracy" or a function(output, target), not {score!r}.')
    if len(names := ["loss", "lr", *(name for name, _ in pairs)]) != len(set(names)):
        raise ValueError(f"The names {names} repeat. Give metrics as a dict of name to function.")
    return dict(pairs)


class Scorer:
    """Computes the loss and the metrics of batches, and adds them up."""

    def __init__(self, loss: Score | None, metrics: Metrics) -> None:
        if isinstance(loss, type) or not (loss is None or callable(loss)):
            raise TypeError(f"loss is a function, such as nn.CrossEntropyLoss(), not {loss!r}.")
        if (reduction := getattr(loss, "reduction", "mean")) not in ("mean", "batchmean"):
            raise ValueError(
                f'The loss must be a mean, so use reduction="mean", not {reduction!r}.'
            )
        self.loss, self.metrics = loss, _by_name(metrics)
        if loss is None and not self.metrics:
            raise TypeError('Give a loss, or metrics such as ["accuracy"].')
        self._of_classes = isinstance(loss, nn.CrossEntropyLoss | nn.NLLLoss) or (
            loss in (nn.functional.cross_entropy, nn.functional.nll_loss)
        )
        self.reset()

    def reset(self) -> None:
        names = [*self.metrics] if self.loss is None else ["loss", *self.metrics]
        self.sums = {name: [0.0, 0.0] for name in names}

    def _weight(self, target: Any, examples: int) -> float:
        """What the loss divided by to make its mean."""
        if not self._of_classes or (labels := as_tensor(target)._data).dtype.kind == "f":
            return examples
        labels = labels[labels != getattr(self.loss, "ignore_index", -100)]
        weight = getattr(self.loss, "weight", None)
        return labels.size if weight is None else float(weight._data[labels].sum())

    def __call__(
        self, model: nn.Module, batch: Any, examples: int, share: float = 1
    ) -> tuple[Any, float]:
        """The loss of one batch, and how much it counts. `share` of its examples are new."""
        if not isinstance(batch, tuple | list) or len(batch) < 2:
            raise TypeError("Each example must be (input, target), or several inputs and a target.")
        *inputs, target = batch
        output = model(*inputs)
        loss, weight = None, 0.0
        if self.loss is not None:
            loss = self.loss(output, target)
            if not isinstance(loss, Tensor) or loss.numel() != 1:
                raise ValueError("The loss must return a tensor of one number: the batch's mean.")
            if weight := self._weight(target, examples):
                self._add("loss", loss.item(), weight * share)
        for name, metric in self.metrics.items():
            self._add(name, float(metric(output, target)), examples * share)
        return loss, weight

    def _add(self, name: str, mean: float, weight: float) -> None:
        self.sums[name][0] += mean * weight
        self.sums[name][1] += weight


def means(parts: Sequence[Mapping[str, Sequence[float]]]) -> dict[str, float]:
    """The averages over the `sums` of one scorer or several."""
    totals = {name: np.sum([part[name] for part in parts], 0).tolist() for name in parts[0]}
    return {name: total / weight if weight else np.nan for name, (total, weight) in totals.items()}
