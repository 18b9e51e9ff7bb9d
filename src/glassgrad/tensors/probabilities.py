"""Keeping the logits of a softmax or sigmoid, so that a later `log` is exact.

In float32 `sigmoid(20)` is exactly 1 and `softmax([0, 200])[0]` exactly 0. Their logarithms
are ordinary numbers all the same, and can be had from the logits.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glassgrad.arrays import Axes
from glassgrad.engine import Op
from glassgrad.ops import activations, likelihood, reductions
from glassgrad.tensors.aliasing import Steps, replay

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor


class Logits(NamedTuple):
    values: Tensor
    axes: Axes | None  # of the softmax; None for a sigmoid
    complement: bool = False  # 1 - sigmoid
    steps: Steps = None  # indexing and reshaping since


def remember(p: Tensor, logits: Tensor, axes: Axes | None) -> Tensor:
    # A tensor of its own, in case the caller writes to the logits.
    p._logits = Logits(p._wrap(logits._data, p._node and logits._node), axes)
    return p


def carry(source: Tensor, result: Tensor, op: Op, argument: Any) -> Tensor:
    """Pass the logits on to `result`, which is `op(source, argument)`."""
    if logits := source._logits:
        result._logits = logits._replace(steps=(op, argument, logits.steps))
    return result


def carry_to_complement(source: Tensor, result: Tensor) -> None:
    if (logits := source._logits) and logits.axes is None:
        result._logits = logits._replace(complement=not logits.complement)


def log(p: Tensor, logits: Logits) -> Tensor:
    bypass = p._node is not None and np.any(likelihood.underflows(p._data))
    z: Any = logits.values if bypass else logits.values._data
    if logits.axes is not None:
        exact = reductions.log_softmax(z, logits.axes)
    else:
        exact = -activations.softplus(z if logits.complement else -z)
    return likelihood.log_probability(p, replay(logits.steps, exact))
