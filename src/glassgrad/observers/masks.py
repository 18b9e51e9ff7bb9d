"""Keeping NaN out of the gradient of elements that a mask or an index dropped.

In `where(x > 0, sqrt(x), x)` the square root gets gradient 0 at `x = -1`, and its rule
multiplies that by NaN. The element never reached the result, so the right gradient is 0. A
gradient that merely happens to be 0 is no such proof, as `sqrt(x) ** 2` at 0 shows, and so the
dropped elements are traced through the graph. That is done only once a gradient is not finite.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import all_finite
from glassgrad.engine import Edges, Kind, Node, Observer, Pass, Value, unwrap
from glassgrad.engine.unbroadcast import sum_to
from glassgrad.geometry import Array

MASKS, MOVES, SCALES, MIXES = Kind.MASKS, Kind.MOVES, Kind.SCALES, Kind.MIXES


class Masks(Observer):
    """Finds the nodes whose every use passes through a mask, and which elements are used."""

    def __init__(self, roots: Iterable[Node]) -> None:
        self.used: dict[Node, Array] = {}
        self.whole = set(roots)
        # The nodes to trace through, last first, with what they saved: the pass will free that.
        self.traced: dict[Node, Any] = {}

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        whole, traced, inner, at_risk = self.whole, self.traced, steps.vjp, set()
        for node in reversed(order):
            kind = node.op.kind if node.parents else MIXES
            if kind is MIXES or (kind is not MASKS and node in whole):
                for _, parent in node.parents:
                    whole.add(parent)
            elif kind is SCALES:
                traced[node] = None
                at_risk.add(node)
            else:
                traced[node] = node.saved

        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            shares = inner(node, grad, parents)
            if node in at_risk:
                for share in shares:
                    if not isinstance(share, np.generic) or share != share:
                        return [self._repaired(node, share) for share in shares]
            return shares

        return Pass(steps.deliver, vjp, steps.add) if at_risk else steps

    def _repaired(self, node: Node, grad: Value) -> Value:
        """`grad`, which a node is about to send, with 0 for the elements that were dropped."""
        if all_finite(unwrap(grad)):
            return grad
        if not self.used:
            self._trace()
        return grad if node in self.whole else np.where(self.used[node] > 0, grad, 0)

    def _trace(self) -> None:
        """Send ones backward, as if they were gradients. Where none arrives, nothing is used."""
        for node, saved in self.traced.items():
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
