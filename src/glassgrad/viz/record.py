"""What is known of a graph's numbers at one moment.

A node remembers only the last gradient that reached it, and a tensor's `.grad` may have been
added to or cleared. So the gradients of this graph's own pass are kept apart from `.grad`.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from glassgrad.arrays import Array
from glassgrad.engine import Node, topological_order
from glassgrad.engine.graph import plain


class Gradient(NamedTuple):
    caption: str  # "grad" for the pass through this graph, ".grad" for what a tensor now holds
    array: Array


def same(a: Array, b: Array) -> bool:
    return a is b or a.tobytes() == b.tobytes() or np.array_equal(a, b, equal_nan=True)


class Record:
    def __init__(self, output: Any) -> None:
        self.root: Node = output._node
        self.nodes = topological_order([self.root])
        self.index = {node: index for index, node in enumerate(self.nodes)}
        self.users: dict[Node, list[Node]] = defaultdict(list)
        self.values: dict[Node, Array] = {}
        self.grads: dict[Node, Array] = {}
        self.sent: dict[Node, list[Array | None]] = {}  # in the order of the node's parents
        self.held: dict[Node, Array] = {}  # each live tensor's `.grad`
        self.went_back = self.root.grad is not None or output.grad is not None

        for node in self.nodes:
            for _, parent in node.parents:
                self.users[parent].append(node)
            tensor: Any = node.variable()
            if node.value is not None:
                self.values[node] = node.value
            elif tensor is not None and (node.op or node is self.root):
                # A large leaf is left out: an optimiser may have changed it since it was used.
                self.values[node] = plain(tensor)
            if self.went_back and tensor is not None and tensor.grad is not None:
                self.held[node] = plain(tensor.grad)
        if self.went_back:
            self._follow_the_pass()

    @np.errstate(all="ignore")
    def _follow_the_pass(self) -> None:
        """Add up what was sent to each node. If it remembers another sum, another pass came by."""
        sums: dict[Node, Array] = {}
        partial: set[Node] = set()  # not all that was sent to these was kept
        overwritten: set[Node] = set()
        for node in reversed(self.nodes):
            total = None if node in partial else sums.get(node)
            if node in overwritten:
                pass
            elif total is not None and not node.hooks:
                self.grads[node] = total
                if node.grad is None or not same(total, node.grad):
                    overwritten.add(node)
            elif node.grad is not None and (node.op or total is not None or node is self.root):
                self.grads[node] = node.grad

            if node in overwritten:
                overwritten.update(parent for _, parent in node.parents)
            elif node.sent and node in self.grads:
                self.sent[node] = list(node.sent)
                for (_, parent), share in zip(node.parents, node.sent, strict=True):
                    if share is not None:
                        sums[parent] = sums[parent] + share if parent in sums else share
            else:
                partial.update(parent for _, parent in node.parents)

    def gradient(self, node: Node) -> Gradient | None:
        """The gradient from this graph's pass if it was kept, or else the tensor's `.grad`."""
        if node in self.grads:
            return Gradient("grad", self.grads[node])
        return Gradient(".grad", self.held[node]) if node in self.held else None

    def gradients(self, node: Node) -> list[Gradient]:
        """`gradient`, and beside it `.grad` where that has come to differ."""
        first = self.gradient(node)
        if first is None:
            return []
        held = self.held.get(node, first.array)
        return [first] if same(first.array, held) else [first, Gradient(".grad", held)]

    def shares(self, node: Node) -> list[tuple[int, Node, Array | None]]:
        """Each parent with its position among the arguments and what `node` sent to it."""
        sent = self.sent.get(node) or [None] * len(node.parents)
        return [(*edge, share) for edge, share in zip(node.parents, sent, strict=True)]
