"""Padding the edges of a tensor."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.ops import elementwise, indexing, shaping
from glassgrad.tensors.core.tensor import Tensor, as_tensor
from glassgrad.tensors.functions.elementwise import fitting

_MODES = ("constant", "reflect", "replicate", "circular")


def _sources(size: int, before: int, after: int, mode: str) -> Any:
    """For each place along a padded dimension, the place that it is copied from."""
    places = np.arange(-before, size + after)
    if mode == "replicate" and size:
        return places.clip(0, size - 1)
    if mode == "reflect" and max(before, after) < size:
        return size - 1 - abs(size - 1 - abs(places))
    start, kept = max(-before, 0), size + min(before, 0) + min(after, 0)
    if mode == "circular" and max(before, after, 1) <= kept:
        return start + (places - start) % kept
    raise ValueError(f"A dimension of size {size} is too short for {mode} padding {before, after}.")


def _border(x: Tensor, axis: int, width: int, fill: Tensor) -> Tensor:
    return shaping.broadcast(fill, (*x.shape[:axis], max(width, 0), *x.shape[axis + 1 :]))


def pad(
    x: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None
) -> Tensor:
    """Widen the last dimension by `pad[0]` and `pad[1]`, the one before by the next two, and so on.

    A negative width cuts. `mode` is "constant" (with `value`, or 0), "reflect", "replicate" or
    "circular".

    >>> pad(as_tensor([1, 2, 3]), (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    """
    x, widths = elementwise.clone(as_tensor(x)), list(map(operator.index, pad))
    if mode not in _MODES:
        raise ValueError(f"pad's mode must be one of {_MODES}, not {mode!r}.")
    if value and mode != "constant":
        raise ValueError(f"{mode} padding takes no value.")
    if len(widths) % 2 or len(widths) > 2 * x.ndim:
        raise ValueError(f"pad needs two widths for each padded dimension of {x.shape}, not {pad}.")
    fill = fitting(0 if value is None else value, x)
    sources: list[Any] = []
    for axis, before, after in zip(range(x.ndim)[::-1], widths[::2], widths[1::2], strict=False):
        size, leading = x.shape[axis], (slice(None),) * axis
        if size + min(before, 0) + min(after, 0) < 0:
            raise ValueError(f"A padding of {before, after} cuts more than a size of {size}.")
        if min(before, after) < 0 and mode == "constant":
            x = indexing.index(x, (*leading, slice(max(-before, 0), size + min(after, 0))))
        if mode != "constant":
            sources.insert(
                0, _sources(size, before, after, mode) if before or after else np.arange(size)
            )
        elif max(before, after) > 0:
            parts = _border(x, axis, before, fill), x, _border(x, axis, after, fill)
            x = shaping.cat(axis, *parts)  # type: ignore[assignment]
    if not sources:
        return x
    # With the padded dimensions as one, a single pass picks every element.
    outer, sides = x.shape[: -len(sources)], x.shape[-len(sources) :]
    places = np.arange(math.prod(sides)).reshape(sides)[np.ix_(*sources)]
    flat = indexing.index(shaping.reshape(x, (*outer, math.prod(sides))), (..., places.ravel()))
    return shaping.reshape(flat, (*outer, *places.shape))
