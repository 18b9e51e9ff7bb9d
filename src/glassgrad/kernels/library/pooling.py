"""Pooling of channels-last images, a vector of channels at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Array, Shape, Windows
from glassgrad.kernels.codegen.compiler import Fixed, Floats, Table, kernel, traced
from glassgrad.kernels.codegen.lanes import AHEAD, Cell, Lanes, either, select, span, vectors, when
from glassgrad.kernels.library import layout
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.plans import remembered
from glassgrad.kernels.runtime.threads import launch


class Pooling(NamedTuple):
    """Each task takes a band of one image's windows. Offsets and sizes count elements."""

    image: Floats  # read going forward, written going backward
    pooled: Floats  # the reverse
    x: Floats  # for the derivatives of a maximum: its input
    extra: Floats  # the maxima, or each window's divisor
    rows: Table  # for each row of windows, where the part inside the image starts and ends
    columns: Table
    square: int
    row_gap: int
    column_gap: int
    height: int
    width: int
    channels: int
    image_size: int
    band: int
    overlapping: int
    gaps: int  # whether some pixel is in no window
    kind: Fixed  # "max", "mean" or "winner" (the value at x's maximum), and whether to go backward


def _taps(p: Any, ends: list[Any], square: bool) -> Iterator[Any]:
    top, bottom, left, right = ends
    if square:
        yield from (top + left + y * p.row_gap + x * p.column_gap for y in (0, 1) for x in (0, 1))
        return
    for y in span(top, bottom, p.row_gap):
        for x in span(left, right, p.column_gap):
            yield y + x


def _pool(p: Any, image: Any, at: Any, count: Any, divisor: Any, taps: Iterator[Any]) -> None:
    largest = p.kind[0] == "max"
    result = Cell(Lanes.full(-np.inf if largest else 0, p.image.dtype))
    for tap in taps:
        value = (p.image + image + tap).load(count)
        (p.image + image + tap + AHEAD // 2).prefetch()
        result.now = np.maximum(result.now, value) if largest else result.now + value
    (p.pooled + at).store(result.now if largest else result.now / divisor.splat(), count)


def _wins(p: Any, place: Any, peak: Any, count: Any) -> Any:
    value = (p.x + place).load(count)
    (p.x + place + AHEAD // 2).prefetch()
    return (value == peak) | (value != value)


def _pick(p: Any, image: Any, at: Any, count: Any, _: Any, taps: Iterator[Any]) -> None:
    peak = (p.extra + at).load(count)
    result, undecided = Cell(peak.like(0)), Cell(peak.like(1))
    for tap in taps:
        wins = _wins(p, image + tap, peak, count) & (undecided.now > 0)
        result.now = select(wins, (p.image + image + tap).load(count), result.now)
        undecided.now = select(wins, 0, undecided.now)
    (p.pooled + at).store(result.now, count)


def _unpool(
    p: Any, image: Any, at: Any, count: Any, divisor: Any, taps: Iterator[Any], adding: bool
) -> None:
    largest = p.kind[0] == "max"
    g = (p.pooled + at).load(count)
    unclaimed = Cell(g if largest else g / divisor.splat())
    peak = (p.extra + at).load(count) if largest else None
    for tap in taps:
        share = unclaimed.now
        if largest:
            wins = _wins(p, image + tap, peak, count)
            share, unclaimed.now = select(wins, share, 0), select(wins, 0, share)
        place = p.image + image + tap
        (place + AHEAD // 2).prefetch()
        place.store(share + place.load(count) if adding else share, count)


@traced
def _pool_band(p: Any, image: Any, first: Any, last: Any) -> None:
    backward, lanes = p.kind[1], p.image.lanes
    start = image * p.image_size
    if backward:
        with when(p.gaps + p.overlapping > 0):
            for at, count in vectors(start, start + p.image_size, lanes):
                (p.image + at).store(Lanes.full(0, p.image.dtype), count)
    # Whole 2x2 windows side by side are so usual that they get a loop without inner loops.
    for square in either(p.square > 0):
        for row in span(first, last):
            for column in span(0, p.width):
                window = row * p.width + column
                ends = [
                    t[2 * i + end]
                    for t, i in ((p.rows, row), (p.columns, column))
                    for end in (0, 1)
                ]
                for channel in span(0, p.channels, lanes):
                    at = (image * p.height * p.width + window) * p.channels + channel
                    args = p, start + channel, at, p.channels - channel, p.extra + window
                    if not backward:
                        (_pick if p.kind[0] == "winner" else _pool)(*args, _taps(p, ends, square))
                        continue
                    for adding in [False] if square else either(p.overlapping > 0):
                        _unpool(*args, _taps(p, ends, square), adding)


@kernel(Pooling)
def _pooling(task: int, thread: int, args: Any) -> None:
    p = args[0]
    bands = (p.height + p.band - 1) // p.band
    first = task % bands * p.band
    _pool_band(p, task // bands, first, min(first + p.band, p.height))


@remembered
def _plan(shape: Shape, windows: Windows, backward: bool) -> tuple[Any, ...]:
    batch, channels, *image = shape
    units = image[1] * channels, channels
    tables, uses, whole = [], [], True
    for side, unit, size, stride, gap, pad, count in zip(image, units, *windows, strict=True):
        taps = np.arange(count)[:, None] * stride - pad + np.arange(size) * gap
        inside = (taps >= 0) & (taps < side)
        first = np.where(inside, taps, side).min(1)
        tables.append(np.stack([first, first + inside.sum(1) * gap], 1).astype(np.int64) * unit)
        uses.append(np.bincount(taps[inside], minlength=side))
        whole &= bool(inside.all())
    overlapping = any(each.max() > 1 for each in uses)
    gaps = any(each.min() == 0 for each in uses)
    square = whole and windows.size == (2, 2) and not overlapping
    height, width = windows.grid
    per_row = width * channels * windows.size[0] * windows.size[1]
    band = height if backward and (overlapping or gaps) else -(-layout.TASK_SIZE // per_row)
    steps = windows.dilation[0] * units[0], windows.dilation[1] * units[1]
    sizes = height, width, channels, image[0] * units[0]
    return batch * -(-height // band), *tables, square, *steps, *sizes, band, overlapping, gaps, 0


def _forward(kind: str, image: Array, windows: Windows, x: Any, extra: Array) -> Array | None:
    if not layout.usable(image, extra):
        return None
    out = memory.empty((len(image), *windows.grid, image.shape[1]), image.dtype)
    tasks, *plan = _plan(image.shape, windows, False)
    launch(_pooling(image.dtype, (kind, False)), tasks, layout.pixels(image), out, x, extra, *plan)
    return out.transpose(0, 3, 1, 2)


def _backward(kind: str, y: Array, windows: Windows, to: Shape, x: Any, extra: Array) -> Array:
    out = memory.empty((to[0], *to[2:], to[1]), y.dtype)
    tasks, *plan = _plan(to, windows, True)
    launch(_pooling(y.dtype, (kind, True)), tasks, out, layout.pixels(y), x, extra, *plan)
    return out.transpose(0, 3, 1, 2)


def max_pool(x: Array, windows: Windows) -> Array | None:
    return _forward("max", x, windows, 0, x)


def avg_pool(x: Array, windows: Windows, divisors: Array) -> Array | None:
    return _forward("mean", x, windows, 0, layout.contiguous(divisors))


def at_winners(values: Array, x: Array, peaks: Array, windows: Windows) -> Array | None:
    if not layout.usable(values, x, peaks):
        return None
    return _forward("winner", values, windows, layout.pixels(x), layout.pixels(peaks))


def to_winners(y: Array, x: Array, peaks: Array, windows: Windows) -> Array | None:
    if not layout.usable(y, x, peaks):
        return None
    return _backward("max", y, windows, x.shape, layout.pixels(x), layout.pixels(peaks))


def avg_unpool(y: Array, windows: Windows, divisors: Array, to: Shape) -> Array | None:
    if not layout.usable(y, divisors):
        return None
    return _backward("mean", y, windows, to, 0, layout.contiguous(divisors))
