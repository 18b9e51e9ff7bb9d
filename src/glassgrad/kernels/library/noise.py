"""Random bits for dropout."""

from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Array
from glassgrad.kernels.codegen import lanes
from glassgrad.kernels.codegen.compiler import Table, kernel, traced
from glassgrad.kernels.library.layout import TASK_SIZE
from glassgrad.kernels.runtime import memory
from glassgrad.kernels.runtime.threads import launch
from glassgrad.splitmix import splitmix

WORDS = np.dtype(np.uint64)
_STEPS = np.arange(lanes.lanes_in(WORDS))
_TASK_WORDS = TASK_SIZE // 4


class Noise(NamedTuple):
    out: Table
    steps: Table
    size: int
    seed: int


@traced
def _fill_piece(p: Any, start: Any, stop: Any) -> None:
    width = len(_STEPS)
    steps, seed = p.steps.load(None, width), p.seed.splat(width)
    for at, count in lanes.vectors(start, stop, width):
        (p.out + at).store(splitmix(steps + at.splat(width), seed), count)


@kernel(Noise)
def _fill(task: int, thread: int, args: Any) -> None:
    p = args[0]
    _fill_piece(p, task * _TASK_WORDS, min((task + 1) * _TASK_WORDS, p.size))


def random_words(seed: int, count: int) -> Array:
    out = memory.empty((count,), WORDS)
    launch(_fill(WORDS), -(-count // _TASK_WORDS), out, _STEPS, count, seed)
    return out
