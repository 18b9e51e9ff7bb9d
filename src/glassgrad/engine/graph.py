"""The graph: a variable holds an array, and its node remembers where that array came from."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from glassgrad.arrays import Array
from glassgrad.engine.mode import state

if TYPE_CHECKING:
    from glassgrad.engine.op import Op

# An array or a variable. Rules take either, which is all that higher derivatives need.
Value: TypeAlias = Any

# Nodes of up to this many elements keep their numbers, so that a drawing can show them.
TINY = 16

_clock = itertools.count()
_time_of = attrgetter("time")


class Variable:
    """What the engine needs of a tensor. The array in `_data` is never written while shared."""

    __slots__ = ("_data", "_node")

    _data: Array
    _node: Node | None
    _name: str | None = None

    @staticmethod
    def _wrap(data: Array, node: Node | None = None) -> Any:
        """Make a variable around an array, without copying it."""
        raise NotImplementedError

    def _receive(self, grad: Value) -> None:
        """Add to `.grad`."""
        raise NotImplementedError


def plain(value: Value) -> Any:
    """The array in a variable; anything else as it is."""
    return value._data if isinstance(value, Variable) else value


class Constant(NamedTuple):
    """What a drawing shows of an argument that needs no gradient."""

    name: str | None
    shape: tuple[int, ...]
    value: Array | None


class Node:
    """One result in the graph. A leaf, such as a weight, has no op and no parents.

    A node points to its parents and only weakly to its variable, so there are no cycles: a graph
    goes away with the last variable that uses it.
    """

    __slots__ = (
        "__weakref__", "constants", "dtype", "grad", "hooks", "name", "op", "origin", "parents",
        "saved", "scope", "sent", "shape", "time", "value", "variable",
    )  # fmt: skip

    def __init__(
        self,
        op: Op | None,
        parents: Sequence[tuple[int, Node]],
        saved: Any,
        out: Array,
        variable: Callable[[], Variable | None],
        constants: dict[int, Constant | float] | None = None,
    ) -> None:
        self.op = op
        self.parents = parents  # each with its position among the op's arguments
        self.saved = saved  # what the op's rules will read; None once backward has freed it
        self.variable = variable
        self.shape = out.shape
        self.dtype = out.dtype
        self.time = next(_clock)
        self.hooks: dict[object, Callable[[Value], Value]] | None = None

        # The rest is for drawings.
        self.name: str | None = None
        self.scope = state.scope
        self.origin: str | None = None  # the line of the program that ran the op
        self.constants = constants  # the arguments that are not parents, by position
        self.value = out if out.size <= TINY else None
        self.grad: Array | None = None  # the gradient that last arrived
        self.sent: Sequence[Array | None] = ()  # and what was then sent to each parent


def topological_order(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots depend on, each after all of its parents.

    A node is made after its parents, so the order of making is such an order. The search uses a
    list, not recursion, since a graph may be a million nodes deep.
    """
    seen = set(roots)
    nodes = list(seen)
    for node in nodes:
        for _, parent in node.parents:
            if parent not in seen:
                seen.add(parent)
                nodes.append(parent)
    nodes.sort(key=_time_of)
    return nodes
