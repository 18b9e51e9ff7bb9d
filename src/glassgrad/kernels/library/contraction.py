"""The one product behind matmul, convolution and their gradients.

    out[places[i] + j] = bias[j] + sum over k of a[rows[i] + steps[k]] * b[k, j]

Strides, dilation, groups and transposes are all in the tables `rows`, `steps` and `places`. A
tile of `out` stays in vector registers while k runs. In a depthwise product, `a` moves on with j.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Array
from glassgrad.kernels.codegen.compiler import Fixed, Floats, Table, kernel, traced
from glassgrad.kernels.codegen.lanes import (
    FUSES,
    REGISTERS,
    Cell,
    Pointer,
    either,
    lanes_in,
    least,
    select,
    span,
    when,
)
from glassgrad.kernels.library import layout
from glassgrad.kernels.runtime.threads import launch

# The rows of a tile, by its width in vectors. With b's vectors they fill the registers. More than
# eight rows would leave too few integer registers for their offsets.
TILE_ROWS = {4: 6, 3: 8, 2: 8, 1: 8} if REGISTERS == 32 else {3: 4, 2: 6, 1: 8}
if not FUSES:  # Each product then needs a register of its own.
    del TILE_ROWS[3]
WIDEST = max(TILE_ROWS)
ROW_UNIT = 24  # a multiple of every tile's rows
CACHE_LINE = 64  # bytes
DEPTH = 256  # how far k runs before the tile is stored
# With few rows the time goes into reading b, which is quickest along a few of its rows at a time.
FEW_ROWS = SHALLOW = 64
TASK_WORK = 2**19  # multiplications; less is not worth handing to another core


class Job(NamedTuple):
    """A block of the product. All but the sizes are offsets into `Product`'s arrays."""

    m: int
    n: int
    k: int
    a: int = 0
    b: int = 0
    out: int = 0
    rows: int = 0
    bias: int = 0
    accumulate: int = 0
    steps: int = 0
    # For `streams`: how many elements to ask for at each k, starting how far on (0 for a pass
    # over k), and whether they are of out or of b.
    pace: int = 0
    lead: int = 0
    of_out: int = 0


class Product(NamedTuple):
    a: Floats
    b: Floats
    out: Floats
    bias: Floats
    has_bias: int
    rows: Table
    steps: Table
    places: Table
    jobs: Table
    firsts: Table  # each task's first job, and one past the last
    b_row: int
    b_column: int  # one of these two strides is 1
    b_size: int
    depthwise: Fixed


JOB_FIELDS = len(Job._fields)


def _pack_rows(panel: Pointer, b: Pointer, p: Any, depth: Any, columns: Any, vectors: int) -> None:
    """Copy a strip of b into whole, aligned vectors that follow one another."""
    width = vectors * b.lanes
    for k in span(0, depth):
        for at in range(0, width, b.lanes):
            count = columns - at if at + b.lanes == width else None
            (panel + k * width + at).store((b + k * p.b_row + at).load(count))


def _pack_columns(panel: Pointer, b: Pointer, p: Any, depth: Any, columns: Any, width: Any) -> None:
    """The same, where it is b's columns that are contiguous."""
    lanes = b.lanes
    for at in span(0, columns, lanes):
        for k in span(0, depth, lanes):
            source = b + at * p.b_column + k
            for line in range(lanes, 2 * lanes):
                (source + line * p.b_column).prefetch()
            tile = layout.transpose_tile(source, p.b_column, columns - at, depth - k)
            for line, values in enumerate(tile):
                (panel + (k + line) * width + at).store(values)


def _asking_ahead(depth: Any, stream: Pointer, pace: Any, wide: bool) -> Iterator[Any]:
    """The steps of k, with `pace` elements of a stream asked for at each, or all at the start."""
    line = CACHE_LINE // stream.dtype.itemsize
    for at in () if wide else span(0, pace * depth, line):
        (stream + at).prefetch()
    for streaming in either(pace > 0) if wide else [False]:
        for k in span(0, depth):
            for at in span(0, pace, line) if streaming else ():
                (stream + k * pace + at).prefetch()
            yield k


def _tiles(p: Any, job: Any, b: Pointer, b_row: Any, vectors: int, strip: Any) -> None:
    """Work down a strip of `vectors` vectors, one tile at a time."""
    column, columns, start, depth, stream = strip
    lanes, height = b.lanes, TILE_ROWS[vectors]
    parts = [(at * lanes, None) for at in range(vectors - 1)]
    parts.append(((vectors - 1) * lanes, columns - (vectors - 1) * lanes))
    a, out = p.a + job.a + (column if p.depthwise else 0), p.out + job.out + column
    steps, opening = p.steps + (job.steps + start), job.steps + start < 1
    bias, biased = p.bias + job.bias + column, select((p.has_bias > 0) & opening, columns, 0)

    for top in span(0, job.m, height):
        ahead, stream.now = stream.now, stream.now + job.pace * depth
        # Past the last row the tile repeats it, and does not store it.
        numbers = [job.rows + least(top + i, job.m - 1) for i in range(height)]
        for number in numbers:
            for at in range(0, vectors * lanes, CACHE_LINE // b.dtype.itemsize):
                (out + p.places[number] + at).prefetch(1)
        rows = [p.rows[number] for number in numbers]
        biases = [(bias + at).load(biased - at) for at, _ in parts]
        tile = [[Cell(each) for each in biases] for _ in rows]
        # Only the widest tiles have loads to spare for asking ahead while k runs.
        for k in _asking_ahead(depth, ahead, job.pace, vectors == 4):
            factors = [(b + k * b_row + at).load() for at, _ in parts]
            source = a + steps[k]
            for row, sums in zip(rows, tile, strict=True):
                scalar = None if p.depthwise else (source + row).splat()
                for total, factor, (at, count) in zip(sums, factors, parts, strict=True):
                    value = (source + row + at).load(count) if scalar is None else scalar
                    total.now = (total.now + value * factor).pinned()
        for adding in either((job.accumulate > 0) | (start > 0)):
            for i, sums in enumerate(tile):
                with when(top + i < job.m):
                    place = out + p.places[job.rows + top + i]
                    for total, (at, count) in zip(sums, parts, strict=True):
                        value = total.now + (place + at).load(count) if adding else total.now
                        (place + at).store(value, count)


def _strips(n: Any, lanes: int) -> Iterator[tuple[Any, Any]]:
    """The first column and the vectors of each. The last two are alike, as thin tiles are slow."""
    whole = (n + lanes - 1) // lanes
    done = Cell(whole.like(0))
    for _ in span(0, whole, WIDEST):
        left = whole - done.now
        vectors = select(left > WIDEST, least((left + 1) >> 1, WIDEST), left)
        yield done.now * lanes, vectors
        done.now += vectors


@traced
def _do_job(p: Any, at: Any, depth: Any) -> None:
    job: Any = Job(*[p.jobs[at + field] for field in range(JOB_FIELDS)])
    lanes = p.b.lanes
    panel = p.b.scratch((DEPTH + lanes) * WIDEST * lanes)
    lead = select(job.lead > 0, job.lead, depth * job.n)
    stream = Cell(select(job.of_out > 0, p.out + job.out, p.b + job.b) + lead)
    for start in span(0, job.k, depth):
        here = least(job.k - start, depth)
        for column, vectors in _strips(job.n, lanes):
            columns = least(job.n - column, vectors * lanes)
            first = job.b + start * p.b_row + column * p.b_column
            b, transposed = p.b + first, p.b_column > 1
            # Lanes past the strip's last column may hold anything, but must lie inside b.
            last = first + (here - 1) * p.b_row + vectors * lanes
            overhangs = (columns < vectors * lanes) & ((last > p.b_size) | (p.b_row < 0))
            # Rows of b that lie far apart evict each other from the cache if they are reread.
            scattered = (p.b_row > WIDEST * lanes) & (job.m > FEW_ROWS)
            packed = transposed | overhangs | scattered
            with when(transposed):
                _pack_columns(panel, b, p, here, columns, vectors * lanes)
            source, b_row = select(packed, panel, b), select(packed, vectors * lanes, p.b_row)
            strip = column, columns, start, here, stream
            for width in TILE_ROWS:
                with when((vectors >= width) & (vectors <= width)):
                    with when(packed & ~transposed):
                        _pack_rows(panel, b, p, here, columns, width)
                    _tiles(p, job, source, b_row, width, strip)


@kernel(Product)
def product(task: int, thread: int, args: Any) -> None:
    p = args[0]
    for job in range(p.firsts[task], p.firsts[task + 1]):
        at = job * JOB_FIELDS
        m, n, k = p.jobs[at], p.jobs[at + 1], p.jobs[at + 2]
        depth = SHALLOW if m <= FEW_ROWS and n > 64 and p.b_column == 1 else DEPTH
        passes = (k + depth - 1) // depth
        _do_job(p, at, (k + passes - 1) // passes)


class Plan(NamedTuple):
    """The tables of a `Product`."""

    rows: Array
    steps: Array
    places: Array
    jobs: Array
    firsts: Array
    b_row: int
    b_column: int
    b_size: int


Tasks = Sequence[Sequence[Job]]


def make_plan(rows: Array, steps: Array, places: Array, tasks: Tasks, *b_strides: int) -> Plan:
    """`tabulate`, with little work left to one thread."""
    if sum(job.m * (job.n + 15) * job.k for task in tasks for job in task) < TASK_WORK:
        tasks = [[job for task in tasks for job in task]]
    return tabulate(rows, steps, places, tasks, *b_strides)


def tabulate(
    rows: Array, steps: Array, places: Array, tasks: Tasks, b_row: int, b_column: int = 1
) -> Plan:
    jobs = np.array([job for task in tasks for job in task], np.int64)
    b_size = max(job.b + (job.k - 1) * b_row + job.n for task in tasks for job in task)
    firsts = np.cumsum([0, *map(len, tasks)], dtype=np.int64)
    return Plan(rows, steps, places, jobs, firsts, b_row, b_column, b_size)


def cuts(size: int, pieces: int, unit: int = 1) -> list[tuple[int, int]]:
    """The start and length of at most `pieces` even pieces, cut at multiples of `unit`."""
    units = -(-size // unit)
    pieces = max(1, min(pieces, units))
    ends = [min(size, units * piece // pieces * unit) for piece in range(pieces + 1)]
    return [(start, end - start) for start, end in pairwise(ends)]


def divide(
    job: Job, copies: int, threads: int, dtype: np.dtype[Any], b_column: int = 1, a_column: int = 0
) -> Iterator[Job]:
    """Cut a job so that `copies` like it keep every thread busy, and `a` stays in the cache."""
    lanes = lanes_in(dtype)
    bands = -(-job.m // 384)
    streaming = job.m <= FEW_ROWS and b_column == 1
    wanted = threads if threads == 1 or streaming else 4 * threads
    strips = -(-job.n // (WIDEST * lanes))
    pieces = min(-(-wanted // (copies * bands)), strips)
    even = strips <= 2 * pieces and job.n % (WIDEST * lanes)
    columns = cuts(job.n, pieces, lanes if even else WIDEST * lanes)
    # More bands would each read b again, so they are cut only to even out the threads' shares.
    while (tasks := copies * bands * len(columns)) < wanted and tasks % threads:
        bands += 1
    for top, m in cuts(job.m, bands, ROW_UNIT if job.m >= 4 * ROW_UNIT * bands else 8):
        for left, n in columns:
            yield job._replace(
                m=m,
                n=n,
                a=job.a + left * a_column,
                b=job.b + left * b_column,
                out=job.out + left,
                rows=job.rows + top,
                bias=job.bias + left,
            )


def multiply(
    plan: Plan, a: Array, b: Array, out: Array, bias: Array | None = None, depthwise: bool = False
) -> None:
    biases = (out, 0) if bias is None else (layout.contiguous(bias), 1)
    launch(product(a.dtype, depthwise), len(plan.firsts) - 1, a, b, out, *biases, *plan, 0)
