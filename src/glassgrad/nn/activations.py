"""Activation and dropout layers."""

from dataclasses import dataclass

from glassgrad.nn import functional as F
from glassgrad.nn.module import Module, Parameter
from glassgrad.tensors import Tensor
from glassgrad.tensors.functions.creation import full


@dataclass(eq=False, repr=False)
class ReLU(Module):
    """`max(x, 0)`."""

    inplace: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x, self.inplace)


@dataclass(eq=False, repr=False)
class ReLU6(Module):
    """ReLU that stops rising at 6."""

    inplace: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return F.relu6(x, self.inplace)


@dataclass(eq=False, repr=False)
class LeakyReLU(Module):
    """ReLU with a small slope below zero."""

    negative_slope: float = 0.01
    inplace: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return F.leaky_relu(x, self.negative_slope, self.inplace)


class PReLU(Module):
    """ReLU that learns its slope below zero: one slope, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25) -> None:
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(full((num_parameters,), float(init)))

    def reset_parameters(self) -> None:
        """Go back to the initial slope."""
        self.weight.detach().fill_(self.init)

    def forward(self, x: Tensor) -> Tensor:
        return F.prelu(x, self.weight)


@dataclass(eq=False, repr=False)
class ELU(Module):
    """x above zero, and `alpha * (exp(x) - 1)` elsewhere."""

    alpha: float = 1.0
    inplace: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return F.elu(x, self.alpha, self.inplace)


@dataclass(eq=False, repr=False)
class GELU(Module):
    """x times the standard normal distribution function at x."""

    approximate: str = "none"

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x, self.approximate)


@dataclass(eq=False, repr=False)
class SiLU(Module):
    """`x * sigmoid(x)`."""

    inplace: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(x, self.inplace)


@dataclass(eq=False, repr=False)
class Softplus(Module):
    """A smooth ReLU: `log(1 + exp(beta * x)) / beta`."""

    beta: float = 1.0
    threshold: float = 20.0

    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x, self.beta, self.threshold)


class Sigmoid(Module):
    """`1 / (1 + exp(-x))`."""

    def forward(self, x: Tensor) -> Tensor:
        return F.sigmoid(x)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, x: Tensor) -> Tensor:
        return F.tanh(x)


@dataclass(eq=False, repr=False)
class Softmax(Module):
    """Logits as probabilities. `dim` may be left out for a vector or a matrix of rows."""

    dim: int | None = None

    def forward(self, x: Tensor) -> Tensor:
        return F.softmax(x, self.dim)


@dataclass(eq=False, repr=False)
class LogSoftmax(Module):
    """Logits as log-probabilities. `dim` may be left out for a vector or a matrix of rows."""

    dim: int | None = None

    def forward(self, x: Tensor) -> Tensor:
        return F.log_softmax(x, self.dim)


@dataclass(eq=False, repr=False)
class Dropout(Module):
    """In training, zeroes each element with probability p and scales up the rest."""

    p: float = 0.5
    inplace: bool = False

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.p, self.training, self.inplace)


class Dropout2d(Dropout):
    """Dropout of whole feature maps."""

    def forward(self, x: Tensor) -> Tensor:
        return F.dropout2d(x, self.p, self.training, self.inplace)
