"""3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3).

A 6x6 patch of the image and a filter are each transformed into 36 planes. In every plane the
convolution is a plain product over the channels, and a last transform gives 4x4 outputs.

A transform mixes a whole patch, so a NaN or an infinity would reach outputs that never read it.
Each function here therefore reports a result that is not finite, and the caller starts afresh.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import types
from numpy.polynomial.polynomial import polyfromroots

from glassgrad.kernels import contraction, get_num_threads, layout, memory, sums
from glassgrad.kernels.compiler import Fixed, Floats, Table, kernel, run_task, traced
from glassgrad.kernels.contraction import Job, cuts
from glassgrad.kernels.lanes import AHEAD, Cell, Lanes, select, span, when
from glassgrad.kernels.layout import PLANS, Array, Shape, offsets
from glassgrad.kernels.threads import launch

if TYPE_CHECKING:
    from glassgrad.ops.windows import Windows

FLOAT32 = np.dtype(np.float32)
PLANES = 36
SCRATCH_FLOATS = 100_000  # a block's planes should stay in a core's own cache

# The polynomials are evaluated here and at infinity. Points nearer to 1 in size than the usual
# 0, ±1, ±2 keep the transforms' entries alike, and so the rounding error smaller.
POINTS = (0, 0.625, -0.625, 1.5, -1.5)


def _matrices() -> dict[str, Array]:
    others = [[q for q in POINTS if q != p] for p in POINTS]
    spans = [math.prod(p - q for q in rest) for p, rest in zip(POINTS, others, strict=True)]

    def powers(count: int) -> Array:
        return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])

    image = np.array([*([*polyfromroots(rest), 0] for rest in others), polyfromroots(POINTS)])
    return {
        "image": image,
        "filter": powers(3) / np.array([*spans, 1])[:, None],
        "output": powers(4),
    }


MATRICES = _matrices()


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
    kind: Fixed  # the matrix's name, and whether to go back from the planes by its transpose


def _times(matrix: Array, values: Sequence[Any]) -> list[Any]:
    """A matrix times a vector. The points come in ± pairs, so rows share their sums."""

    @functools.cache
    def combine(terms: tuple[tuple[float, int], ...]) -> Any:
        if len(terms) == 1:
            ((factor, at),) = terms
            return values[at] if factor == 1 else values[at] * factor
        if len(terms) == 2 and abs(terms[0][0]) == abs(terms[1][0]) != 1:
            return combine(tuple((f / terms[0][0], at) for f, at in terms)) * terms[0][0]
        ordered = sorted(terms, key=lambda term: term[0] != 1)
        total = combine((ordered[0],))
        for term in ordered[1:]:
            total = total - values[term[1]] if term[0] == -1 else total + combine((term,))
        return total

    results = []
    for row in matrix.round(12).tolist():
        terms = [(factor, at) for at, factor in enumerate(row) if factor]
        if len(matrix) == 6:
            groups = [[term for term in terms if term[1] % 2 == odd] for odd in (0, 1)]
        else:
            groups = [[term for term in terms if (term[1] + 1) // 2 == pair] for pair in range(4)]
        total = None
        for group in filter(None, groups):
            sign = math.copysign(1, group[-1][0]) if total is not None else 1
            part = combine(tuple((factor * sign, at) for factor, at in group))
            total = part if total is None else total + part if sign > 0 else total - part
        results.append(total)
    return results


@traced
def _transform_patch(p: Any, image: Any, patch: Any, row: Any) -> None:
    name, back = p.kind
    matrix = MATRICES[name].T if back else MATRICES[name]
    side = MATRICES[name].shape[1]
    lanes = p.planes.lanes
    table, pixels = p.table + patch * side * side, p.patches + image * p.image_size
    planes = p.planes + row * p.channels
    between = p.planes.scratch(PLANES * lanes)
    probe = Cell(Lanes.full(0, FLOAT32))

    for at in span(0, p.channels, lanes):
        count = p.channels - at

        def pixel(y: Any, x: Any, at: Any = at) -> Any:
            offset = table[y * side + x]
            return select(offset < 0, p.outside, pixels + offset) + at

        def plane(y: Any, x: Any, at: Any = at) -> Any:
            return planes + (y * 6 + x) * p.plane_size + at

        source, target = (plane, pixel) if back else (pixel, plane)
        outputs, inputs = matrix.shape
        if name != "filter":
            # The processor does not foresee a walk along six rows at once.
            for y in span(side - 4, side):
                for x in range(side - 4, side):
                    (pixel(y, x) + AHEAD).prefetch()
        for y in span(0, inputs):
            line = [source(y, x).load(count) for x in range(inputs)]
            for x, value in enumerate(_times(matrix, line)):
                (between + (x * 6 + y) * lanes).store(value)
        for x in span(0, outputs):
            line = [(between + (x * 6 + y) * lanes).load() for y in range(inputs)]
            results = _times(matrix, line)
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
def _transform(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for row in range(task * p.per_task, (task + 1) * p.per_task):
        patch = p.first + row
        _transform_patch(p, patch // p.per_image, patch % p.per_image, row)


class Blocks(NamedTuple):
    """Takes blocks of patches through transforms and products, in each thread's scratch."""

    x: Floats
    y: Floats
    filters: Floats  # in planes: the weights, or each task's sum of their gradient
    scratch: Floats
    zeros: Floats
    bias: Floats
    spoiled: Table
    to_weight: int
    x_kernel: int
    y_kernel: int
    product_kernel: int
    x_table: Table
    y_table: Table
    per_image: int
    x_size: int
    y_size: int
    channels: int
    outputs: int
    x_plane: int
    y_plane: int
    filters_plane: int
    blocks: Table  # for each: its first patch, their number, and its task of the product
    firsts: Table  # each task's first block
    rows: Table
    steps: Table
    places: Table
    jobs: Table
    job_firsts: Table
    b_row: int
    b_column: int
    b_size: int


shifted = traced(lambda array, offset: array + offset, types.CPointer(types.float32))


@kernel(Blocks)
def _run_blocks(task: int, thread: int, args: Any) -> None:
    p = args[0]
    xs = shifted(p.scratch, thread * (PLANES * p.x_plane + (PLANES + 1) * p.y_plane))
    ys = shifted(xs, PLANES * p.x_plane)
    y_outside = p.zeros if p.to_weight else shifted(ys, PLANES * p.y_plane)
    own = shifted(p.filters, task * PLANES * p.filters_plane)
    b, out = (ys, own) if p.to_weight else (p.filters, ys)
    tables = (p.rows, p.steps, p.places, p.jobs, p.job_firsts, p.b_row, p.b_column, p.b_size, 0)
    for block in range(p.firsts[task], p.firsts[task + 1]):
        both = (p.per_image, p.blocks[3 * block], p.blocks[3 * block + 1], p.bias, p.spoiled, 0)
        x = (p.x, p.x_table, p.x_size, p.channels, xs, p.x_plane, p.zeros, *both)
        y = (p.y, p.y_table, p.y_size, p.outputs, ys, p.y_plane, y_outside, *both)
        run_task(p.x_kernel, 0, thread, x)
        if p.to_weight:
            run_task(p.y_kernel, 0, thread, y)
        run_task(p.product_kernel, p.blocks[3 * block + 2], thread, (xs, b, out, out, 0, *tables))
        if not p.to_weight:
            run_task(p.y_kernel, 0, thread, y)


def suits(x: Array, filters: int, windows: Windows, groups: int) -> bool:
    """The transforms pay only with enough channels, and enough patches to share the filters'."""
    if windows[:3] != ((3, 3), (1, 1), (1, 1)) or groups != 1 or x.dtype != FLOAT32:
        return False
    height, width = windows.grid
    patches = len(x) * -(-height // 4) * -(-width // 4)
    filled = len(x) * height * width / (16 * patches)
    return min(x.shape[1], filters) >= 16 and patches >= 32 and filled > 0.5


def _spaced(size: int) -> int:
    """An odd number of cache lines, so that the planes fall into different sets of the cache."""
    return (-(-size // 16) | 1) * 16


@functools.lru_cache(PLANS)
def _patch_table(image: Shape, grid: Shape, before: Shape, side: int) -> Array:
    height, width, channels = image
    y, x = (
        np.arange(0, size, 4)[:, None] - pad + np.arange(side)
        for size, pad in zip(grid, before, strict=True)
    )
    y, x = y[:, None, :, None], x[None, :, None, :]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    return np.where(inside, (y * width + x) * channels, -1).astype(np.int64).reshape(-1, side**2)


@functools.lru_cache(PLANS)
def _plan(x: Shape, y: Shape, before: Shape, to_weight: bool, threads: int) -> tuple[Any, ...]:
    channels, filters = x[3], y[3]
    x_table = _patch_table(x[1:], y[1:3], before, 6)
    y_table = _patch_table(y[1:], y[1:3], (0, 0), 4)
    patches = x[0] * len(x_table)
    fitting = SCRATCH_FLOATS // (PLANES * (channels + filters))
    size = max(fitting, 64 if to_weight else 48 if channels * filters > 4096 else 24)
    count = -(-patches // (size * threads)) * threads
    blocks = cuts(patches, count, 1 if to_weight else 8 if filters <= 48 else 6)
    tasks = cuts(len(blocks), threads if to_weight else len(blocks))
    longest = max(length for _, length in blocks)
    x_plane, y_plane = _spaced(longest * channels), _spaced(longest * filters)

    openers = {first for first, _ in tasks}
    kinds = [(length, to_weight and at not in openers) for at, (_, length) in enumerate(blocks)]
    variants = sorted(set(kinds))
    weights = _spaced(channels * filters)
    if to_weight:
        tables = offsets((channels, 1)), offsets((longest, channels)), offsets((channels, filters))
    else:
        tables = offsets((longest, channels)), offsets((channels, 1)), offsets((longest, filters))
    jobs = [
        [
            Job(channels, filters, length, at * x_plane, at * y_plane, at * weights, 0, 0, adding)
            if to_weight
            else Job(length, filters, channels, at * x_plane, at * weights, at * y_plane)
            for at in range(PLANES)
        ]
        for length, adding in variants
    ]
    product = contraction.tabulate(*tables, jobs, filters)
    return (
        len(tasks),
        threads * (PLANES * x_plane + (PLANES + 1) * y_plane),
        to_weight,
        _transform(FLOAT32, ("image", False)),
        _transform(FLOAT32, ("output", not to_weight)),
        contraction.product(FLOAT32, False),
        *(x_table, y_table, len(x_table), math.prod(x[1:]), math.prod(y[1:])),
        *(channels, filters, x_plane, y_plane, weights),
        np.array([(*b, variants.index(k)) for b, k in zip(blocks, kinds, strict=True)], np.int64),
        np.array([*sorted(openers), len(blocks)], np.int64),
        *product,
    )


def _transform_filters(filters: Array, planes: Array, back: bool, spoiled: Array) -> None:
    """The filters of one channel are a 3x3 patch."""
    channels, count = filters.shape[2:]
    zeros, size = np.zeros(count, FLOAT32), channels * count
    patches = filters, _tap_table(size), count, count
    address = _transform(FLOAT32, ("filter", back))
    launch(address, channels, *patches, planes, planes.shape[1], zeros, 1, 0, 1, zeros, spoiled, 0)


@functools.lru_cache(PLANS)
def _tap_table(size: int) -> Array:
    return offsets((9, size))


def _run(
    x: Array, y: Array, windows: Windows, planes: Array | None, bias: Any, spoiled: Array
) -> Array:
    threads = get_num_threads()
    tasks, room, *plan = _plan(x.shape, y.shape, windows.before, planes is None, threads)
    if planes is None:
        planes = memory.empty((tasks, PLANES, _spaced(x.shape[3] * y.shape[3])), FLOAT32)
    zeros = np.zeros(max(x.shape[3], y.shape[3]), FLOAT32)
    bias = zeros if bias is None else layout.contiguous(bias)
    scratch = memory.empty((room,), FLOAT32)
    launch(
        _run_blocks(FLOAT32),
        tasks,
        x,
        y,
        planes,
        scratch,
        zeros,
        bias,
        spoiled,
        *plan,
        team=threads,
    )
    return planes


def forward(x: Array, filters: Array, bias: Array | None, windows: Windows, out: Array) -> bool:
    """Fill `out`, and say whether it is finite."""
    spoiled = np.zeros(1, np.int64)
    planes = memory.empty((PLANES, _spaced(x.shape[3] * out.shape[3])), FLOAT32)
    _transform_filters(filters, planes, False, spoiled)
    _run(x, out, windows, planes, bias, spoiled)
    return not spoiled[0]


def to_weight(x: Array, y: Array, windows: Windows) -> Array | None:
    spoiled = np.zeros(1, np.int64)
    planes = sums.of_parts(_run(x, y, windows, None, None, spoiled))
    out = memory.empty((3, 3, x.shape[3], y.shape[3]), FLOAT32)
    _transform_filters(out, planes, True, spoiled)
    return None if spoiled[0] else out
