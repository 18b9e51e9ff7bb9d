"""Resizing feature maps."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from glassgrad.geometry import Terms
from glassgrad.nn.functional.checks import Ints, per_side, running_layer
from glassgrad.ops.blending import blend
from glassgrad.ops.indexing import index
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import Operand, as_floats, as_tensor
from glassgrad.tensors.functions.precision import halves_in_float32

_DIMENSIONS = {"nearest": (3, 4, 5), "linear": (3,), "bilinear": (4,)}


def _nearest(x: Tensor, axis: int, count: int, step: float) -> Tensor:
    # In float32, so that a place on the border of two pixels falls on PyTorch's side.
    places = (np.arange(count, dtype=np.float32) * np.float32(step)).astype(int)
    return index(x, (*[slice(None)] * axis, np.minimum(places, x.shape[axis] - 1)))


@functools.lru_cache(256)
def _linear(side: int, count: int, step: float, align_corners: bool) -> Terms:
    last = side - 1
    places = np.linspace(0, last, count) if align_corners else (np.arange(count) + 0.5) * step - 0.5
    places = places.clip(0, last)
    sources = np.concatenate([np.floor(places), np.ceil(places)]).astype(int)
    weights = np.concatenate([1 - places % 1, places % 1])
    return Terms(sources, np.arange(2 * count) % count, weights, side, count)


@halves_in_float32
def interpolate(
    x: Operand,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """Resize the last dimensions of (N, C, ...) to `size`, or by `scale_factor`.

    `mode` is "nearest", "linear" for sequences or "bilinear" for images.

    >>> interpolate([[[1.0, 2.0]]], scale_factor=2).tolist()
    [[[1.0, 1.0, 2.0, 2.0]]]
    """
    x = as_tensor(x) if mode == "nearest" else as_floats(x)
    if x.ndim not in _DIMENSIONS.get(mode, ()):
        raise ValueError(
            f"{running_layer('interpolate')} cannot resize shape {x.shape} in mode {mode!r}. "
            f"These are the modes, with the numbers of dimensions that they take: {_DIMENSIONS}."
        )
    if mode == "nearest" and align_corners is not None:
        raise ValueError('align_corners has no meaning in mode "nearest".')
    sides = per_side(x.shape[2:], "The input's size", 1, x.ndim - 2)
    if size is not None and scale_factor is None:
        counts = per_side(size, "size", 1, len(sides))
        steps = [side / count for side, count in zip(sides, counts, strict=True)]
    elif size is None and scale_factor is not None:
        factors = np.full(len(sides), scale_factor, float)
        counts = [math.floor(length) for length in (factors * sides).tolist()]
        counts, steps = per_side(counts, "The scaled size", 1, len(sides)), (1 / factors).tolist()
    else:
        raise ValueError(f"{running_layer('interpolate')} needs either size or scale_factor.")
    for axis, (count, step) in enumerate(zip(counts, steps, strict=True), 2):
        if count == x.shape[axis]:
            step = 1
        if mode == "nearest":
            x = _nearest(x, axis, count, step)
        else:
            x = blend(x, axis, _linear(x.shape[axis], count, step, bool(align_corners)))
    return x


def pixel_shuffle(x: Tensor, upscale_factor: int) -> Tensor:
    """From (..., C * r * r, H, W) to (..., C, H * r, W * r): r * r maps interleave as one."""
    x, r = as_tensor(x), upscale_factor
    if x.ndim < 3 or r < 1 or x.shape[-3] % r**2:
        raise ValueError(
            f"{running_layer('pixel_shuffle')} needs a multiple of {r} * {r} channels, "
            f"not shape {x.shape}."
        )
    *batch, channels, height, width = x.shape
    blocks = x.reshape(*batch, channels // r**2, r, r, height, width).movedim((-4, -3), (-3, -1))
    return blocks.clone().reshape(*batch, channels // r**2, height * r, width * r)
