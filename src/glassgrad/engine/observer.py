"""The one way to watch ops, or to change how a backward pass goes."""

import enum
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from glassgrad.engine.graph import Edges, Node, Value, Variable
from glassgrad.engine.mode import state


class Kind(enum.Enum):
    """How a gradient passes through an op. Each op declares it, for observers to read."""

    MASKS = "some elements get none: where, indexing, ReLU"
    MOVES = "it is only moved, added up or scaled by a constant: reshape, sum, add"
    SCALES = "each element is multiplied by a slope, which may be NaN or infinite: sqrt, mul"
    MIXES = "anything else"


class Pass(NamedTuple):
    """The three functions that a backward pass is made of. See `backward.py`."""

    deliver: Callable[[Node, Value], Value]
    vjp: Callable[[Node, Value, Edges], Any]
    add: Callable[[Value, Value], Value]


class Observer:
    """Override what you want to see, and run the program inside `observing(observer)`."""

    # While one says so, writes and optimisers go through ops with all their values, not in place.
    needs_values = True
    # While one says so, backward rules run on tensors, so that `forward` sees their ops too.
    sees_rules = False

    def forward(self, op: Any, args: Sequence[Any], result: Any) -> None:
        """An op has run on tensors. `result` is a tensor, or a tuple of them."""

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        """A pass over these nodes is about to begin. Returns the functions that it is to use."""
        return steps

    def read(self, x: Variable) -> None:
        """The values of x have left the graph, as by `item()`, `numpy()` or `detach()`."""

    def write(self, x: Variable, values: Value) -> None:
        """The memory that x shows, or is a view of, is about to be given these values."""


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    """Show this thread's work to an observer for the length of a `with` block."""
    state.observers = (*state.observers, observer)
    try:
        yield
    finally:
        state.observers = tuple([other for other in state.observers if other is not observer])


def is_watched() -> bool:
    """Whether an observer of this thread `needs_values`."""
    return any([observer.needs_values for observer in state.observers])  # noqa: C419
