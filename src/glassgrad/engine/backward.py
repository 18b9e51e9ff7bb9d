"""Backpropagation: the chain rule, applied to each node after every node that uses it."""

import threading
from collections.abc import Sequence

import numpy as np

from glassgrad import arrays
from glassgrad.engine.graph import Edges, Node, Value, topological_order
from glassgrad.engine.observer import Observer, Pass
from glassgrad.engine.unbroadcast import unbroadcast

_one_thread_at_a_time = threading.RLock()


def deliver(node: Node, grad: Value) -> Value:
    """Show a node's finished gradient to its hooks, and add it to `.grad`."""
    if node.hooks:
        for hook in list(node.hooks.values()):
            grad = hook(grad)
    variable = node.variable()
    # The program may have dropped the variable, frozen it or overwritten it since.
    if variable is not None and variable._node is node:
        with _one_thread_at_a_time:
            if variable._grad is None:
                variable._grad = variable._from_gradient(grad)
            else:
                variable._grad = variable._grad._plus_gradient(grad)
    return grad


def vjp(node: Node, grad: Value, parents: Edges) -> Sequence[Value]:
    """The chain rule: the node's op turns its gradient into a share, or None, for each parent."""
    return node.op.vjp(grad, node.saved, parents) if parents else ()


@np.errstate(all="ignore")
def backpropagate(grads: dict[Node, Value], observers: Sequence[Observer] = ()) -> None:
    """Carry `grads`, the gradients of some results, back to all that those were computed from."""
    order = topological_order(grads)
    steps = Pass(deliver, vjp, arrays.add)
    for observer in observers:  # Each may wrap those three functions. The loop does not know.
        steps = observer.backward(order, steps)
    deliver_to, vjp_of, add = steps

    for node in reversed(order):
        # Every user of this node was made later and has had its turn, so its sum is complete.
        if (grad := grads.pop(node, None)) is None:
            continue
        grad = deliver_to(node, grad)
        shares = vjp_of(node, grad, node.parents)
        for (_, parent), share in zip(node.parents, shares):  # noqa: B905
            if share is not None:
                if share.shape != parent.shape or share.dtype is not parent.dtype:
                    share = unbroadcast(share, parent)
                # A parent that was used several times gets the sum of its shares.
                grads[parent] = add(grads[parent], share) if parent in grads else share
