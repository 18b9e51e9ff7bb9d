"""Hypothesis strategies for the inputs on which derivatives go wrong.

They seek out zeros, ties, both signs, sizes of 1, small and large magnitudes, and transposed or
strided memory. Those that give a tuple give a function's arguments, in PyTorch's order.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st
from hypothesis.strategies import DrawFn, SearchStrategy

from glassgrad.geometry import Array, Shape
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap
from glassgrad.testing.arguments import array_of, mapped

type ShapeLike = int | Shape | SearchStrategy[Shape] | None

# An element is drawn as one byte, which picks from a palette. That is many times quicker than
# drawing floats, and since a palette starts with its simplest numbers, examples shrink to those.
_ROUND = [0, 1, -1, 2, -2, 0.5, -0.5, 3, -3, 4, -4, 5, -5, 6, -6, 10]
_ORDINARY = np.r_[_ROUND[:8], np.random.default_rng(0).normal(0, 1.5, 248).round(3)]
_PALETTES = {
    "ordinary": _ORDINARY,
    "ties": np.resize([0.0, 1, -1], 256),
    "round": np.resize(_ROUND, 256),
    "wide": (_ORDINARY * 10).round(2),
    "small": (_ORDINARY * 1e-4).round(7),
    "large": (_ORDINARY * 1e3).round(),
    "mixed": (_ORDINARY * np.r_[np.ones(8), 10.0 ** np.resize(np.arange(-6, 4), 248)]).round(9),
}
_PALETTE_NAMES = ["ordinary", "ordinary", *_PALETTES, "ties"]
_LAYOUTS = ["plain", "plain", "transposed", "transposed", "strided"]
# Every draw is one block of bytes of this size. Hypothesis spends most examples on swapping
# draws within earlier ones, which would otherwise give near copies, or arrays of zeros.
_BYTES = 50
_codes = st.binary(min_size=_BYTES, max_size=_BYTES)


def _pick[T](options: Sequence[T], code: int) -> T:
    return options[code * len(options) // 256]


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
    draw: DrawFn, shape: Shape, palette: str | None, low: float | None, high: float | None
) -> Array:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if not low <= high:
        raise ValueError(f"min_value={low} is not below max_value={high}.")
    size = math.prod(shape)
    own, layout, *codes = draw(_codes)
    palette = palette or _pick(_PALETTE_NAMES, own)
    if size <= len(codes):
        # Shrinking moves zeros to the front. Read backward, what matters survives a smaller shape.
        values = _PALETTES[palette][codes[::-1][:size]]
    else:
        rng = np.random.default_rng(codes)
        values = rng.choice(_PALETTES[palette], size)
        if palette not in ("ties", "round"):
            # So many elements from one palette would always tie.
            values = values * rng.uniform(0.9, 1.1, size)
    if palette == "large" and math.isfinite(high - low):
        values = low + (high - low) * np.minimum(abs(values) / 3e3, 1)
    return _laid_out(_within(values, low, high).reshape(shape), _pick(_LAYOUTS, layout))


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
    if not 0 <= min_side <= max_side:
        raise ValueError(f"No shape has sides from {min_side} to {max_side}.")

    def shape(codes: bytes) -> Shape:
        ndim = _pick(range(min_dims, most + 1), codes[0])
        return tuple(_pick(range(min_side, max_side + 1), code) for code in codes[1 : 1 + ndim])

    return _codes.map(shape)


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
    return _draw_array(draw, np.broadcast_shapes(sides), None, min_value, max_value)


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
    return array_of(value) if isinstance(value, Tensor) else value


def plain(strategy: SearchStrategy[Any]) -> SearchStrategy[Any]:
    """The same examples, with arrays in place of tensors."""
    return strategy.map(functools.partial(mapped, _unwrapped))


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
    whole, codes = draw(shapes(min_dims, max_dims)), itertools.cycle(draw(_codes))
    shared = _pick(_PALETTE_NAMES, next(codes))
    group = []
    for _ in range(count):
        reduced, dropped, apart, *ones = itertools.islice(codes, 3 + len(whole))
        shape = whole
        if count > 1 and reduced >= 80:
            shape = tuple(1 if one >= 112 else side for one, side in zip(ones, whole, strict=True))
            spare = len(whole) - min_dims
            shape = shape[_pick([0] * spare + [*range(spare + 1)], dropped) :]
        # One palette for the whole group makes its members tie with each other.
        palette = None if apart >= 192 else shared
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


def _pair(codes: Iterator[int], least: int, most: int) -> Shape:
    return tuple(_pick(range(least, most + 1), next(codes)) for _ in range(2))


def _draw_images(
    draw: DrawFn,
    codes: Iterator[int],
    channels: int,
    size: Shape,
    padding: Shape,
    dilation: Shape = (1, 1),
) -> Tensor:
    """A batch in which a window fits at least once, and often with rows left over."""
    sides = [
        max(1, (side - 1) * gap + 1 - 2 * pad) + extra
        for side, pad, gap, extra in zip(size, padding, dilation, _pair(codes, 0, 3), strict=True)
    ]
    return draw(tensors((_pick((1, 2), next(codes)), channels, *sides)))


@st.composite
def convolutions(draw: DrawFn, *, max_dilation: int = 2, max_groups: int = 2) -> tuple[Any, ...]:
    """`(x, weight, bias, stride, padding, dilation, groups)`, as `conv2d` takes them."""
    codes = iter(draw(_codes))
    size, stride, padding = _pair(codes, 1, 3), _pair(codes, 1, 3), _pair(codes, 0, 2)
    dilation, groups = _pair(codes, 1, max_dilation), _pick(range(1, max_groups + 1), next(codes))
    channels, filters = _pair(codes, 1, 2)
    x = _draw_images(draw, codes, channels * groups, size, padding, dilation)
    weight = draw(tensors((filters * groups, channels, *size)))
    return x, weight, draw(tensors(filters * groups)), stride, padding, dilation, groups


@st.composite
def poolings(draw: DrawFn) -> tuple[Any, ...]:
    """`(x, kernel_size, stride, padding)`, as `max_pool2d` and `avg_pool2d` take them."""
    codes = iter(draw(_codes))
    size, stride = _pair(codes, 1, 3), _pair(codes, 1, 3)
    padding = tuple(_pick(range(side // 2 + 1), next(codes)) for side in size)
    return (
        _draw_images(draw, codes, _pick((1, 2), next(codes)), size, padding),
        size,
        stride,
        padding,
    )
