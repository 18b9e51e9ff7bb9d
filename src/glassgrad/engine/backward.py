"""Backpropagation: the chain rule, applied to each node after every node that uses it."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from glassgrad.engine.fit import add, fit
from glassgrad.engine.graph import Node, Value, Variable, plain, topological_order
from glassgrad.engine.masks import Masks
from glassgrad.engine.mode import set_grad_enabled, state


@np.errstate(all="ignore")
def backpropagate(
    seeds: Sequence[tuple[Node, Value]],
    *,
    retain_graph: bool,
    wrap: Callable[..., Variable] | None = None,
    targets: Collection[Variable] | None = None,
) -> dict[Variable, Value]:
    """Carry the gradients in `seeds` back through the graph.

    Every variable that is still alive receives its gradient. With `targets`, none does: the
    gradients of those variables are returned, and only the paths to them are followed.

    With `wrap`, which makes a variable of an array and a node, the same rules run on variables.
    Their work is then recorded, and can be differentiated in its turn.
    """
    grads: dict[Node, Value] = {}
    for root, seed in seeds:
        grads[root] = add(grads[root], seed) if root in grads else seed
    order = topological_order(grads)
    masks = Masks(grads, order)
    wanted = None if targets is None else _leading_to(targets, order)
    _refuse_freed(order, wanted)
    found: dict[Variable, Value] = {}

    with set_grad_enabled(wrap is not None):
        for node in reversed(order):
            # Every user of this node came later and has had its turn, so the sum is complete.
            g = grads.pop(node, None)
            if g is None:
                continue
            if node.hooks:
                for hook in list(node.hooks.values()):
                    g = hook(g)

            if (variable := node.variable()) is not None:
                if targets is None:
                    variable._receive(g)
                elif variable in targets:
                    found[variable] = add(found[variable], g) if variable in found else g

            op, parents = node.op, node.parents
            if wanted is not None:
                parents = [edge for edge in parents if edge[1] in wanted]
            elif node.value is not None:
                node.grad = plain(g)
            if op is None or not parents:
                continue

            sent = op.pull(g, op.revive(node, wrap) if wrap else node.saved, parents)
            if not retain_graph:
                node.saved = None
            for index, (_, parent) in enumerate(parents):
                grad = sent[index]
                if grad is None:
                    continue
                if node in masks.suspects:
                    grad = masks.repair(node, grad)
                if grad.shape != parent.shape or grad.dtype is not parent.dtype:
                    grad = fit(grad, parent)
                grads[parent] = add(grads[parent], grad) if parent in grads else grad
                sent[index] = plain(grad) if wrap else grad

            for watcher in state.watchers:
                watcher.backward(node, plain(g), sent)
            if node.value is not None and wanted is None:
                _keep_for_drawing(node, sent)
    return found


def _leading_to(targets: Collection[Variable], order: Sequence[Node]) -> set[Node]:
    """The targets' nodes, and every node that depends on one."""
    wanted: set[Node] = set()
    for node in order:
        if node.variable() in targets or any(parent in wanted for _, parent in node.parents):
            wanted.add(node)
    return wanted


def _refuse_freed(order: Sequence[Node], wanted: set[Node] | None) -> None:
    for node in order:
        if node.saved is not None or node.op is None:
            continue
        if wanted is None or any(parent in wanted for _, parent in node.parents):
            raise RuntimeError(
                f"An earlier backward pass freed what {node.op.name} had saved. To go through a "
                "graph twice, give the first pass retain_graph=True. If a tensor is carried over "
                "from an earlier step, detach() it."
            )


def _keep_for_drawing(node: Node, sent: list[Value]) -> None:
    for index, (_, parent) in enumerate(node.parents):
        if parent.value is None:
            sent[index] = None
    node.sent = sent
