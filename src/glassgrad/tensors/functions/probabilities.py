"""Keeping the logits of a softmax or sigmoid, so that a later `log` is exact.

In float32 `sigmoid(20)` is exactly 1 and `softmax([0, 200])[0]` exactly 0. Their logarithms
are ordinary numbers all the same, and can be had from the logits.
"""

from typing import Any, NamedTuple

import numpy as np

from glassgrad.engine import Op
from glassgrad.geometry import Axes, DType
from glassgrad.ops import activations, likelihood
from glassgrad.ops.indexing import is_small_part
from glassgrad.ops.shaping import cast
from glassgrad.ops.softmax import log_softmax
from glassgrad.tensors.core.tensor import Tensor, wrap
from glassgrad.tensors.core.views import Steps, replay


class Logits(NamedTuple):
    values: Tensor
    axes: Axes | None  # of the softmax; None for a sigmoid
    complement: bool = False  # 1 - sigmoid
    steps: Steps = None  # indexing and reshaping since
    logs: Tensor | None = None  # of all the probabilities, once some have been picked
    are_logs: bool = False  # whether `values` are the logarithms of a softmax already


def remember(p: Tensor, logits: Tensor, axes: Axes | None) -> Tensor:
    # A tensor of its own, in case the caller writes to the logits.
    p._logits = Logits(wrap(logits._data, p._node and logits._node), axes)
    return p


def _too_small(p: Tensor, logits: Logits) -> Tensor:
    """Where 1 / p², which a second derivative needs, is about to leave the dtype's range."""
    return p.lt(float(np.finfo(logits.values.dtype).tiny) ** 0.4)


def carry(source: Tensor, result: Tensor, op: Op, argument: Any) -> Tensor:
    """Pass the logits on to `result`, which is `op(source, argument)`."""
    if not (logits := source._logits):
        return result
    steps = op, argument, logits.steps
    result._logits = logits._replace(steps=steps)
    # A few probabilities keep all the logits alive only if their gradient may need them.
    if is_small_part(result, logits.values):
        if logits.axes is None or logits.are_logs:
            result._logits = logits._replace(values=replay(steps, logits.values), steps=None)
        elif result._node is None or not _too_small(result, logits).any():
            if logits.logs is None:
                logs = log_softmax(wrap(logits.values._data), logits.axes)
                logits = source._logits = logits._replace(logs=logs)
            result._logits = Logits(replay(steps, logits.logs), logits.axes, are_logs=True)
    return result


def carry_to_complement(source: Tensor, result: Tensor) -> None:
    if (logits := source._logits) and logits.axes is None:
        result._logits = logits._replace(complement=not logits.complement)


def _exact_log(logits: Logits, dtype: DType, recorded: bool) -> Any:
    z = logits.values if recorded else wrap(logits.values._data)
    z = z if z.dtype is dtype else cast(z, dtype)
    if logits.axes is None:
        return replay(logits.steps, -activations.softplus(z if logits.complement else -z))
    return replay(logits.steps, z if logits.are_logs else log_softmax(z, logits.axes))


def widened(x: Tensor, dtype: DType) -> Tensor:
    """x in a wider dtype. Probabilities get back the digits that they had lost to rounding."""
    wide = cast(x, dtype)
    if logits := x._logits:
        wide._data, wide._logits = _exact_log(logits, dtype, False).exp()._data, logits
    return wide


def log(p: Tensor, logits: Logits) -> Tensor:
    small = _too_small(p, logits)._data
    exact = _exact_log(logits, p.dtype, p._node is not None and bool(small.any()))
    return likelihood.log_probability(p, exact if exact._node else exact._data, small)
