"""Backpropagation: the chain rule, applied to each node after every node that uses it."""

from collections.abc import Callable, Collection, Sequence
from sys import getrefcount

import numpy as np

from glassgrad.arrays import ONLY_LOCAL, add, offering
from glassgrad.engine.graph import Node, Value, Variable, plain, topological_order
from glassgrad.engine.masks import find_masks
from glassgrad.engine.mode import state
from glassgrad.engine.unbroadcast import unbroadcast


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
    wanted = None if targets is None else _leading_to(targets, order)
    _refuse_freed(order, wanted)
    masks, watchers = find_masks(grads, order), state.watchers
    found: dict[Variable, Value] = {}

    recording, state.recording = state.recording, wrap is not None
    try:
        for node in reversed(order):
            # Every user of this node came later and has had its turn, so the sum is complete.
            g = grads.pop(node, None)
            if g is None:
                continue
            if node.hooks:
                for hook in list(node.hooks.values()):
                    g = hook(g)

            # Hand the gradient to the node's variable, if the program still has that.
            op, parents, variable = node.op, node.parents, node.variable()
            if wanted is None:
                if variable is not None:
                    variable._receive(g)
                if node.value is not None:
                    node.grad = plain(g) if wrap else g  # for drawings
            else:
                parents = [edge for edge in parents if edge[1] in wanted]
                if variable is not None and variable in targets:  # type: ignore[operator]
                    found[variable] = add(found[variable], g) if variable in found else g
            if op is None or not parents:
                continue

            # The chain rule: the op turns this node's gradient into one for each parent.
            saved = op.revive(node, wrap) if wrap else node.saved
            if op.overwrites and not watchers and getrefcount(g) == ONLY_LOCAL:
                sent = offering(g, op.pull, g, saved, parents)  # the same, in g's own memory
            else:
                sent = op.pull(g, saved, parents)
            if not retain_graph:
                node.saved = None

            # A parent that was used several times gets the sum.
            for index, (_, parent) in enumerate(parents):
                if (grad := sent[index]) is None:
                    continue
                if masks and node in masks.suspects:
                    grad = masks.repair(node, grad)
                if grad.shape != parent.shape or grad.dtype is not parent.dtype:
                    grad = unbroadcast(grad, parent)
                grads[parent] = add(grads[parent], grad) if parent in grads else grad
                if parent.value is None and not watchers:
                    sent[index] = None  # too large to keep for drawings
                else:
                    sent[index] = plain(grad) if wrap else grad

            for watcher in watchers:
                watcher.backward(node, plain(g), sent)
            if wanted is None and node.value is not None:
                node.sent = sent
            del saved, sent, grad  # or they would keep the arrays from being reused
    finally:
        state.recording = recording
    return found


def _leading_to(targets: Collection[Variable], order: Sequence[Node]) -> set[Node]:
    """The targets' nodes, and every node that depends on one."""
    wanted: set[Node] = set()
    for node in order:
        if node.variable() in targets:
            wanted.add(node)
        for _, parent in node.parents:
            if parent in wanted:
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
