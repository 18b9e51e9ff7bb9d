"""The graph: a variable holds an array, and its node remembers where that array came from."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any
from weakref import ref

from glassgrad.geometry import Array

# An array or a variable. Rules take either, which is all that higher derivatives need.
type Value = Any

clock = itertools.count()


class Variable:
    """What the engine needs of a tensor. `Tensor` is its one subclass."""

    _data: Array  # It never changes, so the graph can keep it without a copy.
    _node: Node | None  # None if the variable needs no gradient
    _grad: Any = None  # `.grad`
    _name: str | None = None

    # Make a variable around an array, without copying it.
    _wrap: Callable[..., Any]
    # Make one that holds a gradient, and `+=` a further gradient to such a one.
    _from_gradient: Callable[..., Any]
    _plus_gradient: Callable[..., Any]


def unwrap(value: Value) -> Any:
    """The array in a variable; anything else as it is."""
    return value._data if isinstance(value, Variable) else value


class Node:
    """One result in the graph. A leaf, such as a weight, has no op and no parents.

    A node points to its parents and only weakly to its variable, so there are no cycles: a graph
    goes away with the last variable that uses it.
    """

    __slots__ = (
        "__weakref__", "dtype", "hooks", "note", "op", "parents", "saved", "shape", "time",
        "variable",
    )  # fmt: skip

    def __init__(
        self,
        variable: Variable,
        data: Array,
        op: Any = None,
        parents: Edges = (),
        saved: Any = None,
    ) -> None:
        self.variable: Callable[[], Any] = ref(variable)
        self.op = op  # the `Op` that made the variable
        self.parents = parents
        self.saved = saved  # what the op's rules will read
        self.shape = data.shape
        self.dtype = data.dtype
        self.time = next(clock)
        self.hooks: dict[object, Callable[[Value], Value]] | None = None
        self.note: Any = None  # for drawings; the engine never reads it


# The nodes of an op's arguments that need a gradient, each with its position among the arguments.
type Edges = Sequence[tuple[int, Node]]


def topological_order(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots depend on, each after all of its parents.

    A node is made after its parents, so the order of making is such an order. The search uses a
    list, not recursion, since a graph may be a million nodes deep.
    """
    seen = set(roots)
    nodes = list(seen)
    for node in nodes:  # The list grows as the loop finds more.
        for _, parent in node.parents:
            if parent not in seen:
                seen.add(parent)
                nodes.append(parent)
    nodes.sort(key=attrgetter("time"))
    return nodes
