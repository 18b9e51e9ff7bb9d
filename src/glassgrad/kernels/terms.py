"""The terms of weighted sums of slices, in the order in which they are added. Needs no Numba."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class Terms:
    """From `side` slices to `count`: slice `targets[i]` gets `weights[i]` times `sources[i]`.

    They are sorted by target, and those of target t run from `starts[t]` to `starts[t + 1]`.
    """

    def __init__(self, sources: Array, targets: Array, weights: Array, side: int, count: int):
        order = np.argsort(targets, stable=True)
        self.sources, self.targets, self.weights = sources[order], targets[order], weights[order]
        self.side, self.count = side, count
        self.starts = np.bincount(targets + 1, minlength=count + 1).cumsum()

    @functools.cached_property
    def transposed(self) -> Terms:
        return Terms(self.targets, self.sources, self.weights, self.count, self.side)
