"""Probability distributions, to draw from and to take log-probabilities of."""

import math
from collections.abc import Sequence

import numpy as np

from glassgrad.imports import attributes_of
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.promotion import promote
from glassgrad.tensors.core.tensor import Operand, as_floats, as_tensor
from glassgrad.tensors.functions.sampling import multinomial, randn

__all__ = ["Categorical", "Normal"]

_LOG_ROOT_TAU = math.log(math.tau) / 2


class Categorical:
    """A choice among the classes in the last dimension of `probs` or of `logits`.

    >>> coin = Categorical(probs=[1.0, 3.0])
    >>> coin.log_prob(1).exp()
    tensor(0.75)
    """

    @np.errstate(invalid="ignore")
    def __init__(self, probs: Operand | None = None, logits: Operand | None = None) -> None:
        if (probs is None) == (logits is None):
            raise ValueError("Categorical takes either probs or logits.")
        given = as_floats(logits if probs is None else probs)
        if not given.ndim:
            raise ValueError("Categorical needs a number for each class, not a single number.")
        if probs is None:
            self.logits, self.probs = given.log_softmax(-1), given.softmax(-1)
        else:
            total = given.sum(-1, True)
            # The logarithm of a softmax is exact, even where the probability has rounded to 0.
            self.logits, self.probs = given.log() - total.log(), given / total
        if self.logits.isnan().any():
            raise ValueError(
                "Categorical was given a NaN, a negative probability, or a row with no possible "
                "class. Pass a network's raw outputs as logits=."
            )
        self.batch_shape = given.shape[:-1]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Classes, of shape (*sample_shape, *batch_shape)."""
        rows = self.probs.detach().reshape(-1, self.probs.shape[-1])
        draws = multinomial(rows, math.prod(sample_shape), replacement=True)
        return draws.t().reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Operand) -> Tensor:
        """The log-probability of each class in `value`, which broadcasts with `batch_shape`."""
        given, classes = as_tensor(value), self.logits.shape[-1]
        if ((given < 0) | (given >= classes) | (given != given.long())).any():
            raise ValueError(f"log_prob needs whole numbers from 0 to {classes - 1}.")
        chosen = given.long() + given.new_zeros(self.batch_shape, dtype=int)
        return self.logits.expand(*chosen.shape, classes).gather(-1, chosen[..., None])[..., 0]

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.masked_fill(self.probs == 0, 0)).sum(-1)


class Normal:
    """A normal distribution for each element, of mean `loc` and standard deviation `scale`."""

    def __init__(self, loc: Operand, scale: Operand) -> None:
        loc, scale = map(as_floats, promote(as_tensor(loc), as_tensor(scale), floats=True))
        self.batch_shape = (loc.detach() + scale.detach()).shape
        self.loc = self.mean = loc.expand(self.batch_shape)
        self.scale = self.stddev = scale.expand(self.batch_shape)
        if not (scale > 0).all() or loc.isnan().any():
            raise ValueError("Normal needs a scale above 0, and no NaN. Try exp() or softplus().")

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of shape (*sample_shape, *batch_shape), with a gradient for `loc` and `scale`."""
        return self.loc + self.scale * randn((*sample_shape, *self.batch_shape)).to(self.loc.dtype)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """`rsample` without a gradient."""
        return self.rsample(sample_shape).detach()

    def log_prob(self, value: Operand) -> Tensor:
        """The logarithm of the density."""
        distance = (as_floats(value) - self.loc) / self.scale
        return -0.5 * distance.square() - self.scale.log() - _LOG_ROOT_TAU

    def entropy(self) -> Tensor:
        return 0.5 + _LOG_ROOT_TAU + self.scale.log()


__getattr__ = attributes_of(__name__)
