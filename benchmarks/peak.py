"""The processor's peak in float32: multiplying and adding in registers alone, on all cores."""

import math
from typing import NamedTuple

import numpy as np

from glassgrad.engine import Observer, observing
from glassgrad.kernels.codegen.compiler import Floats, kernel, traced
from glassgrad.kernels.codegen.lanes import Cell, lanes_in, span
from glassgrad.kernels.dispatch import get_num_threads
from glassgrad.kernels.runtime.threads import launch

SUMS, TURNS = 12, 500_000


class Spin(NamedTuple):
    values: Floats


@traced
def _multiply_and_add(p, task):
    factor = p.values.splat()
    sums = [Cell((p.values + at).splat()) for at in range(SUMS)]
    for _ in span(0, TURNS):
        for total in sums:
            total.now = (total.now * factor + factor).pinned()
    p.values[SUMS + task] = sum([total.now for total in sums], factor)


@kernel(Spin)
def _spin(task, thread, args):
    _multiply_and_add(args[0], task)


def operations():
    return 2 * get_num_threads() * TURNS * SUMS * lanes_in(np.float32)


def run():
    values = np.zeros(SUMS + get_num_threads(), np.float32)
    launch(_spin(values.dtype), get_num_threads(), values)


class _Counting(Observer):
    sees_rules, operations = True, 0

    def forward(self, op, args, out):
        if op.name in ("matmul", "linear"):
            self.operations += 2 * out.numel() * args[0].shape[-1]
        elif op.name.startswith("conv"):
            places = {"conv2d": (-1, 1), "conv_transpose2d": (0, 1), "conv2d_weight": (1, -1)}
            maps, weight = ((*args, out)[at].shape for at in places[op.name])
            self.operations += 2 * math.prod(maps) * math.prod(weight[1:])


def operations_of(step):
    """The multiplications and additions in a step's products, were they all done directly."""
    with observing(counting := _Counting()):
        step()
    return counting.operations
