"""Refusing a higher derivative that would otherwise come out wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.engine import Node, Op, Value, state
from glassgrad.engine.op import Edges
from glassgrad.tensors import Tensor
from glassgrad.tensors.convert import exits


class NotDifferentiable(RuntimeError):
    """A derivative was asked of a gradient whose graph is incomplete."""


class Cuts:
    """After a `with` block, `found` says whether any of its work went unrecorded."""

    def __enter__(self) -> "Cuts":
        self.exits, self.before = exits.count, state.watchers
        state.watchers = (*self.before, self)
        return self

    def __exit__(self, *error: object) -> None:
        state.watchers = self.before
        self.found = exits.count != self.exits

    def forward(self, op: Op, inputs: Sequence[Any], out: Any, node: Node | None) -> None:
        exits.count += not state.recording

    def backward(self, node: Node, grad: Any, sent: Sequence[Any]) -> None:
        pass


class _Refusal(Op):
    """`(x, message, *others)` is x. Asking how it depends on the others raises."""

    def save(self, values: list[Any], parents: Edges) -> Any:
        return values[1]

    def revive(self, node: Node, wrap: Any) -> Any:
        return node.saved

    def pull(self, g: Value, saved: Any, parents: Edges) -> list[Value]:
        if any(position for position, _ in parents):
            raise NotDifferentiable(saved)
        return [g]


_refusal = _Refusal("once_differentiable", lambda x, *_: x)


def refusing(grad: Tensor, behind: Sequence[Node], message: str) -> Tensor:
    """`grad`, which depends on the nodes `behind` in a way that was not recorded."""
    return _refusal(grad, message, *[grad._wrap(np.zeros(()), node) for node in behind])
