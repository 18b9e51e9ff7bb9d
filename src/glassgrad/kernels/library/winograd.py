"""Convolution with a third or a quarter of the multiplications, by Winograd's method.

A 6x6 patch of the image and a filter are each transformed into 36 planes. In every plane the
convolution is a plain product over the channels. A last transform gives the outputs whose windows
lie within the patch: 4x4 of them for a 3x3 filter, and 2x2 for a 5x5. `patches` takes larger and
strided filters apart into such ones.

A transform mixes a whole patch, and `mending` sees to the rounding errors that come of that. A NaN
or an infinity would reach outputs that never read it too, so each function here reports one, and
the caller starts afresh. So it does if too many results need mending.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from glassgrad.geometry import Array, Shape, Windows
from glassgrad.kernels.codegen.compiler import Floats, Table, kernel, run_task, traced
from glassgrad.kernels.codegen.sharing import fetch_add
from glassgrad.kernels.dispatch import get_num_threads
from glassgrad.kernels.library import contraction, layout, mending, patches, sums
from glassgrad.kernels.library.contraction import Job, cuts
from glassgrad.kernels.library.layout import offsets
from glassgrad.kernels.library.mending import mend_patch
from glassgrad.kernels.library.transforms import FLOAT32, PLANES, SIZES, gains, transform
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.derived import derived
from glassgrad.kernels.runtime.plans import remembered
from glassgrad.kernels.runtime.threads import launch

SCRATCH_FLOATS = 100_000  # a block's planes should stay in a core's own cache
MOST_MENDED = 1 / 8  # of the outputs. Summing more one by one is slower than the direct product.


class Blocks(NamedTuple):
    """Takes blocks of patches through transforms and products, in each thread's scratch."""

    x: Floats
    y: Floats
    filters: Floats  # in planes: the weights, or each task's sum of their gradient
    scratch: Floats
    zeros: Floats
    bias: Floats
    not_finite: Table
    patience: Table  # how many more outputs `mending` may sum directly
    weights: Floats  # (taps, filters, channels), for `mending`, as the next five are
    queues: Table
    least: Floats
    slots: Table
    pixels: int
    taps: int
    to_weight: int
    x_kernel: int
    y_kernel: int
    product_kernel: int
    x_table: Table
    y_table: Table
    per_image: int
    phases: int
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
shifted_table = traced(lambda array, offset: array + offset, types.CPointer(types.int64))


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
        if p.not_finite[0]:
            return
        first, count, n = p.blocks[3 * block], p.blocks[3 * block + 1], p.phases
        of_x = (p.per_image * n, first * n, count * n, p.bias, p.not_finite, 0)
        of_y = (p.per_image, first, count, p.bias, p.not_finite, 0)
        x = (p.x, p.x_table, p.x_size, p.channels, xs, p.x_plane, p.zeros, *of_x)
        y = (p.y, p.y_table, p.y_size, p.outputs, ys, p.y_plane, y_outside, *of_y)
        run_task(p.x_kernel, 0, thread, x)
        if p.to_weight:
            run_task(p.y_kernel, 0, thread, y)
        run_task(p.product_kernel, p.blocks[3 * block + 2], thread, (xs, b, out, out, 0, *tables))
        if not p.to_weight:
            run_task(p.y_kernel, 0, thread, y)
            queue = shifted_table(p.queues, thread * PLANES * p.outputs)
            summed = 0
            for patch in range(0 if p.not_finite[0] else count):
                errors = shifted(ys, SIZES * p.y_plane + patch * p.outputs)
                summed += mend_patch(p, first + patch, errors, queue)
            if summed and fetch_add(p.patience, 0, -summed) < summed:
                p.not_finite[0] = 1


def suits(x: Array, filters: int, windows: Windows, groups: int, to_weight: bool = False) -> bool:
    """The transforms pay only with enough channels, and enough patches to share the filters'."""
    sizes = len(x), x.shape[1], filters, to_weight
    return groups == 1 and x.dtype == FLOAT32 and _pays(windows, *sizes)


@remembered
def _pays(windows: Windows, batch: int, channels: int, filters: int, to_weight: bool) -> bool:
    down, across = patches.axes(windows)
    if windows.dilation != (1, 1) or max(down.taps, across.taps) >= patches.SIDE:
        return False
    height, width = windows.grid
    count = batch * -(-height // down.outputs) * -(-width // across.outputs)
    direct = batch * height * width * math.prod(windows.size)
    saving = direct / (patches.SIDE**2 * count * len(down.phases) * len(across.phases))
    # The second term is the work on the filters' planes, which all the patches share.
    needed = 2.5 + 130 / count if to_weight else 2 + 50 / count
    return min(channels, filters) >= 16 and saving > needed


def _spaced(size: int) -> int:
    """An odd number of cache lines, so that the planes fall into different sets of the cache."""
    return (-(-size // 16) | 1) * 16


def _shuffled(channels: int) -> Array:
    """The order in which channels are added. If a run of them cancelled a later run, the running
    sum would grow, and its rounding with it, far beyond what the result shows."""
    return np.argsort(np.arange(channels) * (math.sqrt(5) - 1) / 2 % 1).astype(np.int64)


@remembered
def _plan(x: Shape, y: Shape, windows: Windows, to_weight: bool, threads: int) -> tuple[Any, ...]:
    x_table, y_table = patches.of_image(x[1:], windows), patches.of_output(y[1:], windows)
    outputs = tuple(axis.outputs for axis in patches.axes(windows))
    phases, total = len(x_table) // len(y_table), x[0] * len(y_table)
    channels, filters = phases * x[3], y[3]
    fitting = SCRATCH_FLOATS // (PLANES * (channels + filters))
    size = max(fitting, 64 if to_weight else 48 if channels * filters > 4096 else 24)
    count = -(-total // (size * threads)) * threads
    tile = contraction.TILE_ROWS[min(contraction.WIDEST, -(-filters // mending.LANES))]
    blocks = cuts(total, count, 1 if to_weight else tile)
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
        tables = offsets((longest, channels)), _shuffled(channels), offsets((longest, filters))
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
    if to_weight:
        taps = [axis.taps for axis in patches.axes(windows)]
        least = mending.least_sizes(gains("filter", taps), total // len(tasks), longest)
    else:
        least = mending.least_sizes(gains("output", outputs), channels)
    return (
        len(tasks),
        threads * (PLANES * x_plane + (PLANES + 1) * y_plane),
        weights,
        *(least, patches.of_windows(windows), math.prod(outputs), math.prod(windows.size)),
        to_weight,
        transform(FLOAT32, ("image", (patches.SIDE,) * 2, False)),
        transform(FLOAT32, ("output", outputs, not to_weight)),
        contraction.product(FLOAT32, False),
        *(x_table, y_table, len(y_table), phases, math.prod(x[1:]), math.prod(y[1:])),
        *(x[3], filters, x_plane, y_plane, weights),
        np.array([(*b, variants.index(k)) for b, k in zip(blocks, kinds, strict=True)], np.int64),
        np.array([*sorted(openers), len(blocks)], np.int64),
        *product,
    )


@remembered
def _plan_filters(channels: int, filters: int, windows: Windows, back: bool) -> tuple[int, Array]:
    taps = tuple(axis.taps for axis in patches.axes(windows))
    table = patches.of_filters(channels, filters, windows)
    return transform(FLOAT32, ("filter", taps, back)), table if back else table[
        _shuffled(len(table))
    ]


def _transform_filters(
    filters: Array, windows: Windows, planes: Array | None, not_finite: Array
) -> Array:
    """Into new planes, or back from the given ones."""
    channels, count = filters.shape[2:]
    address, table = _plan_filters(channels, count, windows, planes is not None)
    if planes is None:
        planes = memory.empty((PLANES, _spaced(len(table) * count)), FLOAT32)
    outside, zeros = np.zeros((2, count), FLOAT32)
    sides = filters, table, 0, count, planes, planes.shape[1]
    launch(address, len(table), *sides, outside, len(table), 0, 1, zeros, not_finite, 0)
    return planes


def _prepared(weight: Array, windows: Windows) -> tuple[Array, ...]:
    """The filters' planes, and the weights as `mending` reads them."""
    filters = layout.contiguous(weight.transpose(2, 3, 1, 0))
    planes = _transform_filters(filters, windows, None, np.zeros(1, np.int64))
    phases, _ = _of_taps(windows)
    sizes = planes[SIZES, : (phases.max() + 1) * filters[0, 0].size]
    mending.allow_for_copies(sizes.reshape(-1, len(weight)))
    return planes, layout.copy_as(filters.transpose(0, 1, 3, 2))


def _run(
    x: Array, y: Array, windows: Windows, weight: Array | None, bias: Any, not_finite: Array
) -> tuple[Array, Array]:
    """The filters' planes, and `least_sizes`. Without `weight` those are of its gradient."""
    threads = get_num_threads()
    tasks, room, size, *plan = _plan(x.shape, y.shape, windows, weight is None, threads)
    if weight is None:
        planes = weights = memory.empty((tasks, PLANES, size), FLOAT32)
    else:
        planes, weights = derived(weight, windows.stride, lambda: _prepared(weight, windows))
    zeros = np.zeros(max(x.shape[3], y.shape[3]), FLOAT32)
    bias = zeros if bias is None else layout.contiguous(bias)
    scratch = memory.empty((room,), FLOAT32)
    queues = memory.empty((threads * PLANES * y.shape[3],), np.dtype(np.int64))
    patience = np.array([int(MOST_MENDED * y.size)], np.int64)
    arrays = x, y, planes, scratch, zeros, bias, not_finite, patience, weights, queues
    launch(_run_blocks(FLOAT32), tasks, *arrays, *plan, team=threads)
    return planes, plan[0]


def forward(x: Array, weight: Array, bias: Array | None, windows: Windows, out: Array) -> bool:
    """Fill `out`, and say whether that succeeded."""
    not_finite = np.zeros(1, np.int64)
    _run(x, out, windows, weight, bias, not_finite)
    return not not_finite[0]


_of_taps = remembered(patches.of_taps)


def to_weight(x: Array, y: Array, windows: Windows) -> Array | None:
    not_finite = np.zeros(1, np.int64)
    parts, least = _run(x, y, windows, None, None, not_finite)
    planes = sums.of_parts(parts)
    out = memory.empty((*windows.size, x.shape[3], y.shape[3]), FLOAT32)
    _transform_filters(out, windows, planes, not_finite)
    if not_finite[0]:
        return None
    phases, places = _of_taps(windows)
    size = out[0, 0].size
    errors = planes[SIZES, : (phases.max() + 1) * size].reshape(-1, size)
    by_tap = out.reshape(-1, size), errors[phases] if phases.any() else errors, least[places, None]
    return out if mending.mend_weights(*by_tap, x, y, windows) else None
