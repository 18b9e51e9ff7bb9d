"""Starting a backward pass from tensors."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from glassgrad.engine import Node, Value, Variable, backpropagate, enable_grad, no_grad, state
from glassgrad.tensors.convert import Operand, as_tensor

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor


def is_grad_enabled() -> bool:
    """Whether this thread is recording."""
    return state.recording


def inference_mode(mode: Any = True) -> Any:
    """`no_grad`; or, with a `mode` of False, `enable_grad`."""
    if callable(mode):
        return no_grad(mode)
    return no_grad() if mode else enable_grad()


def _seed(output: Tensor, gradient: Operand | None, create_graph: bool) -> tuple[Node, Value]:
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
        one = np.ones(node.shape, node.dtype) if node.shape else node.dtype.type(1)
        return node, output._wrap(one) if create_graph else one
    seed = as_tensor(gradient, node.dtype)
    if seed.shape != node.shape:
        raise ValueError(f"The gradient has shape {seed.shape} but its tensor {node.shape}.")
    return node, seed if create_graph else seed._data


def run(
    outputs: Sequence[Tensor],
    gradients: Sequence[Operand | None],
    retain_graph: bool | None,
    create_graph: bool,
    targets: Collection[Variable] | None = None,
) -> dict[Variable, Any]:
    if len(outputs) != len(gradients):
        raise ValueError(f"{len(outputs)} outputs need as many gradients, not {len(gradients)}.")
    return backpropagate(
        [*map(_seed, outputs, gradients, itertools.repeat(create_graph))],
        retain_graph=create_graph if retain_graph is None else retain_graph,
        wrap=outputs[0]._wrap if create_graph else None,
        targets=targets,
    )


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
    run([x], [gradient], retain_graph, create_graph)


class Handle:
    """Puts a hook in a table of hooks. `remove()` takes it out again."""

    def __init__(self, hooks: dict[object, Any], hook: Any) -> None:
        self._hooks, self._key = hooks, object()
        hooks[self._key] = hook

    def remove(self) -> None:
        self._hooks.pop(self._key, None)

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *error: object) -> None:
        self.remove()


def register_hook(x: Tensor, hook: Any) -> Handle:
    """Call `hook(grad)` when x's gradient is complete. If it returns a tensor, that is used."""
    node, wrap = x._node, x._wrap
    if node is None:
        raise RuntimeError(f"{x._label} requires no gradient, so a hook would never be called.")

    def call(g: Value) -> Value:
        recorded = isinstance(g, Variable)
        shown = g.clone() if recorded else wrap(g)
        result = hook(shown)
        grad = shown if result is None else as_tensor(result, g.dtype)
        if grad.shape != g.shape:
            raise ValueError(f"A hook turned a gradient of shape {g.shape} into {grad.shape}.")
        return grad if recorded else grad._data

    if node.hooks is None:
        node.hooks = {}
    return Handle(node.hooks, call)
