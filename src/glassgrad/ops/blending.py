"""Weighted sums of slices along an axis, by which images are resized.

A product with a matrix would do the same, but its zeros would spread a NaN over the whole axis.
"""

from typing import Any

import numpy as np

from glassgrad.arrays import Array, Shape
from glassgrad.engine import Kind, Op, Value
from glassgrad.kernels import tuned


@tuned("rows.blend")
def _blend(
    x: Array, axis: int, sources: Array, targets: Array, weights: Array, count: int
) -> Array:
    out = np.zeros((*x.shape[:axis], count, *x.shape[axis + 1 :]), x.dtype)
    weights = weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    before: Any = (slice(None),) * axis
    while len(targets):  # each round adds one term to every target that has any left
        served, terms = np.unique(targets, return_index=True)
        out[*before, served] += x.take(sources[terms], axis) * weights[terms]
        sources, targets, weights = (np.delete(a, terms, 0) for a in (sources, targets, weights))
    return out


def _blend_back(
    g: Value, axis: int, sources: Array, targets: Array, weights: Array, shape: Shape
) -> Value:
    return blend(g, axis, targets, sources, weights, shape[axis])


# The result has `count` slices. Slice `targets[i]` gets `weights[i]` times x's slice `sources[i]`.
blend: Op = Op(
    "blend",
    _blend,
    Kind.MASKS,
    x=_blend_back,
    axis=None,
    sources=None,
    targets=None,
    weights=None,
    count=None,
)
