"""The transforms of Winograd's convolution, between patches and planes.

Beside the 36 planes of the method there is one of squared sizes. A transform writes each channel's
sum of squares there, and the product adds those up as it does the rest. The transform back turns
that into an estimate of its results' rounding error, which `mending` reads.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from glassgrad.geometry import Array
from glassgrad.kernels.codegen.compiler import Fixed, Floats, Table, kernel, traced
from glassgrad.kernels.codegen.lanes import (
    AHEAD,
    Cell,
    Lanes,
    room_for,
    select,
    span,
    vectors,
    when,
)
from glassgrad.kernels.library.patches import SIDE

FLOAT32 = np.dtype(np.float32)
SIZES = SIDE**2  # the number of the plane of sizes
PLANES = SIZES + 1

# The polynomials are evaluated here and at infinity. Points nearer to 1 in size than the usual
# 0, ±1, ±2 keep the transforms' entries alike, and so the rounding error smaller.
POINTS = (0, 0.625, -0.625, 1.5, -1.5)

# Squared sizes are scaled up and, unless they are 0, rounded up, so that no product underflows.
SCALE, LEAST = 2.0**30, 2.0**-74


def _matrix(name: str, side: int) -> Array:
    """From `side` pixels of a filter, an image or an output to the six planes along one axis."""
    others = [[q for q in POINTS if q != p] for p in POINTS]
    spans = [math.prod(p - q for q in rest) for p, rest in zip(POINTS, others, strict=True)]
    if name == "image":
        return np.array([*([*polyfromroots(rest), 0] for rest in others), polyfromroots(POINTS)])
    powers = np.vstack([np.vander(POINTS, side, increasing=True), np.eye(side)[-1]])
    return powers / np.array([*spans, 1])[:, None] if name == "filter" else powers


def _plane_sizes(name: str, side: int) -> Array:
    """Along one axis, the usual size of each plane of a product whose factors have a norm of 1."""
    factors = _matrix("image", SIDE), _matrix(_OTHER[name], SIDE + 1 - side)
    sizes: Array = np.prod([np.sqrt(np.square(each).mean(1)) for each in factors], 0)
    return sizes


_OTHER = {"output": "filter", "filter": "output"}


def gains(name: str, sides: Sequence[int]) -> Array:
    """For each pixel of a patch, how much the transform back magnifies the planes' rounding."""
    down, across = (
        np.linalg.norm(_matrix(name, n).T * _plane_sizes(name, n), axis=1) for n in sides
    )
    return np.outer(down, across).astype(FLOAT32)


class Transform(NamedTuple):
    """Between patches and planes, for `per_task` patches a task from patch `first` on."""

    patches: Floats
    table: Table  # for each patch of an image, its pixels' offsets; -1 outside the image
    image_size: int
    channels: int
    planes: Floats
    plane_size: int
    outside: Floats  # zeros to read, or room to write, in place of pixels outside the image
    per_image: int
    first: int
    per_task: int
    bias: Floats
    not_finite: Table
    kind: Fixed  # what the patches are of, their sides, and whether to go back from the planes


def _combination(factors: Sequence[float], values: Sequence[Any]) -> Any:
    """A sum of products, with no work for factors of 0 and 1."""
    terms = sorted(zip(factors, values, strict=True), key=lambda term: term[0] != 1)
    first, *rest = [value if factor == 1 else factor * value for factor, value in terms if factor]
    return sum(rest, first)


def _to_planes(matrix: Array, values: Sequence[Any]) -> list[Any]:
    """The matrix times the values. Opposite points share their even and their odd terms."""
    rows, results = matrix.round(12), []
    for plus, minus in rows[1:5].reshape(2, 2, -1):
        even = _combination(((plus + minus) / 2).tolist(), values)
        odd = (plus - minus) / 2
        if not odd.any():  # a filter of one tap
            results += [even, even]
            continue
        scale = odd[odd.nonzero()[0][-1]].item()
        rest = _combination((odd / scale).tolist(), values)
        results += [even + scale * rest, even - scale * rest]
    return [
        _combination(rows[0].tolist(), values),
        *results,
        _combination(rows[5].tolist(), values),
    ]


def _from_planes(matrix: Array, values: Sequence[Any]) -> list[Any]:
    """The adjoint. A row takes either the sums of opposite points, or their differences."""
    zero, a, minus_a, b, minus_b, infinity = values
    halves = [zero, a + minus_a, b + minus_b, infinity], [zero, a - minus_a, b - minus_b, infinity]
    columns = matrix.round(12)[[0, 1, 3, 5]].T.tolist()
    return [_combination(column, halves[power % 2]) for power, column in enumerate(columns)]


def _squares(values: Sequence[Any]) -> Any:
    return sum([value * value for value in values[1:]], values[0] * values[0])


def _squared_size(name: str, lines: Callable[[], Iterator[Any]], squares: Any) -> Any:
    """What goes into the plane of sizes, given the sum of the `squares` of a patch's lines."""
    zero = squares.like(0)
    if name == "filter":  # Taps of one sign crowd into a few planes, as does a lone tap.
        total, peak = Cell(zero), Cell(zero)
        for line in lines():
            for value in line:
                total.now, peak.now = total.now + value, np.maximum(peak.now, value * value)
        crowded = np.maximum(2 * total.now * total.now - 5 * squares, 4 * peak.now)
        squares = np.maximum(squares, crowded)
    bits = Cell(squares.bits())
    with when((squares == 0).any()):  # They may only have underflowed.
        for line in lines():
            for value in line:
                bits.now |= value.bits()
    return select(zero.from_bits(bits.now) != 0, squares * SCALE + LEAST, 0)


def _transform_vector(p: Any, pixel: Any, plane: Any, at: Any, count: Any, probe: Cell) -> None:
    """Transform some channels of a patch, along its rows and then along its columns."""
    name, (height, width), back = p.kind
    down, across = _matrix(name, height), _matrix(name, width)
    times, source, target = (_from_planes, plane, pixel) if back else (_to_planes, pixel, plane)
    (rows_in, columns_in), columns_out = ((SIDE, SIDE), width) if back else ((height, width), SIDE)
    lanes = p.planes.lanes
    between, by_row = p.planes.scratch(SIZES * lanes), p.planes.scratch(SIDE * lanes)

    def line_at(y: Any) -> list[Any]:
        return [(source(y, x) + at).load(count) for x in range(columns_in)]

    squares = Cell(Lanes.full(0, FLOAT32))
    for y in span(0, rows_in):
        line = line_at(y)
        for x, value in enumerate(times(across, line)):
            (between + (x * SIDE + y) * lanes).store(value)
        if back:
            scales = (SCALE / _plane_sizes(name, width)).tolist()
            (by_row + y * lanes).store(_squares([*map(operator.mul, scales, line)]))
        else:
            squares.now += _squares(line)
    for x in span(0, columns_out):
        results = times(down, [(between + (x * SIDE + y) * lanes).load() for y in range(rows_in)])
        if back:
            bias = (p.bias + at).load(count)
            results = [value + bias for value in results]
        for y, value in enumerate(results):
            (target(y, x) + at).store(value, count)

    sizes = plane(SIDE, 0) + at
    if back:
        rows = [(by_row + y * lanes).load() for y in range(SIDE)]
        mean = _combination((_plane_sizes(name, height) ** -2 / SIZES).tolist(), rows)
        # The factors' sizes tell of terms that cancel, and the planes' of terms that add up.
        sizes.store(error := np.sqrt(sizes.load(count) + mean) * (1 / SCALE), count)
        probe.now += error * 0
    else:
        sizes.store(_squared_size(name, lambda: map(line_at, span(0, height)), squares.now), count)


@traced
def _transform_patch(p: Any, image: Any, patch: Any, row: Any) -> None:
    name, (height, width), back = p.kind
    table, pixels = p.table + patch * height * width, p.patches + image * p.image_size
    probe, places = Cell(Lanes.full(0, FLOAT32)), room_for(pixels, height * width)
    for at in span(0, height * width):
        places[at] = select(table[at] < 0, p.outside, pixels + table[at])

    def pixel(y: Any, x: Any) -> Any:
        return places[y * width + x]

    def plane(y: Any, x: Any) -> Any:
        return p.planes + row * p.channels + (y * SIDE + x) * p.plane_size

    for at, count in vectors(0, p.channels, p.planes.lanes):
        if name != "filter":
            # The processor does not foresee a walk along six rows at once.
            for y in span(max(height - 4, 0), height):
                for x in range(width)[-4:]:
                    (pixels + table[y * width + x] + at + AHEAD).prefetch()
        _transform_vector(p, pixel, plane, at, count, probe)
    if back:
        with when((probe.now != probe.now).any()):
            p.not_finite[0] = 1


@kernel(Transform)
def transform(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for row in range(task * p.per_task, (task + 1) * p.per_task):
        patch = p.first + row
        _transform_patch(p, patch // p.per_image, patch % p.per_image, row)
