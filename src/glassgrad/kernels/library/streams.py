"""Products of a large matrix and a few rows, as a dense layer has with a small batch.

Each element of the large matrix is used only a few times, so the time goes into fetching it.
Memory is several times quicker read from end to end than strip by strip. So each job here has a
contiguous piece of the matrix, and asks for what follows in order while it works.
"""

from typing import Any

import numpy as np

from glassgrad.kernels.codegen.lanes import lanes_in
from glassgrad.kernels.library.contraction import ROW_UNIT, TILE_ROWS, WIDEST, Job, Tasks, cuts

LARGE = 2**17  # elements
FEW = 128


def _paced(job: Job, dtype: np.dtype[Any]) -> Job:
    """Spread the requests for a piece evenly over the steps of the job's tiles."""
    vectors = -(-job.n // lanes_in(dtype))
    tiles = sum(-(-job.m // TILE_ROWS[width]) for _, width in cuts(vectors, -(-vectors // WIDEST)))
    size = job.n * (job.m if job.of_out else job.k)
    return job._replace(pace=-(-size // (tiles * job.k)))


def reading_rows(m: int, n: int, k: int, threads: int, dtype: np.dtype[Any]) -> Tasks:
    """Each thread takes some rows of a contiguous b, and has its own part of `out` to sum into."""
    if m > FEW or k * n < LARGE or k < 4 * m * threads:
        return []
    return [
        [_paced(Job(m, n, length, b=first * n, out=part * m * n, steps=first), dtype)]
        for part, (first, length) in enumerate(cuts(k, threads))
    ]


def reading_columns(m: int, n: int, k: int, threads: int, dtype: np.dtype[Any]) -> Tasks:
    """Each task takes a strip of a b whose transpose is contiguous."""
    strips = cuts(n, n, WIDEST * lanes_in(dtype))
    if m > FEW or k * n < LARGE or len(strips) < 4 * threads:
        return []
    return [
        [_paced(Job(m, width, k, b=left * k, out=left, bias=left, lead=width * k), dtype)]
        for left, width in strips
    ]


def writing(m: int, n: int, k: int, threads: int, dtype: np.dtype[Any]) -> Tasks:
    """Each task takes a band of a contiguous `out`."""
    bands = cuts(m, m, 2 * ROW_UNIT)
    if k > FEW or m * n < LARGE or len(bands) < 4 * threads:
        return []
    return [
        [_paced(Job(height, n, k, rows=top, lead=(top + height) * n, of_out=1), dtype)]
        for top, height in bands
    ]
