"""Starting a backward pass from tensors."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from glassgrad.engine import Node, Observer, Value, backpropagate, is_watched, state, unwrap
from glassgrad.observers.freeing import FREEING, REFUSING_FREED
from glassgrad.observers.masks import Masks
from glassgrad.observers.notes import NOTES
from glassgrad.observers.on_tensors import OnTensors
from glassgrad.observers.parts import BY_PARTS
from glassgrad.observers.targets import Targets
from glassgrad.tensors.core.tensor import Operand, Tensor, as_tensor, wrap


def _seed(output: Tensor, gradient: Operand | None) -> tuple[Node, Value]:
    node = output._node
    if node is None:
        raise RuntimeError(
            f"{output._label} has no graph to go back through. Make the inputs with "
            "requires_grad=True, and compute it outside no_grad() without detach() or .numpy()."
        )
    if gradient is None:
        if output._data.size != 1:
            raise RuntimeError(
                f"A backward pass starts from one number, not from shape {node.shape}. "
                "Take its sum() or mean(), or pass a gradient of that shape."
            )
        return node, np.ones(node.shape, node.dtype) if node.shape else node.dtype.type(1)
    seed = as_tensor(gradient, node.dtype)
    if seed.shape != node.shape:
        raise ValueError(f"The gradient has shape {seed.shape} but its tensor {node.shape}.")
    return node, seed


def run(
    outputs: Sequence[Tensor],
    gradients: Sequence[Operand | None],
    retain_graph: bool | None,
    create_graph: bool,
    targets: Targets | None = None,
) -> None:
    """A backward pass, with the observers that it needs. Each wraps those before it."""
    if len(outputs) != len(gradients):
        raise ValueError(f"{len(outputs)} outputs need as many gradients, not {len(gradients)}.")
    watchers = state.observers[1:]  # The first is NOTES.
    on_tensors = create_graph or (watchers and any(each.sees_rules for each in watchers))
    grads: dict[Node, Value] = {}
    recording, state.recording = state.recording, create_graph
    try:
        for node, seed in map(_seed, outputs, gradients):
            seed = as_tensor(seed) if on_tensors else unwrap(seed)
            grads[node] = grads[node] + seed if node in grads else seed
        observers: list[Observer] = [OnTensors(wrap)] if on_tensors else []
        if not (watchers and is_watched()):
            observers.append(BY_PARTS)
        if not (create_graph if retain_graph is None else retain_graph):
            observers.append(FREEING)
        last = (REFUSING_FREED, NOTES) if targets is None else (targets,)
        backpropagate(grads, [*observers, Masks(grads), *last, *watchers])
    finally:
        state.recording = recording


def backward(
    x: Tensor,
    gradient: Operand | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Add the gradient of x to the `.grad` of every tensor that it was computed from.

    Afterwards the graph can be drawn but not gone through again, unless `retain_graph` is set.
    With `create_graph` the gradients have graphs of their own, for higher derivatives.

    >>> import glassgrad as gg
    >>> a = gg.tensor(3.0, requires_grad=True)
    >>> (a * a).backward()
    >>> a.grad.item()
    6.0
    """
    state.passes += 1
    run([x], [gradient], retain_graph, create_graph)


class Handle:
    """Puts a hook in a table of hooks. `remove()` takes it out again."""

    def __init__(self, hooks: dict[object, Any], hook: Any) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def register_hook(x: Tensor, hook: Any) -> Handle:
    """Call `hook(grad)` when x's gradient is complete. If it returns a tensor, that is used."""
    node = x._node
    if node is None:
        raise RuntimeError(f"{x._label} requires no gradient, so a hook would never be called.")

    def call(g: Value) -> Value:
        recorded = isinstance(g, Tensor)
        shown = g.clone() if recorded else wrap(g)
        result = hook(shown)
        grad = shown if result is None else as_tensor(result, g.dtype)
        if grad.shape != g.shape:
            raise ValueError(f"A hook turned a gradient of shape {g.shape} into {grad.shape}.")
        return grad if recorded else grad._data

    if node.hooks is None:
        node.hooks = {}
    return Handle(node.hooks, call)
