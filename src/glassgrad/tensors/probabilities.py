"""Keeping the logits of a softmax or sigmoid, so that a later `log` is exact.

In float32 `sigmoid(20)` is exactly 1 and `softmax([0, 200])[0]` exactly 0. Their logarithms
are ordinary numbers all the same, and can be had from the logits.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from glassgrad.arrays import Axes
from glassgrad.engine import Op
from glassgrad.ops import activations, likelihood
from glassgrad.ops.shaping import cast
from glassgrad.ops.softmax import log_softmax
from glassgrad.tensors.aliasing import Steps, replay
from glassgrad.tensors.convert import DType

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


def _exact_log(logits: Logits, z: Any, dtype: DType) -> Any:
    z = z if z.dtype is dtype else cast(z, dtype)
    if logits.axes is not None:
        return replay(logits.steps, log_softmax(z, logits.axes))
    return replay(logits.steps, -activations.softplus(z if logits.complement else -z))


def widened(x: Tensor, dtype: DType) -> Tensor:
    """x in a wider dtype. Probabilities get back the digits that they had lost to rounding."""
    wide = cast(x, dtype)
    if logits := x._logits:
        wide._data, wide._logits = np.exp(_exact_log(logits, logits.values._data, dtype)), logits
    return wide


def log(p: Tensor, logits: Logits) -> Tensor:
    # Here 1 / p², which a second derivative needs, is about to leave the dtype's range.
    small = p._data < float(np.finfo(logits.values.dtype).tiny) ** 0.4
    z = logits.values if p._node is not None and small.any() else logits.values._data
    return likelihood.log_probability(p, _exact_log(logits, z, p.dtype), small)
