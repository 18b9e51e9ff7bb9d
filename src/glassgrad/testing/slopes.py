"""The numerical reference: a function's slopes along a line, with an honest error for each.

No one step suits every function, so differences are taken on a ladder of steps, on each side
of the point apart, and every output chooses its own rung.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from glassgrad.geometry import Array

EPS = float(np.finfo(np.float64).eps)
# Irregular on purpose: with powers of two, rounding errors repeat and pass for a slope.
_RATIO = 4.3
_SAFETY = 4
_BLOCK = 4096  # outputs at a time
_SIDES = (-1, 1)


class Slopes:
    """For each output, the slope to the left (row 0) and to the right (row 1), and its error."""

    def __init__(self, value: Array, error: Array, rises: Array) -> None:
        self.moved: Any = rises.any((0, 1))
        self.size, self.error = abs(value).max(0), error.max(0)
        self.kinked = abs(value[0] - value[1]) > 2 * self.error + 1e-6 * self.size
        self.low, self.high = (value - error).min(0), (value + error).max(0)

    def within(self, relative: float, absolute: float) -> Array:
        """Which outputs have their slopes known this well."""
        known = self.error <= np.maximum(relative * self.size, absolute)
        return np.asarray(known & (self.size < 1e150))


class Line:
    """`function` on the line through `x` in direction `v`. It maps vectors to vectors."""

    def __init__(self, function: Callable[[Array], Array], x: Array, y: Array, v: Array) -> None:
        self.function, self.x, self.y, self.v = function, x, y, v
        self.reach = float(abs(x[v != 0]).max())

    def _rises(self, steps: Array) -> Array:
        """How much each output rises over each step, left to right: (side, step, output)."""
        rises = np.empty((2, len(steps), len(self.y)))
        for row, side in enumerate(_SIDES):
            for rung, step in enumerate(steps):
                rises[row, rung] = self.function(self.x + (side * step) * self.v)
        rises -= self.y
        rises[0] *= -1
        return rises

    def _extrapolate(
        self, steps: Array, rises: Array, y: Array, noise: Array | float
    ) -> tuple[Array, Array]:
        """The slope from each three rungs, free of its h and h² terms, and a bound on its error."""
        steps, r = steps[:, None], _RATIO
        chords = rises / steps
        values = r**3 * chords[:, :-2] - r * (r + 1) * chords[:, 1:-1] + chords[:, 2:]
        values /= (r - 1) * (r * r - 1)
        # Two estimates can agree by chance, so each is held against both of its neighbours.
        change = abs(values[:, 1:] - values[:, :-1])
        change[:, 1:] = np.maximum(change[:, 1:], change[:, :-1])
        rounding = noise + EPS * (abs(y) + abs(rises[:, :-3]) + self.reach * abs(chords[:, :-3]))
        return values[:, :-1], _SAFETY * (change + 2 * rounding / steps[:-3])

    def glance(self) -> Slopes:
        """From the fewest steps. Enough for a tame function, but never enough to accuse one."""
        steps = 2.3e-6 * math.sqrt(max(1, self.reach)) * _RATIO ** np.arange(4)
        rises = self._rises(steps)
        value, error = self._extrapolate(steps, rises, self.y, 0.0)
        return Slopes(value[:, 0], error[:, 0], rises)

    @cached_property
    def _ladder(self) -> tuple[Array, Array]:
        finest = finest_step(self.x)
        count = math.log(0.9 * max(1, self.reach) / finest, _RATIO)
        steps = finest * _RATIO ** np.arange(max(8, math.ceil(count)))
        return steps, self._rises(steps)

    @cached_property
    def roughness(self) -> Array:
        """On the finest steps any smooth function is straight. The rest is noise, or a jump."""
        _, rises = self._ladder
        bends: Array = abs(rises[:, :3] - rises[:, 1:4] / _RATIO).max(1)
        return bends

    def study(self, noise: Array | float = 0.0) -> Slopes:
        """From steps of every size, for outputs whose values are off by at least `noise`."""
        steps, rises = self._ladder
        floor = np.broadcast_to(noise, self.y.shape)
        value, error = np.empty((2, 2, len(self.y)))
        for start in range(0, len(self.y), _BLOCK):
            part = slice(start, start + _BLOCK)
            rough = np.maximum(self.roughness[:, None, part], floor[part])
            rungs = self._extrapolate(steps, rises[..., part], self.y[part], rough)
            value[:, part], error[:, part] = _best_rung(*rungs)
        # Level here but not further out on either side: a stair, which may be one of rounding.
        stairs = ((value == 0) & (rises[:, 0] == 0) & (abs(rises) > 100 * floor).any(1)).all(0)
        error[:, stairs & (floor > 0)] = np.inf
        return Slopes(value, error, rises)

    def noise(self) -> Array:
        """How far each output strays from a smooth curve: rounding inside the function.

        Such rounding can leave a function level on the finest steps, where `study` cannot see it.
        """
        where, bases = _noise_probe()
        rises = self._rises(1.1e-3 * (self.reach or 1) * where)
        coarse, fine = (abs(basis @ rises).max(1) for basis in bases)
        # Curvature yields to a higher degree, and noise does not.
        credible = (coarse < 30 * fine) & (fine < 0.03 * np.ptp(rises, axis=1))
        amounts = np.where(np.ptp(rises, axis=1) > 0, np.where(credible, 3 * fine, 0), np.nan)
        # Noise shows on every side that moves. What shows on only one of two is a kink nearby.
        return np.asarray(np.nan_to_num(np.fmin(*amounts)))


def finest_step(x: Array) -> float:
    """The smallest step that still moves the largest element by many representable numbers."""
    return 61 * EPS * max(float(abs(x[np.isfinite(x)]).max(initial=0)) or 1, 1e-30)


def _best_rung(values: Array, errors: Array) -> tuple[Array, Array]:
    """The most precise estimate that no finer step contradicts (Lepski's rule).

    A coarse step can look precise and be wrong, having jumped over a kink or an oscillation.
    """
    low = np.maximum.accumulate(values - errors, 1)
    high = np.minimum.accumulate(values + errors, 1)
    agreed = (low <= high) & (low - errors <= values) & (values <= high + errors)
    errors = np.where(np.logical_and.accumulate(agreed, 1), errors, np.inf)
    best = errors.argmin(1, keepdims=True)
    return np.take_along_axis(values, best, 1)[:, 0], np.take_along_axis(errors, best, 1)[:, 0]


@cache
def _noise_probe() -> tuple[Array, list[Any]]:
    """Uneven points in [1, 2], and matrices that leave what degrees 3 and 6 cannot fit there."""
    where = 1 + (np.arange(14) + 0.4 * np.sin(np.arange(14) ** 2)) / 14
    fits = [np.linalg.qr(np.vander(where - 1.5, degree + 1))[0] for degree in (3, 6)]
    return where, [np.eye(len(where)) - fit @ fit.T for fit in fits]
