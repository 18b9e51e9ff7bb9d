"""The transforms of Winograd's convolution, between patches and planes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyfromroots

from glassgrad.kernels.compiler import Fixed, Floats, Table, kernel, traced
from glassgrad.kernels.lanes import AHEAD, Cell, Lanes, select, span, when
from glassgrad.kernels.layout import Array
from glassgrad.kernels.patches import SIDE

FLOAT32 = np.dtype(np.float32)
PLANES = SIDE**2

# The polynomials are evaluated here and at infinity. Points nearer to 1 in size than the usual
# 0, ±1, ±2 keep the transforms' entries alike, and so the rounding error smaller.
POINTS = (0, 0.625, -0.625, 1.5, -1.5)


def _matrix(name: str, side: int) -> Array:
    """From `side` pixels of a filter, an image or an output to the six planes along one axis."""
    others = [[q for q in POINTS if q != p] for p in POINTS]
    spans = [math.prod(p - q for q in rest) for p, rest in zip(POINTS, others, strict=True)]
    if name == "image":
        return np.array([*([*polyfromroots(rest), 0] for rest in others), polyfromroots(POINTS)])
    powers = np.vstack([np.vander(POINTS, side, increasing=True), np.eye(side)[-1]])
    return powers / np.array([*spans, 1])[:, None] if name == "filter" else powers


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
    spoiled: Table
    kind: Fixed  # what the patches are of, their sides, and whether to go back from the planes


def _times(matrix: Array, values: Sequence[Any]) -> list[Any]:
    """A matrix times a vector, with no work for its zeros and ones."""
    results = []
    for row in matrix.round(12).tolist():
        terms = sorted(zip(row, values, strict=True), key=lambda term: term[0] != 1)
        first, *rest = [
            value if factor == 1 else factor * value for factor, value in terms if factor
        ]
        results.append(sum(rest, first))
    return results


@traced
def _transform_patch(p: Any, image: Any, patch: Any, row: Any) -> None:
    name, (height, width), back = p.kind
    down, across = (_matrix(name, n).T if back else _matrix(name, n) for n in (height, width))
    lanes = p.planes.lanes
    table, pixels = p.table + patch * height * width, p.patches + image * p.image_size
    planes = p.planes + row * p.channels
    between = p.planes.scratch(PLANES * lanes)
    probe = Cell(Lanes.full(0, FLOAT32))

    for at in span(0, p.channels, lanes):
        count = p.channels - at

        def pixel(y: Any, x: Any, at: Any = at) -> Any:
            offset = table[y * width + x]
            return select(offset < 0, p.outside, pixels + offset) + at

        def plane(y: Any, x: Any, at: Any = at) -> Any:
            return planes + (y * SIDE + x) * p.plane_size + at

        source, target = (plane, pixel) if back else (pixel, plane)
        if name != "filter":
            # The processor does not foresee a walk along six rows at once.
            for y in span(max(height - 4, 0), height):
                for x in range(width)[-4:]:
                    (pixel(y, x) + AHEAD).prefetch()
        for y in span(0, down.shape[1]):
            line = [source(y, x).load(count) for x in range(across.shape[1])]
            for x, value in enumerate(_times(across, line)):
                (between + (x * SIDE + y) * lanes).store(value)
        for x in span(0, len(across)):
            line = [(between + (x * SIDE + y) * lanes).load() for y in range(down.shape[1])]
            results = _times(down, line)
            if back:
                probe.now += sum(results[1:], results[0]) * 0
                bias = (p.bias + at).load(count)
                results = [value + bias for value in results]
            for y, value in enumerate(results):
                target(y, x).store(value, count)
    if back:
        with when((probe.now != probe.now).any()):
            p.spoiled[0] = 1


@kernel(Transform)
def transform(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for row in range(task * p.per_task, (task + 1) * p.per_task):
        patch = p.first + row
        _transform_patch(p, patch // p.per_image, patch % p.per_image, row)
