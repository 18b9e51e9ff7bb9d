"""Pooling: the largest value or the sum of each window, and their adjoints."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from glassgrad.arrays import without_overflow
from glassgrad.engine import SETTING, Op
from glassgrad.geometry import Array, Shape, Windows
from glassgrad.kernels.dispatch import tuned
from glassgrad.ops.elementwise import keep
from glassgrad.unfolding import STEPS, channels_first, channels_last, fold, pad, unfold, work


def _taps(x: Array, windows: Windows, fill: float) -> Iterator[Array]:
    padded = pad(x, windows, fill)
    return (padded[place] for place in windows.taps())


@tuned("pooling.max_pool", work)
def _max_pool(x: Array, windows: Windows) -> Array:
    return channels_first(functools.reduce(np.maximum, _taps(x, windows, -np.inf)))


def _winners(x: Array, peaks: Array, windows: Windows) -> Iterator[Array]:
    """For each tap, the windows that it wins: the first largest value or NaN, never padding."""
    peaks = channels_last(peaks)
    undecided = np.ones(peaks.shape, bool)
    any_nan = np.isnan(np.max(peaks, initial=0))
    real = _taps(np.ones((1, 1, *x.shape[2:]), bool), windows, False)
    for tap, inside in zip(_taps(x, windows, np.nan), real, strict=True):
        wins = tap == peaks
        if any_nan:
            wins |= np.isnan(tap) & inside
        wins &= undecided
        undecided ^= wins
        yield wins


@tuned("pooling.to_winners", work)
def _to_winners(y: Array, x: Array, peaks: Array, windows: Windows) -> Array:
    values = np.ascontiguousarray(channels_last(y))
    taps = (keep(values, wins) for wins in _winners(x, peaks, windows))
    return fold(taps, windows, x.shape, y.dtype)


@tuned("pooling.at_winners", work)
def _at_winners(values: Array, x: Array, peaks: Array, windows: Windows) -> Array:
    taps = map(keep, _taps(values, windows, 0), _winners(x, peaks, windows))
    return channels_first(functools.reduce(np.add, taps))


max_pool = Op(
    "max_pool2d",
    _max_pool,
    x=lambda g, x, out, windows: to_winners(g, x, out, windows),
    windows=SETTING,
)
_FIXED = {"x": None, "peaks": None, "windows": SETTING}
to_winners: Op = Op(
    "max_unpool2d",
    _to_winners,
    y=lambda g, x, peaks, windows: at_winners(g, x, peaks, windows),
    **_FIXED,
)
at_winners: Op = Op(
    "max_pool2d_select",
    _at_winners,
    values=lambda g, x, peaks, windows: to_winners(g, x, peaks, windows),
    **_FIXED,
)


@tuned("pooling.avg_pool", work)
def _avg_pool(x: Array, windows: Windows, divisors: Array) -> Array:
    sums = unfold(x, windows).sum(axis=4).sum(axis=3)
    return channels_first(sums / divisors[..., None])


@tuned("pooling.avg_unpool", lambda y, windows, divisors, to: STEPS * math.prod(to))
def _avg_unpool(y: Array, windows: Windows, divisors: Array, to: Shape) -> Array:
    shares = channels_last(y) / divisors[..., None]
    return fold((shares for _ in windows.taps()), windows, to, y.dtype)


# `divisors` says, for each window of an image, what its sum is divided by.
avg_pool: Op = Op(
    "avg_pool2d",
    without_overflow(_avg_pool),
    x=lambda g, windows, divisors, shape: avg_unpool(g, windows, divisors, shape),
    windows=SETTING,
    divisors=SETTING,
)
avg_unpool: Op = Op(
    "avg_unpool2d",
    _avg_unpool,
    y=lambda g, windows, divisors: avg_pool(g, windows, divisors),
    windows=SETTING,
    divisors=SETTING,
    to=SETTING,
)
