"""Keeping NaN out of the gradient of elements that a mask or an index dropped.

In `where(x > 0, sqrt(x), x)` the square root gets gradient 0 at `x = -1`, and its rule
multiplies that by NaN. The element never reached the result, so the right gradient is 0. A
gradient that merely happens to be 0 is no such proof, as `sqrt(x) ** 2` at 0 shows, and so the
dropped elements are traced through the graph. That is done only once a gradient is not finite.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import all_finite
from glassgrad.engine import Edges, Kind, Node, Observer, Pass, Value, unwrap
from glassgrad.engine.unbroadcast import sum_to
from glassgrad.geometry import Array

MASKS, SCALES, MIXES = Kind.MASKS, Kind.SCALES, Kind.MIXES


class Masks(Observer):
    """The nodes whose every use passes through a mask, and which of their elements are used."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.suspects: set[Node] = set()
        self.used: dict[Node, Array] = {}
        self.steps: list[tuple[Node, Any]] = []
        self.whole = set(roots)

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        if any(node.op and node.op.kind is MASKS for node in order):
            self._find_suspects(order)
        inner, suspects = steps.vjp, self.suspects

        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            sent = inner(node, grad, parents)
            if node in suspects:
                return [(edge, self._repaired(node, share)) for edge, share in sent]
            return sent

        return steps._replace(vjp=vjp) if suspects else steps

    def _find_suspects(self, order: Sequence[Node]) -> None:
        for node in reversed(order):
            kind = node.op.kind if node.op else MIXES
            if kind is MIXES or (kind is not MASKS and node in self.whole):
                for _, parent in node.parents:
                    self.whole.add(parent)
            elif kind is SCALES:
                self.steps.append((node, None))
                self.suspects.add(node)
            else:
                self.steps.append((node, node.saved))

    def _repaired(self, node: Node, grad: Value) -> Value:
        """`grad`, which a suspect is about to send, with 0 for the elements that were dropped."""
        values = unwrap(grad)
        if all_finite(values) if values.shape else values == values:
            return grad
        if not self.used:
            self._trace()
        return grad if node in self.whole else np.where(self.used[node] > 0, grad, 0)

    def _trace(self) -> None:
        """Send ones backward, as if they were gradients. Where none arrives, nothing is used."""
        for node, saved in self.steps:
            assert node.op
            if saved is None and node.op.kind is not SCALES:
                # Freed by an earlier pass, and so on no path that this one follows.
                self.whole.update([parent for _, parent in node.parents])
                continue
            used = np.ones(node.shape) if node in self.whole else np.sign(self.used[node])
            if node.op.kind is SCALES:
                sent = [used + np.zeros(parent.shape) for _, parent in node.parents]
            else:
                sent = node.op.vjp(used, saved, node.parents)
            for (_, parent), share in zip(node.parents, sent, strict=True):
                self.used[parent] = self.used.get(parent, 0) + sum_to(abs(share), parent.shape)
