"""Initial weights. Each function fills a tensor, records nothing and returns the tensor."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from glassgrad.engine import no_grad
from glassgrad.imports import attributes_of
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.random import Generator, rng

_GAINS = {"linear": 1, "sigmoid": 1, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}
_GAINS |= dict.fromkeys(["conv1d", "conv2d", "conv_transpose2d"], 1)


def _fill(tensor: Tensor, values: Any) -> Tensor:
    with no_grad():
        return tensor.fill_(values)


def constant_(tensor: Tensor, val: float) -> Tensor:
    """One value throughout."""
    return _fill(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    """Zeros."""
    return _fill(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Ones."""
    return _fill(tensor, 1)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform between a and b."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Normally distributed."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """The part of a normal distribution between the values a and b."""
    normal = NormalDist(mean, std)
    low, high = normal.cdf(a), normal.cdf(b)
    if not high - low > 1e-9:
        raise ValueError(f"A mean of {mean} and a std of {std} put nothing between {a} and {b}.")
    values = rng(generator).normal(mean, std, tensor.shape)
    outside = (values < a) | (values > b)
    values[outside] = [normal.inv_cdf(p) for p in rng(generator).uniform(low, high, outside.sum())]
    return _fill(tensor, values)


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for how an activation shrinks its input. `param` is a slope.

    >>> calculate_gain("leaky_relu", 1.0)
    1.0
    """
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"There is a gain for {[*_GAINS, 'leaky_relu']}, not {nonlinearity!r}.")
    return _GAINS[nonlinearity]


def _fans(tensor: Tensor) -> dict[str, int]:
    """How many inputs reach an output of a weight (out, in, ...), and outputs an input."""
    if tensor.ndim < 2:
        raise ValueError(
            f"This initialisation is for weights of two or more dimensions, not shape "
            f"{tensor.shape}. For a bias use zeros_."
        )
    outputs, inputs, *window = tensor.shape
    return {"fan_in": inputs * math.prod(window) or 1, "fan_out": outputs * math.prod(window) or 1}


def _xavier_std(tensor: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(tensor).values()))


def _kaiming_std(tensor: Tensor, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f'mode must be "fan_in" or "fan_out", not {mode!r}.')
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(tensor)[mode])


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    return uniform_(tensor, -math.sqrt(3) * std, math.sqrt(3) * std, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with a standard deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with a standard deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return normal_(tensor, 0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with a standard deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with a standard deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return normal_(tensor, 0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """As a matrix (out, everything else): orthogonal rows or columns, whichever are fewer."""
    rows, columns = len(tensor), _fans(tensor)["fan_in"]
    q, r = np.linalg.qr(rng(generator).standard_normal((max(rows, columns), min(rows, columns))))
    # QR favours some signs. Undoing that makes every orthogonal matrix equally likely.
    q *= np.sign(np.diag(r))
    return _fill(tensor, gain * (q if rows >= columns else q.T).reshape(tensor.shape))


__getattr__ = attributes_of(__name__)
