"""Random tensors. Each function takes a `generator`, and the options of `creation`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from glassgrad.arrays import Shape
from glassgrad.engine.graph import plain
from glassgrad.tensors.arguments import Size, to_shape
from glassgrad.tensors.convert import Operand, as_floats, float32, int64, is_tracked, promote, wrap
from glassgrad.tensors.creation import Options, like, make
from glassgrad.tensors.random import Generator, rng

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor

__all__ = [
    "bernoulli", "multinomial", "normal", "rand", "rand_like", "randint", "randint_like", "randn",
    "randn_like", "randperm",
]  # fmt: skip


def _floats(draw: Any, shape: Shape, options: Options) -> Tensor:
    def values(dtype: Any) -> Any:
        if dtype not in (np.float32, np.float64):
            raise TypeError(f"Random floats are float32 or float64, not {dtype}. Pass a dtype.")
        return draw(shape, dtype)

    return make(values, float32, **options)


def rand(
    *sizes: Size,
    size: Size | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Random numbers, uniform in [0, 1)."""
    return _floats(rng(generator).random, to_shape(sizes, size), options)


def randn(
    *sizes: Size,
    size: Size | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Random numbers from the standard normal distribution."""
    draw = rng(generator).standard_normal
    return _floats(draw, to_shape(sizes, size), options)


def randint(
    *bounds: Any,
    low: int | None = None,
    high: int | None = None,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: random integers below `high`."""
    given = [*bounds, *[value for value in (low, high, size) if value is not None]]
    *limits, shape = given
    if len(limits) not in ((1, 2) if low is None else (2,)) or not isinstance(shape, Sequence):
        raise TypeError("Call randint(high, size) or randint(low, high, size), size a tuple.")
    least, beyond = to_shape([0, *limits][-2:])
    return make(lambda _: rng(generator).integers(least, beyond, shape), int64, **options)


def randint_like(x: Tensor, *bounds: int, dtype: Any = None, **options: Any) -> Tensor:
    """`randint` with the shape and dtype of x."""
    return randint(*bounds, size=x.shape, dtype=x.dtype if dtype is None else dtype, **options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers below n in random order."""
    return make(lambda _: rng(generator).permutation(int(n)), int64, **options)


rand_like, randn_like = like(rand), like(randn)


def normal(
    mean: Operand = 0.0,
    std: Operand = 1.0,
    size: Sequence[int] | None = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Normally distributed numbers, in the shape `size` or that of `mean` and `std`."""
    if is_tracked(mean) or is_tracked(std):
        raise TypeError(
            "No gradient passes through normal(). To have one, write mean + std * randn_like(std); "
            "otherwise detach() mean and std."
        )
    both = promote(mean, std, floats=True)
    center, spread = map(plain, both)
    dtype = np.result_type(center, spread)
    return make(lambda _: rng(generator).normal(center, spread, size), dtype, **options)


def bernoulli(p: Operand, *, generator: Generator | None = None) -> Tensor:
    """1 with the probability of each element, and otherwise 0. It has no gradient."""
    chances = as_floats(p)._data
    if not np.all((chances >= 0) & (chances <= 1)):
        raise ValueError("bernoulli needs probabilities from 0 to 1.")
    return wrap(np.asarray(rng(generator).random(chances.shape) < chances, chances.dtype))


def multinomial(
    weights: Operand,
    num_samples: int,
    replacement: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Draw positions in proportion to a vector of weights, or to each row of a matrix."""
    values = np.asarray(as_floats(weights)._data, np.float64)
    if values.ndim not in (1, 2) or num_samples < 1:
        raise ValueError(f"Cannot draw {num_samples} samples from weights of shape {values.shape}.")
    if not np.all(np.isfinite(values) & (values >= 0)):
        raise ValueError("multinomial needs finite weights from 0 up. Apply softmax to logits.")
    needed = 1 if replacement else num_samples
    if np.any(np.count_nonzero(values, -1) < needed):
        raise ValueError(f"Each row needs {needed} or more weights above 0 for these samples.")
    if not replacement:
        # Each position waits an exponential time at its own rate, and the earliest are drawn.
        with np.errstate(divide="ignore"):
            waits = np.log(rng(generator).standard_exponential(values.shape)) - np.log(values)
        return wrap(np.argsort(waits)[..., :num_samples])
    ends = np.cumsum(np.atleast_2d(values), 1)
    draws = rng(generator).random((len(ends), num_samples))
    places = [(row / row[-1]).searchsorted(u, "right") for row, u in zip(ends, draws, strict=True)]
    return wrap(np.array(places, int64).reshape(*values.shape[:-1], num_samples))
