"""Convolution with a third or a quarter of the multiplications, by Winograd's method.

A 6x6 patch of the image and a filter are each transformed into 36 planes. In every plane the
convolution is a plain product over the channels. A last transform gives the outputs whose windows
lie within the patch: 4x4 of them for a 3x3 filter, and 2x2 for a 5x5.

A transform mixes a whole patch, so a NaN or an infinity would reach outputs that never read it.
Each function here therefore reports a result that is not finite, and the caller starts afresh.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import types

from glassgrad.kernels import contraction, get_num_threads, layout, memory, sums
from glassgrad.kernels.compiler import Floats, Table, kernel, run_task, traced
from glassgrad.kernels.contraction import Job, cuts
from glassgrad.kernels.layout import Array, Shape, offsets
from glassgrad.kernels.plans import remembered
from glassgrad.kernels.threads import launch
from glassgrad.kernels.transforms import FLOAT32, PLANES, transform

if TYPE_CHECKING:
    from glassgrad.ops.windows import Windows

SCRATCH_FLOATS = 100_000  # a block's planes should stay in a core's own cache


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
    return groups == 1 and x.dtype == FLOAT32 and _pays(windows, len(x), x.shape[1], filters)


def _outputs(size: Shape) -> Shape:
    """The sides of a patch's outputs, for a filter of this size."""
    return 7 - size[0], 7 - size[1]


@remembered
def _pays(windows: Windows, batch: int, channels: int, filters: int) -> bool:
    if not set(windows.size) <= {3, 4, 5} or windows[1:3] != ((1, 1), (1, 1)):
        return False
    (height, width), (tall, wide) = windows.grid, _outputs(windows.size)
    patches = batch * -(-height // tall) * -(-width // wide)
    saving = batch * height * width * math.prod(windows.size) / (PLANES * patches)
    return min(channels, filters) >= 16 and patches >= 32 and saving > 2


def _spaced(size: int) -> int:
    """An odd number of cache lines, so that the planes fall into different sets of the cache."""
    return (-(-size // 16) | 1) * 16


@remembered
def _patch_table(image: Shape, grid: Shape, before: Shape, sides: Shape, steps: Shape) -> Array:
    height, width, channels = image
    y, x = (
        np.arange(0, size, step)[:, None] - pad + np.arange(side)
        for size, pad, side, step in zip(grid, before, sides, steps, strict=True)
    )
    y, x = y[:, None, :, None], x[None, :, None, :]
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    table = np.where(inside, (y * width + x) * channels, -1).astype(np.int64)
    return table.reshape(-1, math.prod(sides))


@remembered
def _plan(x: Shape, y: Shape, windows: Windows, to_weight: bool, threads: int) -> tuple[Any, ...]:
    channels, filters, outputs = x[3], y[3], _outputs(windows.size)
    x_table = _patch_table(x[1:], y[1:3], windows.before, (6, 6), outputs)
    y_table = _patch_table(y[1:], y[1:3], (0, 0), outputs, outputs)
    patches = x[0] * len(x_table)
    fitting = SCRATCH_FLOATS // (PLANES * (channels + filters))
    size = max(fitting, 64 if to_weight else 48 if channels * filters > 4096 else 24)
    count = -(-patches // (size * threads)) * threads
    blocks = cuts(patches, count, 1 if to_weight else 8 if filters <= 48 else 6)
    tasks = cuts(len(blocks), threads if to_weight else len(blocks))
    longest = max(length for _, length in blocks)
    x_plane, y_plane = _spaced(longest * channels), _spaced(longest * filters)

    # A product's jobs differ by the block's length, and by whether they add to an earlier sum.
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
        transform(FLOAT32, ("image", (6, 6), False)),
        transform(FLOAT32, ("output", outputs, not to_weight)),
        contraction.product(FLOAT32, False),
        *(x_table, y_table, len(x_table), math.prod(x[1:]), math.prod(y[1:])),
        *(channels, filters, x_plane, y_plane, weights),
        np.array([(*b, variants.index(k)) for b, k in zip(blocks, kinds, strict=True)], np.int64),
        np.array([*sorted(openers), len(blocks)], np.int64),
        *product,
    )


def _transform_filters(filters: Array, planes: Array, back: bool, spoiled: Array) -> None:
    """The filters of one channel are a patch."""
    height, width, channels, count = filters.shape
    zeros, size = np.zeros(count, FLOAT32), channels * count
    patches = filters, _tap_table(height * width, size), count, count
    address = transform(FLOAT32, ("filter", (height, width), back))
    launch(address, channels, *patches, planes, planes.shape[1], zeros, 1, 0, 1, zeros, spoiled, 0)


@remembered
def _tap_table(taps: int, size: int) -> Array:
    return offsets((taps, size))


def _run(
    x: Array, y: Array, windows: Windows, planes: Array | None, bias: Any, spoiled: Array
) -> Array:
    threads = get_num_threads()
    tasks, room, *plan = _plan(x.shape, y.shape, windows, planes is None, threads)
    if planes is None:
        planes = memory.empty((tasks, PLANES, _spaced(x.shape[3] * y.shape[3])), FLOAT32)
    zeros = np.zeros(max(x.shape[3], y.shape[3]), FLOAT32)
    bias = zeros if bias is None else layout.contiguous(bias)
    scratch = memory.empty((room,), FLOAT32)
    arrays = x, y, planes, scratch, zeros, bias, spoiled
    launch(_run_blocks(FLOAT32), tasks, *arrays, *plan, team=threads)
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
    out = memory.empty((*windows.size, x.shape[3], y.shape[3]), FLOAT32)
    _transform_filters(out, planes, True, spoiled)
    return None if spoiled[0] else out
