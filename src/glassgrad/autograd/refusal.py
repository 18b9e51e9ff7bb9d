"""Refusing a higher derivative that would otherwise come out wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.engine import Edges, Node, Observer, Op, Value, state
from glassgrad.ops.variants import Untracked
from glassgrad.tensors import Tensor


class NotDifferentiable(RuntimeError):
    """A derivative was asked of a gradient whose graph is incomplete."""


class Cuts(Observer):
    """`found` says whether floats left the graph or, with `unrecorded`, were computed off it."""

    needs_values = False

    def __init__(self, unrecorded: bool) -> None:
        self.unrecorded, self.found = unrecorded, False

    def read(self, x: Any) -> None:
        self.found |= x._data.dtype.kind == "f"

    def forward(self, op: Op, args: Sequence[Any], result: Any) -> None:
        if self.unrecorded and not state.recording and not isinstance(op, Untracked):
            self.found = True


class _Refusal(Op):
    """`(x, message, *others)` is x. Asking how it depends on the others raises."""

    def save(self, values: list[Any], parents: Edges) -> Any:
        return values[1]

    def vjp(self, g: Value, saved: Any, parents: Edges) -> list[Value]:
        if any(position for position, _ in parents):
            raise NotDifferentiable(saved)
        return [g]


_refusal = _Refusal("once_differentiable", lambda x, *_: x)


def refusing(grad: Tensor, behind: Sequence[Node], message: str) -> Tensor:
    """`grad`, which depends on the nodes `behind` in a way that was not recorded."""
    return _refusal(grad, message, *[grad._wrap(np.zeros(()), node) for node in behind])
