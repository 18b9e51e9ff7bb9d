"""Keeping NaN out of the gradient of elements that a mask or an index dropped.

In `where(x > 0, sqrt(x), x)` the square root gets gradient 0 at `x = -1`, and its rule
multiplies that by NaN. The element never reached the result, so the right gradient is 0. A
gradient that merely happens to be 0 is no such proof, as `sqrt(x) ** 2` at 0 shows, and so the
dropped elements are traced through the graph. That is done only once a gradient is not finite.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import all_finite
from glassgrad.engine import Edges, Kind, Node, Observer, Pass, Value, unwrap
from glassgrad.engine.unbroadcast import sum_to
from glassgrad.geometry import Array

MASKS, MOVES, SCALES, MIXES = Kind.MASKS, Kind.MOVES, Kind.SCALES, Kind.MIXES


class Masks(Observer):
    """Finds the nodes whose every use passes through a mask, and which elements are used."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self.used: dict[Node, Array] = {}
        self.whole = set(roots)

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        if not any(node.op and node.op.kind is MASKS for node in reversed(order)):
            return steps
        # The pass is about to free what tracing may need.
        self.order, inner = order, steps.vjp
        self.saved = {n: n.saved for n in order if n.op and n.op.kind in (MASKS, MOVES)}

        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            shares = inner(node, grad, parents)
            if parents and node.op.kind is SCALES:
                for share in shares:
                    if not isinstance(share, np.generic) or share != share:
                        return [self._repaired(node, share) for share in shares]
            return shares

        return Pass(steps.deliver, vjp, steps.add)

    @functools.cached_property
    def steps(self) -> list[Node]:
        """The nodes to trace through. This also finds those that are used `whole`."""
        steps = []
        for node in reversed(self.order):
            kind = node.op.kind if node.op else MIXES
            if kind is MIXES or (kind is not MASKS and node in self.whole):
                self.whole.update([parent for _, parent in node.parents])
            else:
                steps.append(node)
        return steps

    def _repaired(self, node: Node, grad: Value) -> Value:
        """`grad`, which a node is about to send, with 0 for the elements that were dropped."""
        if not self.steps or node in self.whole or all_finite(unwrap(grad)):
            return grad
        if not self.used:
            self._trace()
        return grad if node in self.whole else np.where(self.used[node] > 0, grad, 0)

    def _trace(self) -> None:
        """Send ones backward, as if they were gradients. Where none arrives, nothing is used."""
        for node in self.steps:
            saved = self.saved.get(node)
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
