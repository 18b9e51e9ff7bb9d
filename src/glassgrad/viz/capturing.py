"""Keeping the numbers of large tensors, which training lets go of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from glassgrad.autograd.origin import user_line
from glassgrad.engine import Constant, Node, Op, state


class Keeper:
    """Gives nodes their values. The backward pass keeps the gradient of any node that has one."""

    def forward(self, op: Op, inputs: Sequence[Any], out: Any, node: Node | None) -> None:
        if node is None:
            return
        node.value, node.origin = out, user_line()
        for position, parent in node.parents:
            if parent.value is None:
                parent.value = inputs[position]
        constants = node.constants or {}
        for position, constant in constants.items():
            if isinstance(constant, Constant):
                constants[position] = constant._replace(value=inputs[position])

    def backward(self, node: Node, grad: Any, sent: Sequence[Any]) -> None:
        pass


@contextmanager
def capture() -> Iterator[None]:
    """Keep the value, gradient and source line of every op that this thread runs in the block.

    Without it, only tensors of up to 16 elements keep their numbers for `draw`. `backward()`
    may come after the block. The memory is held until the graph goes.
    """
    keeper = Keeper()
    state.watchers = (*state.watchers, keeper)
    try:
        yield
    finally:
        state.watchers = tuple(watcher for watcher in state.watchers if watcher is not keeper)
