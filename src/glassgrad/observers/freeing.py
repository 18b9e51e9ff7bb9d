"""Letting go of what ops saved, and refusing a graph that has let go."""

from collections.abc import Sequence
from typing import Any

from glassgrad.engine import Edges, Node, Observer, Pass, Value, backward
from glassgrad.ops.shaping import VIEWS


class Freeing(Observer):
    """Frees each node after its turn. A view has saved no values, and so can serve again."""

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        inner, is_first = steps.vjp, steps.vjp is backward.vjp

        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            if not parents:
                return ()
            op = node.op
            shares = op.vjp(grad, node.saved, parents) if is_first else inner(node, grad, parents)
            if op not in VIEWS:
                node.saved = None
            return shares

        return Pass(steps.deliver, vjp, steps.add)


def refuse_freed(nodes: Sequence[Node]) -> None:
    for node in nodes:
        if node.saved is None and node.op is not None:
            raise RuntimeError(
                f"An earlier backward pass freed what {node.op.name} had saved. To go through a "
                "graph twice, give the first pass retain_graph=True. If a tensor is carried over "
                "from an earlier step, detach() it."
            )


class RefusingFreed(Observer):
    """Raises before the pass begins, so that no `.grad` has been added to."""

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        refuse_freed(order)
        return steps


FREEING, REFUSING_FREED = Freeing(), RefusingFreed()
