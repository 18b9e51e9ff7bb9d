"""Holding Winograd's results to the precision of a plain sum.

A transform mixes a whole patch, so a result has rounding errors from pixels that its window does
not read. It stands only if the estimate of those is within `TOLERANCE` of the summed sizes of its
own terms. Nearly always the result itself is large enough to show that, or else its first few terms
are. What remains, such as a result whose terms are all zero, is summed directly.
"""

import math
import operator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import types

from glassgrad.geometry import Array
from glassgrad.kernels.codegen import lanes
from glassgrad.kernels.codegen.compiler import Floats, Table, inlined, kernel, traced, traced_as
from glassgrad.kernels.codegen.lanes import Cell, Lanes, span
from glassgrad.kernels.dispatch import fused
from glassgrad.kernels.library import sums
from glassgrad.kernels.library.contraction import DEPTH
from glassgrad.kernels.library.transforms import FLOAT32, SIZES
from glassgrad.kernels.runtime.threads import launch

TOLERANCE = 1e-4
LANES = lanes.lanes_in(FLOAT32)
RUN = 32  # terms from the middle of a window, which get a look of their own


def least_sizes(gains: Array, terms: int, run: int = DEPTH) -> Array:
    """For each pixel, what its terms must add up to, as a multiple of the transform's estimate.

    The product has added `terms` terms, in runs. The factor for that is fitted to the largest
    errors on random, constant and one-pixel patches, with filters of those kinds.
    """
    roundings = 4 + 2 * math.sqrt(min(terms, run) + terms / run)
    roundings *= 1 if lanes.FUSES else 1.5
    return gains.ravel() * np.float32(roundings * 2**-24 / TOLERANCE)


def allow_for_copies(sizes: Array) -> None:
    """Enlarge the squared `sizes`, (channels, filters), of each filter whose channels are alike.

    Adding one number again and again rounds the same way each time, so the errors do not average.
    """
    head = sizes[:24]  # With a stride, copies take turns with those of other taps.
    if np.count_nonzero((head[1:] == head[:-1]) | (head[1:] == head[0])):
        ranked = np.sort(sizes, 0)
        alike = (ranked[1:] == ranked[:-1]) & (ranked[1:] > 0)
        sizes *= np.maximum(alike.sum(0, FLOAT32), 1) ** 2


@traced_as(types.int64)
def _list_doubts(p: Any, image: Any, table: Any, errors: Any, queue: Any) -> Any:
    """Queue each vector of a patch that has outputs too small to vouch for themselves.

    An entry holds the vector's first filter, its pixel and a bit for each such output. No branch
    depends on the numbers, since the processor would often guess it wrongly.
    """
    count = Cell(lanes.Int(lanes.I64(0)))
    for pixel in span(0, p.pixels):
        at, least = p.y_table[table + pixel], (p.least + pixel).splat()
        with lanes.when(at >= 0):
            for first, rest in lanes.vectors(0, p.outputs, LANES):
                outputs = np.abs((p.y + image + at + first).load(rest))
                bits = (outputs < (errors + first).load(rest) * least).bits()
                queue[count.now] = (first << 8 | pixel) << LANES | bits
                count.now += lanes.least(bits, 1)
    return count.now


def _sum_of(term: Any) -> Any:
    @traced_as(types.float32)
    def add_up(x: Any, x_at: Any, weights: Any, weights_at: Any, count: Any) -> Any:
        def terms(at: Any, rest: Any = None) -> Any:
            return term((x + x_at + at).load(rest), (weights + weights_at + at).load(rest))

        total = Cell(Lanes.full(0, FLOAT32))
        for usual in lanes.either((count >= RUN) & (count <= RUN)):
            if usual:
                total.now = sum(map(terms, range(LANES, RUN, LANES)), terms(0))
            else:
                for at, rest in lanes.vectors(0, count, LANES):
                    total.now += terms(at, rest)
        return total.now.total()

    return add_up


_lowest_bit = traced(lambda bits: bits.trailing_zeros(), types.int64)
_sum_of_terms = _sum_of(operator.mul)
_sum_of_sizes = _sum_of(lambda x, weight: np.abs(x * weight))
_sum_of_pixels = _sum_of(lambda x, _: np.abs(x))


@inlined
def _is_empty(p: Any, image: int, table: int, pixel: int) -> bool:
    for tap in range(p.taps):
        at = p.x_table[table + p.slots[pixel * p.taps + tap]]
        if at >= 0 and _sum_of_pixels(p.x, image + at, p.x, image + at, p.channels):
            return False
    return True


@inlined
def _size_of_terms(p: Any, image: int, table: int, pixel: int, f: int, enough: Any) -> Any:
    size = np.float32(0)
    for turn in range(p.taps):
        tap = (p.taps >> 1) - turn  # The middle tap's weights are in the cache.
        tap += p.taps * (tap < 0)
        if size < enough:
            at = p.x_table[table + p.slots[pixel * p.taps + tap]]
            own = (tap * p.outputs + f) * p.channels
            size += _sum_of_sizes(p.x, image + at, p.weights, own, p.channels * (at >= 0))
    return size


@inlined
def _direct(p: Any, image: int, table: int, pixel: int, f: int) -> float:
    total = 0.0
    for tap in range(p.taps):
        at, own = (
            p.x_table[table + p.slots[pixel * p.taps + tap]],
            (tap * p.outputs + f) * p.channels,
        )
        if at >= 0:
            total += _sum_of_terms(p.x, image + at, p.weights, own, p.channels)
    return total


@inlined
def mend_patch(p: Any, patch: int, errors: Any, queue: Any) -> int:
    """Mend a patch of `winograd.Blocks`, given each filter's error. Counts the direct sums."""
    number, place = divmod(patch, p.per_image)
    image, table = number * p.x_size, place * p.phases * SIZES
    count = _list_doubts(p, number * p.y_size, place * p.pixels, errors, queue)
    middle, run = p.taps >> 1, min(RUN, p.channels)
    turn = empty = summed = 0
    while turn < count:
        entry, turn = queue[turn], turn + 1
        pixel, f = entry >> LANES & 255, (entry >> LANES + 8) + _lowest_bit(entry)
        if empty >> pixel & 1:
            continue
        queue[count] = rest = entry & entry - 1
        count += rest & (1 << LANES) - 1 != 0

        at, own = p.x_table[table + p.slots[pixel * p.taps + middle]], middle * p.outputs + f
        enough = errors[f] * p.least[pixel]
        if at >= 0 and _sum_of_sizes(p.x, image + at, p.weights, own * p.channels, run) >= enough:
            continue
        size = _size_of_terms(p, image, table, pixel, f, enough)
        if size < enough:
            summed += 1
            at = number * p.y_size + p.y_table[place * p.pixels + pixel]
            p.y[at + f] = p.bias[f] + (size and _direct(p, image, table, pixel, f))
            if not size and _is_empty(p, image, table, pixel):
                empty |= 1 << pixel
                for f in range(p.outputs):
                    p.y[at + f] = p.bias[f]
    return summed


class Sums(NamedTuple):
    """Adds up the terms of some of the weights' gradients, until their sizes reach `enough`."""

    x: Floats
    y: Floats
    enough: Floats  # counts down
    totals: Floats
    entries: Table  # each weight's place among (taps, channels, filters)
    entry_count: int
    lines: Table  # rows of y, numbered over the whole batch
    spans: Table  # for each entry, where its lines start and end among those
    height: int
    width: int
    channels: int
    rows: int
    columns: int
    filters: int
    window_width: int
    down: int
    across: int
    top: int
    left: int


ENTRIES_A_TASK = 64
SLOWER = 64  # than the direct product, for each term
_FEW_TERMS = 200_000  # are quicker to add up than to search for zeros


@kernel(Sums)
def _add_terms(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for entry in range(task * ENTRIES_A_TASK, min((task + 1) * ENTRIES_A_TASK, p.entry_count)):
        rest, f = divmod(p.entries[entry], p.filters)
        tap, channel = divmod(rest, p.channels)
        top, left = tap // p.window_width - p.top, tap % p.window_width - p.left
        start = max(0, -(left // p.across))
        stop = min(p.columns, (p.width - 1 - left) // p.across + 1)
        total, enough = 0.0, p.enough[entry]
        for turn in range(p.spans[2 * entry], p.spans[2 * entry + 1]):
            image, row = divmod(p.lines[turn], p.rows)
            if 0 <= top + row * p.down < p.height:
                x = ((image * p.height + top + row * p.down) * p.width + left) * p.channels
                y = p.lines[turn] * p.columns * p.filters
                for column in range(start, stop):
                    term = p.x[x + column * p.across * p.channels + channel]
                    term *= p.y[y + column * p.filters + f]
                    total += term
                    enough -= abs(term)
            if enough <= 0:
                break
        p.totals[entry] += total
        p.enough[entry] = enough


@fused
def _needed(out: Any, errors: Any, least: Any) -> Any:
    return np.where(np.abs(out) < errors * least, errors * least, 0)


def _lines_in_use(entries: Array, x: Array, y: Array, windows: Any) -> tuple[Array, Array]:
    """`Sums.lines` and `spans`, without the lines in which a rarely active unit is all zeros."""
    in_x, in_y = (sums.sum_of(np.abs, (2,), each)[:, :, 0] != 0 for each in (x, y))
    rows = np.arange(windows.size[0])[:, None] + np.arange(y.shape[1]) * windows.stride[0]
    rows -= windows.before[0]
    in_x = in_x.take(rows, 1, mode="clip") & ((rows >= 0) & (rows < x.shape[1]))[..., None]
    # A list of lines for each filter, and then for each channel under each row of a window.
    lists = in_y.transpose(2, 0, 1), in_x.transpose(1, 3, 0, 2)
    used = np.concatenate([each.reshape(-1, len(y) * y.shape[1]) for each in lists])
    row, _, channel, f = np.unravel_index(entries, (*windows.size, x.shape[3], y.shape[3]))
    lengths, other = np.count_nonzero(used, 1), y.shape[3] + row * x.shape[3] + channel
    shortest, choices = np.unique_inverse(np.where(lengths[f] < lengths[other], f, other))
    ends = lengths[shortest].cumsum(dtype=np.int64)
    spans = np.stack([ends - lengths[shortest], ends], 1)
    return used[shortest].nonzero()[1].astype(np.int64), spans[choices]


def mend_weights(out: Array, errors: Array, least: Array, x: Array, y: Array, windows: Any) -> bool:
    """Mend the weights' gradient, (taps, weights). False if the direct product would be quicker."""
    needed = _needed(out, errors, least)
    entries = np.flatnonzero(needed > 0)
    enough, totals = needed.take(entries), np.zeros(len(entries), FLOAT32)
    # A few hard examples give most of a gradient, so those go first, each from its middle row.
    rows = y.shape[1]
    images = np.argsort(-np.abs(y[:, rows // 2, y.shape[2] // 2]).sum(1), stable=True)
    lines = (images[:, None] * rows + (np.arange(rows, dtype=np.int64) + rows // 2) % rows).ravel()
    sizes = *x.shape[1:], *y.shape[1:], windows.size[1], *windows.stride, *windows.before
    count, ends = len(lines), [0, len(lines) // 128 + 1, len(lines) // 16 + 1, len(lines)]
    for start, end in pairwise(ends):
        if not len(entries):
            break
        if end < count or len(entries) * count * y.shape[2] < _FEW_TERMS:
            spans = np.tile(np.array([start, end], np.int64), (len(entries), 1))
        else:
            (lines, spans), totals[:] = _lines_in_use(entries, x, y, windows), 0
            enough = needed.take(entries)
        if SLOWER * (spans[:, 1] - spans[:, 0]).sum() > out.size * count:
            return False
        arguments = x, y, enough, totals, entries, len(entries), lines, spans, *sizes
        launch(_add_terms(FLOAT32), -(-len(entries) // ENTRIES_A_TASK), *arguments)
        unsettled = np.flatnonzero(enough > 0)
        entries, enough, totals = entries[unsettled], enough[unsettled], totals[unsettled]
    out.put(entries, totals)
    return True
