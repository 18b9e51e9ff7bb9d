"""`autograd.grad`: a pass that returns some gradients and leaves every `.grad` alone."""

from collections.abc import Collection, Sequence
from typing import Any

from glassgrad.engine import Edges, Node, Observer, Pass, Value
from glassgrad.observers.freeing import refuse_freed
from glassgrad.observers.parts import whole


class Targets(Observer):
    """Follows only the paths to `nodes`, and keeps their gradients in `found`."""

    def __init__(self, nodes: Collection[Node]) -> None:
        self.nodes = nodes
        self.found: dict[Node, Value] = {}

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        wanted: dict[Node, Edges] = {}  # each node that leads to a target, and the edges that do
        for node in order:
            edges = [edge for edge in node.parents if edge[1] in wanted]
            if edges or node in self.nodes:
                wanted[node] = edges
        refuse_freed([node for node, edges in wanted.items() if edges])

        def deliver(node: Node, grad: Value) -> Value:
            for hook in list(node.hooks.values()) if node.hooks else ():
                grad = hook(whole(grad))
            if node in self.nodes:
                grad = self.found[node] = whole(grad)
            return grad

        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            if len(edges := wanted.get(node, ())) == len(parents):
                return steps.vjp(node, grad, parents)
            shares = dict(zip(edges, steps.vjp(node, grad, edges), strict=True))
            return [*map(shares.get, parents)]

        return Pass(deliver, vjp, steps.add)
