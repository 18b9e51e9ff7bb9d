"""Batch norm, layer norm and vectors of length 1."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import count
from glassgrad.engine import state
from glassgrad.engine.graph import plain
from glassgrad.nn.functional.checks import check_channels, like_weight, running_layer
from glassgrad.ops import normalization as ops
from glassgrad.tensors import Tensor, aliasing
from glassgrad.tensors.arguments import to_shape
from glassgrad.tensors.convert import Operand, as_floats, is_tracked


def batch_norm(
    x: Operand,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of (N, C, ...), then scale and shift it.

    In training the batch's own mean and variance are used, and the running ones move towards them.
    """
    given = [part for part in (weight, bias, running_mean, running_var) if part is not None]
    x = like_weight(x, given[0]) if given else as_floats(x)
    shape = x._data.shape
    if len(shape) < 2:
        raise ValueError(f"{running_layer('batch_norm')} expects a batch but got shape {shape}.")
    for part in given:
        if part._data.shape != shape[1:2]:
            if part.ndim != 1:
                raise ValueError(f"batch_norm needs one number a channel, not shape {part.shape}.")
            check_channels(x, len(part), "batch_norm")
    scale = np.ones(x.shape[1], x.dtype) if weight is None else weight
    shift = np.zeros(x.shape[1], x.dtype) if bias is None else like_weight(bias, x)

    if not training:
        if running_mean is None or running_var is None:
            raise ValueError("Outside training, batch_norm needs running_mean and running_var.")
        parts: list[Any] = [scale, shift, like_weight(running_mean, x), like_weight(running_var, x)]
        if not (state.recording and any(map(is_tracked, parts))):
            parts = [*map(plain, parts)]
        scale, shift, center, variance = parts
        scale, to = scale / np.sqrt(variance + eps), (-1,) + (1,) * (len(shape) - 2)
        return ops.affine(x, center.reshape(to), scale.reshape(to), shift.reshape(to))

    axes = (0, *range(2, len(shape)))
    n = count(shape, axes)
    if n < 2:
        raise ValueError(
            f"{running_layer('batch_norm')} needs more than one value a channel to train, but got "
            f"shape {x.shape}. Use a larger batch, drop the last short one, or call eval()."
        )
    center, variance = ops.moments(x._data, axes)
    for running, now, share in (
        (running_mean, center, momentum),
        (running_var, variance, momentum * n / (n - 1)),
    ):
        if running is not None:
            new = running._data * (1 - momentum) + now.ravel() * share
            aliasing.publish(running, new.astype(running._data.dtype, copy=False))
    inverse = ops.inverse_deviation(variance, float(eps))
    return ops.standardize(x, scale, shift, center, inverse, float(eps), axes)


def layer_norm(
    x: Operand,
    normalized_shape: int | Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last dimensions, which have `normalized_shape`; scale and shift."""
    x = as_floats(x) if weight is None else like_weight(x, weight)
    shape, last = x._data.shape, to_shape((normalized_shape,))
    shapes = [part._data.shape for part in (weight, bias) if part is not None]
    if shape[-len(last) :] != last or shapes.count(last) < len(shapes):
        raise ValueError(
            f"{running_layer('layer_norm')} expects an input that ends in {last}, and a weight "
            f"and bias of that shape, but got {shape} and {shapes}."
        )
    axes = tuple(range(len(shape) - len(last), len(shape)))
    scale, shift = 1.0 if weight is None else weight, 0.0 if bias is None else like_weight(bias, x)
    center, variance = ops.moments(x._data, axes)
    inverse = ops.inverse_deviation(variance, float(eps))
    return ops.layer_norm(x, scale, shift, center, inverse, float(eps), axes)


def normalize(x: Operand, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Divide the vectors along `dim` by their p-norm, or by `eps` if that is larger."""
    x = as_floats(x)
    return x / x.norm(p, dim, True).clamp(eps)
