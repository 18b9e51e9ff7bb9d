"""Keeping the numbers of large tensors, which training lets go of."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from glassgrad.autograd.origin import user_line
from glassgrad.engine import Observer, Op, Variable, observing, unwrap
from glassgrad.observers.notes import Input


class Keeper(Observer):
    """Gives notes their values, whatever their size. Their gradients are then kept too."""

    def forward(self, op: Op, args: Sequence[Any], result: Any) -> None:
        if (node := getattr(result, "_node", None)) is None:
            return
        note = node.note
        note.value, note.origin, note.captured = result._data, user_line(), True
        note.arguments = [*map(unwrap, args)]
        for position, arg in enumerate(args):
            if isinstance(arg, Variable):
                note.inputs[position] = Input(arg._name, arg._data.shape, arg._data)
        for position, parent in node.parents:
            if parent.op:
                parent.note.value = args[position]._data


@contextmanager
def capture() -> Iterator[None]:
    """Keep the value, gradient and source line of every op that this thread runs in the block.

    Without it, only tensors of up to 16 elements keep their numbers for `draw`. `backward()`
    may come after the block. The memory is held until the graph goes.
    """
    with observing(Keeper()):
        yield
