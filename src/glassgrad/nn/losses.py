"""The losses as modules. Each calls the function of `nn.functional` that says what it computes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from glassgrad.absent import refuse_old_reduction
from glassgrad.nn import functional as F
from glassgrad.nn.module import Module
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import Operand


class _Loss(Module):
    """Keeps a loss function's keyword arguments as attributes, and its weights as buffers."""

    _function: Callable[..., Tensor]

    def __new__(cls, *args: Any, **options: Any) -> Self:
        if cls.__init__.__module__ == __name__:  # A subclass may take them itself.
            refuse_old_reduction(options)
        return super().__new__(cls)

    def __init__(self, *, reduction: str = "mean") -> None:
        self._keep(reduction=reduction)

    def _keep(self, **settings: Any) -> None:
        self._settings = tuple(settings)
        for name, value in settings.items():
            if name.endswith("weight"):
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)

    def forward(self, input: Operand, target: Operand) -> Tensor:
        settings = {name: getattr(self, name) for name in self._settings}
        return type(self)._function(input, target, **settings)


class CrossEntropyLoss(_Loss):
    """Cross-entropy of logits (N, classes, ...) against labels (N, ...) or probabilities."""

    _function = F.cross_entropy

    def __init__(
        self,
        weight: Operand | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        self._keep(
            weight=weight,
            ignore_index=ignore_index,
            reduction=reduction,
            label_smoothing=label_smoothing,
        )


class NLLLoss(_Loss):
    """Cross-entropy of log-probabilities (N, classes, ...) against labels (N, ...)."""

    _function = F.nll_loss

    def __init__(
        self, weight: Operand | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        self._keep(weight=weight, ignore_index=ignore_index, reduction=reduction)


class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence, with `reduction="batchmean"`, of log-probabilities."""

    _function = F.kl_div

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        self._keep(reduction=reduction, log_target=log_target)


class BCELoss(_Loss):
    """Binary cross-entropy of probabilities against targets from 0 to 1."""

    _function = F.binary_cross_entropy

    def __init__(self, weight: Operand | None = None, *, reduction: str = "mean") -> None:
        self._keep(weight=weight, reduction=reduction)


class BCEWithLogitsLoss(_Loss):
    """Binary cross-entropy of logits against targets from 0 to 1."""

    _function = F.binary_cross_entropy_with_logits

    def __init__(
        self,
        weight: Operand | None = None,
        *,
        reduction: str = "mean",
        pos_weight: Operand | None = None,
    ) -> None:
        self._keep(weight=weight, reduction=reduction, pos_weight=pos_weight)


class MSELoss(_Loss):
    """The squared error."""

    _function = F.mse_loss


class L1Loss(_Loss):
    """The absolute error."""

    _function = F.l1_loss


class HuberLoss(_Loss):
    """Half the squared error up to an error of `delta`, and a straight line from there on."""

    _function = F.huber_loss

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        self._keep(reduction=reduction, delta=delta)


class SmoothL1Loss(_Loss):
    """`HuberLoss(delta=beta)`, divided by beta."""

    _function = F.smooth_l1_loss

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        self._keep(reduction=reduction, beta=beta)


class LogCoshLoss(_Loss):
    """`log(cosh(error))`."""

    _function = F.log_cosh_loss


class MAPELoss(_Loss):
    """The absolute error as a percentage of the target."""

    _function = F.mape_loss


class MSLELoss(_Loss):
    """The squared error between `log(1 + input)` and `log(1 + target)`."""

    _function = F.msle_loss


class CosineSimilarityLoss(_Loss):
    """One minus the cosine of the angle between vectors that lie along `dim`."""

    _function = F.cosine_similarity_loss

    def __init__(self, dim: int = -1, *, reduction: str = "mean") -> None:
        self._keep(dim=dim, reduction=reduction)


@dataclass(eq=False, repr=False)
class CosineSimilarity(Module):
    """The cosine of the angle between vectors that lie along `dim`."""

    dim: int = 1
    eps: float = 1e-8

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)
