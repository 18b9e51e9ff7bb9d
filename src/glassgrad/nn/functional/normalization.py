"""Batch norm, layer norm, group norm and vectors of length 1."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import all_finite, count
from glassgrad.engine import Op, unwrap
from glassgrad.geometry import Axes, Shape
from glassgrad.nn.functional.checks import check_channels, like_weight, running_layer
from glassgrad.ops import normalization as ops
from glassgrad.ops.moments import Moments, moments
from glassgrad.ops.norms import direction
from glassgrad.ops.variants import Untracked
from glassgrad.tensors import Tensor
from glassgrad.tensors.core import views
from glassgrad.tensors.core.tensor import Operand, as_floats
from glassgrad.tensors.core.views import is_tracked
from glassgrad.tensors.functions.arguments import to_axes, to_shape
from glassgrad.tensors.functions.elementwise import where
from glassgrad.tensors.functions.precision import halves_in_float32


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
    if training and count(shape, (0, *range(2, len(shape)))) < 2:
        raise ValueError(
            f"{running_layer('batch_norm')} needs more than one value a channel to train, but got "
            f"shape {x.shape}. Use a larger batch, drop the last short one, or call eval()."
        )
    scale = np.ones(shape[1], x.dtype) if weight is None else weight
    shift = np.zeros(shape[1], x.dtype) if bias is None else like_weight(bias, x)
    if training:
        return _by_batch(x, scale, shift, (running_mean, running_var), momentum, float(eps))
    if running_mean is None or running_var is None:
        raise ValueError("Outside training, batch_norm needs running_mean and running_var.")
    return _by_running(
        x, eps, scale, shift, like_weight(running_mean, x), like_weight(running_var, x)
    )


def _as_affine(to: Shape, eps: float, scale: Any, shift: Any, center: Any, variance: Any) -> Any:
    return center.reshape(to), (scale / np.sqrt(variance + eps)).reshape(to), shift.reshape(to)


_as_fixed_affine = Untracked(_as_affine)


@halves_in_float32
def _by_running(x: Tensor, eps: float, *parts: Any) -> Tensor:
    to = (-1,) + (1,) * (x.ndim - 2)
    if any(map(is_tracked, parts)):
        return ops.affine(x, *_as_affine(to, eps, *parts))
    return ops.affine(x, *map(unwrap, _as_fixed_affine(to, eps, *parts)))


@Untracked
def _running_average(old: Any, now: Any, momentum: float, share: float) -> Any:
    new = np.multiply(old, 1 - momentum, dtype=now.dtype) + now.ravel() * share
    return new.astype(old.dtype, copy=False)


@halves_in_float32
def _by_batch(
    x: Tensor, scale: Any, shift: Any, running: tuple[Any, Any], momentum: float, eps: float
) -> Tensor:
    axes = (0, *range(2, x._data.ndim))
    n, found = count(x._data.shape, axes), moments(x, axes, eps)
    # A NaN would stay in the running statistics for good.
    if found.offset is None or all_finite(found.center._data):
        shares = momentum, momentum * n / (n - 1)
        for old, now, share in zip(running, found.of_data(), shares, strict=True):
            if old is not None:
                views.set_values(old, _running_average(old, now, momentum, share))
    return _standardized(ops.standardize, found, scale, shift, axes)


def _standardized(op: Op, found: Moments, scale: Any, shift: Any, axes: Axes) -> Tensor:
    statistics = found.center._data, found.inverse._data, found.eps
    return op(found.scaled, scale, shift, *statistics, axes)  # type: ignore[no-any-return]


@halves_in_float32
def _by_sample(x: Tensor, scale: Any, shift: Any, eps: float, axes: Axes) -> Tensor:
    return _standardized(ops.layer_norm, moments(x, axes, eps), scale, shift, axes)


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
    return _by_sample(x, scale, shift, float(eps), axes)


@halves_in_float32
def group_norm(
    x: Operand,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each sample of (N, C, ...) in groups of channels; scale and shift each."""
    x = as_floats(x) if weight is None else like_weight(x, weight)
    if x.ndim < 2 or num_groups < 1 or x.shape[1] % num_groups:
        raise ValueError(
            f"{running_layer('group_norm')} expects (batch, channels, ...) with channels that make "
            f"{num_groups} equal groups, but got shape {x.shape}."
        )
    for part in weight, bias:
        if part is not None:
            check_channels(x, part.numel(), "group_norm")
    size, channels, *sides = x.shape
    groups = x.reshape(size, num_groups, channels // num_groups * math.prod(sides))
    out = layer_norm(groups, groups.shape[-1], eps=eps).reshape(x.shape)
    if weight is None and bias is None:
        return out
    to = channels, *[1] * len(sides)
    scale = 1.0 if weight is None else weight.reshape(to)
    return ops.affine(out, 0.0, scale, 0.0 if bias is None else like_weight(bias, x).reshape(to))


@halves_in_float32
def normalize(x: Operand, p: float = 2.0, dim: int = 1, eps: float = 1e-12) -> Tensor:
    """Divide the vectors along `dim` by their p-norm, or by `eps` if that is larger."""
    x = as_floats(x)
    length = x.norm(p, dim, True)
    if not all_finite(length._data):  # The direction is in range even where the length is not.
        x = where(length.isinf(), direction(x, p, to_axes(dim, x.ndim)), x)
        length = x.norm(p, dim, True)
    return x / length.clamp(eps)
