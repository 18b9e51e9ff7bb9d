"""Sums and maxima along axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.kernels import elementwise
from glassgrad.kernels.elementwise import Formula, Reducer
from glassgrad.kernels.layout import Array, Shape

SUM, LARGEST, SMALLEST = (
    Reducer(np.add, 0),
    Reducer(np.maximum, -np.inf),
    Reducer(np.minimum, np.inf),
)


def _same(x: Any) -> Any:
    return x


def _reduce(reducer: Reducer, formula: Formula, axes: Shape, args: Sequence[Any]) -> Array | None:
    plan = elementwise.plan(formula, elementwise.describe(args), reducer, axes)
    return plan.finish(*elementwise.run(plan, args)) if plan and plan.finish else None


def sum_of(formula: Formula, axes: Shape, *operands: Any) -> Array | None:
    return _reduce(SUM, formula, axes, operands)


def total(x: Array, axes: Shape) -> Any:
    return _reduce(SUM, _same, axes, [x])


def largest(x: Array, axes: Shape) -> Array | None:
    return _reduce(LARGEST, _same, axes, [x])


def all_finite(x: Array) -> bool | None:
    """A sum is finite only if every term is. One that is not may just have overflowed."""
    summed = total(x, tuple(range(x.ndim)))
    return True if summed is not None and abs(summed.item()) < np.inf else None


def of_parts(parts: Array) -> Array:
    """The sum along the first axis."""
    summed: Array = parts if len(parts) == 1 else total(parts, (0,))
    return summed.reshape(parts.shape[1:])
