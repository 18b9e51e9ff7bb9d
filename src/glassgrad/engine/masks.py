"""Keeping NaN out of the gradient of elements that a mask or an index dropped.

In `where(x > 0, sqrt(x), x)` the square root gets gradient 0 at `x = -1`, and its rule
multiplies that by NaN. The element never reached the result, so the right gradient is 0. A
gradient that merely happens to be 0 is no such proof, as `sqrt(x) ** 2` at 0 shows, and so the
dropped elements are traced through the graph. That is done only once a NaN has appeared.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import Array
from glassgrad.engine.fit import sum_to
from glassgrad.engine.graph import Node, Value, plain
from glassgrad.engine.op import Kind


class Masks:
    """The nodes whose every use passes through a mask, and which of their elements are used."""

    def __init__(self, roots: Iterable[Node], order: Sequence[Node]) -> None:
        self.suspects: set[Node] = set()
        self.used: dict[Node, Array] = {}
        self.steps: list[tuple[Node, Any]] = []
        self.whole = set(roots)
        if not any(op and op.kind is Kind.MASKS for op in {node.op for node in order}):
            return
        for node in reversed(order):
            kind = node.op.kind if node.op else Kind.MIXES
            if kind is Kind.MASKS or (kind is not Kind.MIXES and node not in self.whole):
                self.steps.append((node, None if kind is Kind.SCALES else node.saved))
                if kind is Kind.SCALES:
                    self.suspects.add(node)
            else:
                self.whole.update([parent for _, parent in node.parents])
        if not self.suspects:
            self.steps.clear()

    def repair(self, node: Node, grad: Value) -> Value:
        """`grad`, which a suspect is about to send, with 0 for the elements that were dropped."""
        if not np.isnan(np.max(plain(grad), initial=0)):
            return grad
        if not self.used:
            self._trace()
        return np.where(self.used[node] > 0, grad, 0)

    def _trace(self) -> None:
        """Send ones backward, as if they were gradients. Where none arrives, nothing is used."""
        for node, saved in self.steps:
            assert node.op
            used = np.ones(node.shape) if node in self.whole else np.sign(self.used[node])
            if node.op.kind is Kind.SCALES:
                sent = [used] * len(node.parents)
            else:
                sent = node.op.pull(used, saved, node.parents)
            for (_, parent), share in zip(node.parents, sent, strict=True):
                self.used[parent] = self.used.get(parent, 0) + sum_to(abs(share), parent.shape)
