"""Weighted sums of slices along an axis, by which images are resized.

A product with a matrix would do the same, but its zeros would spread a NaN over the whole axis.
"""

from typing import Any

import numpy as np

from glassgrad.engine import SETTING, Kind, Op
from glassgrad.geometry import Array, Terms
from glassgrad.kernels.dispatch import tuned
from glassgrad.unfolding import STEPS


@tuned("rows.blend", lambda x, axis, terms: STEPS * x.size)
def _blend(x: Array, axis: int, terms: Terms) -> Array:
    out = np.zeros((*x.shape[:axis], terms.count, *x.shape[axis + 1 :]), x.dtype)
    weights = terms.weights.astype(x.dtype).reshape(-1, *[1] * (x.ndim - axis - 1))
    before: Any = (slice(None),) * axis
    lengths = np.diff(terms.starts)
    for turn in range(lengths.max()):
        (served,) = (lengths > turn).nonzero()
        at = terms.starts[served] + turn
        out[*before, served] += x.take(terms.sources[at], axis) * weights[at]
    return out


blend: Op = Op(
    "blend",
    _blend,
    Kind.MASKS,
    x=lambda g, axis, terms: blend(g, axis, terms.transposed),
    axis=SETTING,
    terms=SETTING,
)
