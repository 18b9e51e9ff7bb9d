"""Holding a claimed gradient against the numerical reference, at one point.

A trial compares one number, `g @ J @ v`, as the claim and as the reference give it. Agreement
is cheap to establish. Disagreement is narrowed to as few elements as show it, and counts only
once rounding, noise and kinks have all failed to explain it.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from glassgrad.geometry import Array
from glassgrad.testing.slopes import EPS, Line, Slopes, finest_step
from glassgrad.testing.subjects import Subject

type Verdict = Literal["right", "kink", "undecided"]

RTOL = 1e-6  # room for constants that were typed to six or seven digits
_MOST_ELEMENTS = 256  # that a thorough examination tries one by one


@dataclass
class Fault:
    """Along `v`, with upstream gradient `g`, the slope is in [low, high] and not `actual`."""

    v: Array
    g: Array
    low: float
    high: float
    actual: float
    kinked: bool

    @property
    def expected(self) -> float:
        return (self.low + self.high) / 2


class Examination:
    """Trials of `subject` at its own point. The same subject always gets the same trials."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.x, self.y = subject, subject.x, subject.y
        self.rng = subject.random()
        self.weights = self._random(len(self.y))
        self.tally: Counter[Verdict] = Counter()

    def _random(self, size: int) -> Array:
        """Both signs, and nothing near 0."""
        values = self.rng.uniform(-0.5, 0.5, size)
        return values + np.copysign(0.5, values)

    @np.errstate(all="ignore")
    def run(self, thorough: bool = False) -> Fault | None:
        """The first fault. Verdicts on the directions that pass are counted in `tally`."""
        if not (self.x.size and self.y.size):
            return None
        for v, kinks in self._directions(thorough):
            verdict = self._along(v, kinks)
            if isinstance(verdict, Fault):
                return verdict
            self.tally[verdict] += 1
        return None

    @cached_property
    def _overall(self) -> Array:
        """The claim for an upstream gradient that reaches every finite output."""
        return self.subject.vjp_at(self.x, np.where(np.isfinite(self.y), self.weights, 0))

    def _directions(self, thorough: bool) -> Iterator[tuple[Array, int]]:
        """Directions to try, each with the number of kinks to look at one by one."""
        claim = self._overall
        finite = np.isfinite(claim) & np.isfinite(self.x)
        v, places = self._random(len(claim)), np.arange(len(claim))
        # A tiny gradient is lost in a sum with large ones, so each magnitude is tried apart.
        sizes = np.floor(np.log10(abs(claim) / abs(claim[finite]).max(initial=0) + 1e-300) / -2)
        bands = np.unique(sizes[finite])
        bands = self.rng.permutation(bands[1:])
        singles = self.rng.permutation(places[finite]) if finite.sum() > 1 else places[:0]
        broken = self.rng.permutation(places[~finite & np.isfinite(self.x)])
        # Ties break their rule when they rise together, and so one direction has one sign.
        whole = [v * finite, abs(v) * finite][: min(2, int(finite.sum()))]

        few = 2 if self.subject.order == 1 else 1
        for count in (few, _MOST_ELEMENTS)[: 1 + thorough]:
            for direction in whole[:count]:
                yield direction, count
            for band in bands[:count]:
                yield v * (finite & (sizes == band)), 1
            for place in (*singles[: count - 1], *broken[:count]):
                yield abs(v) * (places == place), 2

    def _along(self, v: Array, kinks: int) -> Verdict | Fault:
        line = self._line(self.x, v)
        slopes = line.glance()
        if (slopes.within(1e-5, 1e-8) | ~slopes.moved | ~np.isfinite(self.y)).all():
            verdict = self._try(v, slopes, kinks)
            if isinstance(verdict, str):
                return verdict
        finest = self._finest(line)
        # Level on the finest steps, yet sloping at a glance: rounding may have hidden the slope.
        hidden = (finest.size == 0) & (slopes.error < slopes.size) & ~slopes.kinked
        verdict = self._try(v, finest, kinks)
        if isinstance(verdict, str):
            return "undecided" if hidden.any() else verdict
        verdict = self._try(v, line.study(self._noise(line)), kinks)
        return verdict if isinstance(verdict, str) else self._confirm(line, verdict)

    def _finest(self, line: Line) -> Slopes:
        """The slopes if the function has no noise but that of its outputs' dtype."""
        return line.study(self.subject.precision * np.nan_to_num(abs(line.y)))

    def _line(self, x: Array, v: Array) -> Line:
        return Line(self.subject.values, x, self.y if x is self.x else self.subject.values(x), v)

    def _try(self, v: Array, slopes: Slopes, kinks: int) -> Verdict | Array:
        """A verdict, or an upstream gradient for which the claim is suspect."""
        usable = slopes.within(1e-2, 1e-3)
        if not usable.any():
            return "undecided"
        kinked = usable & slopes.kinked
        # Each output is weighted so that its uncertainty counts the same as any other's.
        doubt = np.where(usable, slopes.error + RTOL * slopes.size, 0)
        doubt = np.maximum(doubt, 1e-6 * doubt.max() + 1e-300)
        upstreams = [np.where(usable & ~kinked, 2 * self.weights * doubt[usable].min() / doubt, 0)]
        if kinked.any():
            chosen = self.rng.permutation(np.flatnonzero(kinked))
            upstreams.append(abs(self.weights) * kinked)
            places = np.arange(len(kinked))
            upstreams += [self.weights * (places == at) for at in chosen[1 : 1 + kinks]]
        for g in upstreams:
            if g.any() and self._suspect(v, g, slopes):
                return g
        sharp = slopes.within(1e-2, 1e-8)
        if not (sharp[slopes.moved].any() if slopes.moved.any() else sharp.any()):
            return "undecided"
        return "kink" if kinked.any() else "right"

    def _terms(self, x: Array, v: Array, g: Array) -> Array:
        """The terms of the claim's `g @ J @ v`."""
        terms: Array = (self.subject.claim(x, g) * v)[v != 0]
        return terms

    def _suspect(self, v: Array, g: Array, slopes: Slopes) -> bool:
        terms = self._terms(self.x, v, g)
        low, high = _bounds(g, slopes)
        if not slopes.kinked[g != 0].any():
            # The outputs' errors are independent, and mostly cancel in their sum.
            spread = np.linalg.norm((g * (slopes.high - slopes.low))[g != 0]) / 2
            low, high = (low + high) / 2 - spread, (low + high) / 2 + spread
        room = RTOL * (np.linalg.norm(terms) + np.linalg.norm((g * slopes.size)[g != 0]))
        return not (np.isfinite(room) and low - room <= terms.sum() <= high + room)

    @cached_property
    def _ordinary(self) -> tuple[float, float]:
        """The size of the outputs at an ordinary point, up to 1, and their noise at that size."""
        rng = np.random.default_rng(0)
        line = self._line(rng.uniform(0.1, 0.9, len(self.x)), rng.uniform(0.5, 1, len(self.x)))
        size = float(abs(line.y[np.isfinite(line.y)]).max(initial=0)) or 1
        unit = min(size, 1)
        return unit, max(EPS, float(line.noise().max()) / size) * unit

    def _noise(self, line: Line) -> Array:
        noise: Array = np.maximum(line.noise(), self._ordinary[1])
        return noise

    def _confirm(self, line: Line, g: Array) -> Verdict | Fault:
        """Narrow a suspicion to the fewest outputs and inputs, and report it only if it holds."""
        v = line.v
        if not np.isfinite(self._terms(self.x, v, g)).all():
            return self.judge(v, self.weights)
        g = self._narrow_outputs(line, g)
        verdict = self.judge(v, g)
        if isinstance(verdict, str):
            return verdict
        v = _narrowed(v, lambda part: self._doubted(self._line(self.x, part))(g))
        return self.judge(v, self._narrow_outputs(self._line(self.x, v), g))

    def _doubted(self, line: Line) -> Callable[[Array], bool]:
        """A test of upstream gradients: is the claim suspect, whether or not there is noise?"""
        readings = self._finest(line), line.study(self._noise(line))
        usable = readings[1].within(1e-2, 1e-3 * self._ordinary[0])
        return lambda g: bool(
            usable[g != 0].all() and all(self._suspect(line.v, g, slopes) for slopes in readings)
        )

    def _narrow_outputs(self, line: Line, g: Array) -> Array:
        return _narrowed(g, self._doubted(line))

    @np.errstate(all="ignore")
    def judge(self, v: Array, g: Array) -> Verdict | Fault:
        """One trial in full, with the benefit of every doubt."""
        line, unit = self._line(self.x, v), self._ordinary[0]
        noise = self._noise(line)
        slopes, used = line.study(noise), g != 0
        if not slopes.within(1e-2, 1e-3 * unit)[used].all():
            return "undecided"
        terms, (low, high) = self._terms(self.x, v, g), _bounds(g, slopes)
        actual = float(terms.sum())
        room = RTOL * abs(g * slopes.size)[used].sum() + (abs(g) * slopes.error)[used].sum()
        room += RTOL * abs(terms).sum() if np.isfinite(actual) else 0
        if low - room <= actual <= high + room:
            return "kink" if slopes.kinked[used].any() else "right"
        if not self._suspect(v, g, self._finest(line)):
            return "right"

        # Rough even on the finest steps: a jump, or stairs that only look like a slope from afar.
        rounding = EPS * (np.maximum(abs(self.y), unit) + line.reach * slopes.size)
        if (line.roughness.max(0) > 1e4 * rounding)[used].any():
            return "undecided"

        # The claim is rounded too: by what it cancels, and by what a nudge to g reveals.
        largest = np.clip(abs(self.x[np.isfinite(self.x)]).max(), 1, 1e4)
        room += 100 * EPS * largest * unit * abs(g).sum()
        # Formulas of matrices are precise only in proportion to the steepest of all the slopes.
        steepest = abs(self._overall)[np.isfinite(self._overall)].max(initial=0)
        room += 10 * EPS * steepest * abs(g).max()
        for nudge in (3.1e-11, -7.3e-11, 1.9e-10) if np.isfinite(actual) else ():
            room += 10 * abs(self._terms(self.x, v, g * (1 + nudge)).sum() - actual)
        if low - room <= actual <= high + room or np.isnan(room):
            return "undecided"

        # Where kinks meet, as in sorting ties, a slope from any side of the point is valid.
        least, most = low, high
        precision = (noise / np.maximum(abs(self.y), unit))[used].max()
        for near in self._neighbours(v, g, precision, actual, np.sign(actual - high)):
            beside = self._line(near, v).study(noise)
            if not beside.within(1e-2, 1e-3 * unit)[used].all():
                return "undecided"
            ends = _bounds(g, beside)
            least, most = min(least, ends[0]), max(most, ends[1])
            if least - room <= actual <= most + room:
                return "kink"
        sides = _bounds(g, slopes, errors=False)
        kinked = bool(slopes.kinked[used].any())
        low, high = sides if kinked else [sum(sides) / 2] * 2
        return Fault(v, g, low, high, actual, kinked)

    def _neighbours(
        self, v: Array, g: Array, precision: float, actual: float, side: float
    ) -> Iterator[Array]:
        """Points just beside this one, preferably where the claim goes as far to that `side`."""
        sizes = np.where(np.isfinite(self.x) & (self.x != 0), abs(self.x), 1)
        distance = np.maximum(np.sqrt(max(precision, EPS)) * sizes, 1e4 * finest_step(self.x))
        rng = np.random.default_rng(0)
        ramp = 1 + (np.arange(len(v)) + rng.uniform(0, 0.5, len(v))) / len(v)
        found = 0
        for attempt in range(100):
            shifts = (-ramp, ramp, -ramp[::-1], ramp[::-1])
            shift = shifts[attempt] if attempt < 4 else rng.normal(size=len(v))
            near = self.x + distance * shift
            claim = self._terms(near, v, g).sum()
            if attempt == 99 or not side * (claim - actual) < -1e-3 * abs(actual):
                yield near
                if (found := found + 1) == 4:
                    return


def _bounds(g: Array, slopes: Slopes, errors: bool = True) -> tuple[float, float]:
    """The least and the most that `g @ J @ v` can be."""
    trim = 0 if errors else np.minimum(slopes.error, (slopes.high - slopes.low) / 2)
    ends = (g * np.stack([slopes.low + trim, slopes.high - trim]))[:, g != 0]
    return float(ends.min(0).sum()), float(ends.max(0).sum())


def _narrowed(vector: Array, fails: Callable[[Array], bool]) -> Array:
    """`vector` with as many elements set to 0 as can be while it still `fails`."""
    parts = 2
    while (support := np.flatnonzero(vector)).size > 1:
        for part in np.array_split(support, min(parts, len(support)))[::-1]:
            smaller = vector.copy()
            smaller[part] = 0
            if fails(smaller):
                vector, parts = smaller, 2
                break
        else:
            if parts >= min(len(support), 8):
                break
            parts *= 2
    return vector
