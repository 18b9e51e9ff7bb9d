"""Summaries of arrays, and how numbers and their sizes are written and coloured."""

import math
from collections.abc import Iterable

import numpy as np

from glassgrad.geometry import Array, Shape

# Lightness falls all the way along, so the order survives colour blindness and a grey printer.
RAMP = [(255, 250, 205), (200, 235, 180), (115, 205, 200), (45, 125, 190), (25, 35, 105)]
INK, GREY, PALE, ALARM = "#1c2430", "#66707d", "#f1f3f6", "#c43c00"
HEAT_MAP = (5, 10)
TIMES, MINUS = "\N{MULTIPLICATION SIGN}", "\N{MINUS SIGN}"


def norm(array: Array) -> float:
    """The Euclidean norm, scaled first because the squares of a vanishing gradient underflow."""
    if array.size == 1:
        return abs(float(array.item()))
    sizes = np.abs(array, dtype=np.float64)
    top = float(sizes.max(initial=0))
    return top * math.sqrt(np.square(sizes / top).sum()) if 0 < top < math.inf else top


def heat_map(array: Array) -> Array:
    """The mean magnitude of each block of `array`, from 0 to 1. A row is part of the first axis."""
    sizes = np.abs(array, dtype=np.float64).squeeze()
    sizes = sizes.reshape(len(sizes) if sizes.ndim > 1 else 1, -1)
    with np.errstate(all="ignore"):
        for axis, most in enumerate(HEAT_MAP):
            length = sizes.shape[axis]
            edges = np.linspace(0, length, min(most, length) + 1).astype(int)
            counts = np.expand_dims(np.diff(edges), 1 - axis)
            sizes = np.add.reduceat(sizes, edges[:-1], axis) / counts
    return sizes / (sizes[np.isfinite(sizes)].max(initial=0) or 1)


def written(number: float, digits: int = 4) -> str:
    """
    >>> [written(x) for x in (0.5, -0.0, 1 / 3, 2e-7, 12345.6, math.nan)]
    ['0.5', '0', '0.3333', '2e-7', '1.235e4', 'NaN']
    """
    if math.isnan(number):
        return "NaN"
    mantissa, _, exponent = f"{number + 0.0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def dimensions(shape: Shape) -> str:
    return TIMES.join(map(str, shape))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def blend(stops: list[tuple[int, int, int]], place: float) -> str:
    """The colour at `place`, from 0 to 1, along `stops`."""
    at = place * (len(stops) - 1)
    index = min(int(at), len(stops) - 2)
    pairs = zip(stops[index], stops[index + 1], strict=True)
    return "#" + "".join(f"{round(a + (b - a) * (at - index)):02x}" for a, b in pairs)


def shade(place: float) -> tuple[str, str]:
    """The colour at `place` on the scale, and that of text on top of it."""
    return blend(RAMP, place), "white" if place > 0.7 else "black" if place > 0.5 else INK


class Scale:
    """A log scale over whole powers of ten that holds all of `sizes`."""

    def __init__(self, sizes: Iterable[float]) -> None:
        powers = [math.log10(size) for size in sizes if 0 < size < math.inf]
        self.high = math.ceil(max(powers, default=0))
        self.low = min(math.floor(min(powers, default=0)), self.high - 2)

    def place(self, size: float) -> float:
        if not 0 < size < math.inf:
            return float(size != 0)
        return min(max((math.log10(size) - self.low) / (self.high - self.low), 0), 1)

    def colours(self, size: float) -> tuple[str, str]:
        """The colour of a gradient of this size, and of text on top of it."""
        if not math.isfinite(size):
            return ALARM, "white"
        if size == 0:
            return "white", INK
        return shade(self.place(size))
