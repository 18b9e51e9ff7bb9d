"""Hypothesis strategies for the inputs on which derivatives go wrong.

They seek out zeros, ties, both signs, sizes of 1, small and large magnitudes, and transposed or
strided memory. Those that give a tuple give a function's arguments, in PyTorch's order.
"""

import functools
import math
from typing import Any, TypeAlias

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import DrawFn, SearchStrategy

from glassgrad.arrays import Array, Shape
from glassgrad.tensors import Tensor
from glassgrad.tensors.convert import wrap

ShapeLike: TypeAlias = int | Shape | SearchStrategy[Shape] | None

# An element is drawn as one byte, which picks from a palette. That is many times quicker than
# drawing floats, and since a palette starts with its simplest numbers, examples shrink to those.
_ROUND = [0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 4, -4, 5, -5, 6, -6, 10]
_ORDINARY = np.r_[_ROUND[:8], np.random.default_rng(0).normal(0, 1.5, 248).round(3)]
_PALETTES = {
    "ordinary": _ORDINARY,
    "ties": np.resize([0.0, 1, -1], 256),
    "round": np.resize(_ROUND, 256),
    "wide": _ORDINARY * 10,
    "small": _ORDINARY * 1e-4,
    "large": _ORDINARY * 1e3,
    "mixed": _ORDINARY * np.r_[np.ones(8), 10.0 ** np.resize(np.arange(-6, 4), 248)],
}
_palettes = st.sampled_from([*_PALETTES, "ordinary", "ordinary", "ties"])
_layouts = st.sampled_from(["plain", "plain", "transposed", "transposed", "strided"])
_MOST_BYTES = 64


@functools.cache
def _bytes(count: int) -> SearchStrategy[bytes]:
    return st.binary(min_size=count, max_size=count)


def _within(values: Array, low: float, high: float) -> Array:
    """Fold what lies outside the bounds back in. Clipping would pile it all on the bounds."""
    if not math.isfinite(span := high - low):
        folded = low + abs(values) if math.isfinite(low) else high - abs(values)
    else:
        folded = low + abs((abs(values) + span) % (2 * span or 1) - span)
    return np.where((low <= values) & (values <= high), values, np.clip(folded, low, high))


def _laid_out(values: Array, layout: str) -> Array:
    if layout == "transposed":
        return np.array(values, order="F")
    if layout == "strided" and values.ndim:
        return np.repeat(values, 2, -1)[..., ::2]
    return values


def _draw_array(
    draw: DrawFn, shape: Shape, palette: str, low: float | None, high: float | None
) -> Array:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not low <= high:
        raise ValueError(f"min_value={low} is not below max_value={high}.")
    size = math.prod(shape)
    codes: Array = np.frombuffer(draw(_bytes(size if size <= _MOST_BYTES else 4)), np.uint8)
    if size <= _MOST_BYTES:
        values = _PALETTES[palette][codes]
    else:
        rng = np.random.default_rng(codes)
        values = rng.choice(_PALETTES[palette], size)
        if palette not in ("ties", "round"):
            # So many elements from one palette would always tie.
            values = values * rng.uniform(0.9, 1.1, size)
    if palette == "large" and math.isfinite(high - low):
        values = low + (high - low) * np.minimum(abs(values) / 3e3, 1)
    return _laid_out(_within(values, low, high).reshape(shape), draw(_layouts))


def _leaf(array: Array) -> Tensor:
    return wrap(array).requires_grad_()


@functools.cache
def shapes(
    min_dims: int = 0, max_dims: int | None = None, min_side: int = 1, max_side: int = 4
) -> SearchStrategy[Shape]:
    """Small shapes, of up to three dimensions unless more are asked for."""
    most = max(3, min_dims) if max_dims is None else max_dims
    if not 0 <= min_dims <= most:
        raise ValueError(f"No shape has from {min_dims} to {most} dimensions.")
    sides = st.integers(min_side, max_side)
    return st.one_of([st.tuples(*[sides] * ndim) for ndim in range(min_dims, most + 1)])


@st.composite
def arrays(
    draw: DrawFn,
    shape: ShapeLike = None,
    *,
    min_dims: int = 0,
    max_dims: int | None = None,
    min_value: float | None = None,
    max_value: float | None = None,
) -> Array:
    """Finite float64 arrays. `shape` is a shape, a strategy for one, or None for any small one."""
    shape = shapes(min_dims, max_dims) if shape is None else shape
    sides = draw(shape) if isinstance(shape, SearchStrategy) else shape
    return _draw_array(draw, np.broadcast_shapes(sides), draw(_palettes), min_value, max_value)


def tensors(
    shape: ShapeLike = None,
    *,
    min_dims: int = 0,
    max_dims: int | None = None,
    min_value: float | None = None,
    max_value: float | None = None,
) -> SearchStrategy[Tensor]:
    """`arrays`, as tensors that require a gradient."""
    return arrays(
        shape, min_dims=min_dims, max_dims=max_dims, min_value=min_value, max_value=max_value
    ).map(_leaf)


def _unwrapped(value: Any) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(_unwrapped, value))
    return np.asarray(value._data) if isinstance(value, Tensor) else value


def plain(strategy: SearchStrategy[Any]) -> SearchStrategy[Any]:
    """The same examples, with arrays in place of tensors."""
    return strategy.map(_unwrapped)


@st.composite
def broadcastable(
    draw: DrawFn,
    count: int = 2,
    *,
    min_dims: int = 0,
    max_dims: int | None = None,
    min_value: float | None = None,
    max_value: float | None = None,
) -> tuple[Tensor, ...]:
    """`count` tensors whose shapes broadcast together."""
    whole, shared = draw(shapes(min_dims, max_dims)), draw(_palettes)
    group = []
    for _ in range(count):
        shape = whole
        if count > 1 and draw(st.booleans()):
            kept = whole[draw(st.integers(0, len(whole) - min_dims)) :]
            shape = tuple(1 if draw(st.booleans()) else side for side in kept)
        # One palette for the whole group makes its members tie with each other.
        palette = draw(_palettes) if draw(st.integers(0, 3)) == 3 else shared
        group.append(_leaf(_draw_array(draw, shape, palette, min_value, max_value)))
    return tuple(group)


def _with_dimensions(draw: DrawFn, of: SearchStrategy[Any] | None) -> Any:
    return draw(tensors(min_dims=1) if of is None else of.filter(lambda x: x.ndim))


@st.composite
def axes(
    draw: DrawFn, of: SearchStrategy[Any] | None = None, *, several: bool = False
) -> tuple[Any, Any]:
    """`(x, axis)`: an example from `of` and an axis of it, or with `several` a tuple of axes."""
    x = _with_dimensions(draw, of)
    axis = st.integers(-x.ndim, x.ndim - 1)
    if not several:
        return x, draw(axis)
    return x, tuple(draw(st.lists(axis, min_size=1, unique_by=lambda at: at % x.ndim)))


@st.composite
def indices(draw: DrawFn, of: SearchStrategy[Any] | None = None) -> tuple[Any, Array]:
    """`(x, index)`: an example from `of`, and a vector of its rows with repeats and negatives."""
    x = _with_dimensions(draw, of)
    rows = st.lists(st.integers(-len(x), len(x) - 1), min_size=1, max_size=6)
    return x, np.array(draw(rows), np.int64)


def _pair(draw: DrawFn, least: int, most: int) -> tuple[int, int]:
    return draw(st.integers(least, most)), draw(st.integers(least, most))


def _draw_images(
    draw: DrawFn, channels: int, size: Shape, padding: Shape, dilation: Shape = (1, 1)
) -> Tensor:
    """A batch in which a window fits at least once, and often with rows left over."""
    sides = [
        max(1, (side - 1) * gap + 1 - 2 * pad) + draw(st.integers(0, 3))
        for side, pad, gap in zip(size, padding, dilation, strict=True)
    ]
    return draw(tensors((draw(st.integers(1, 2)), channels, *sides)))


@st.composite
def convolutions(draw: DrawFn, *, max_dilation: int = 2, max_groups: int = 2) -> tuple[Any, ...]:
    """`(x, weight, bias, stride, padding, dilation, groups)`, as `conv2d` takes them."""
    size, stride, padding = _pair(draw, 1, 3), _pair(draw, 1, 3), _pair(draw, 0, 2)
    dilation, groups = _pair(draw, 1, max_dilation), draw(st.integers(1, max_groups))
    channels, filters = _pair(draw, 1, 2)
    x = _draw_images(draw, channels * groups, size, padding, dilation)
    weight = draw(tensors((filters * groups, channels, *size)))
    return x, weight, draw(tensors(filters * groups)), stride, padding, dilation, groups


@st.composite
def poolings(draw: DrawFn) -> tuple[Any, ...]:
    """`(x, kernel_size, stride, padding)`, as `max_pool2d` and `avg_pool2d` take them."""
    size, stride = _pair(draw, 1, 3), _pair(draw, 1, 3)
    padding = tuple(draw(st.integers(0, side // 2)) for side in size)
    return _draw_images(draw, draw(st.integers(1, 2)), size, padding), size, stride, padding
