"""Notes for drawings: each node's name, layer and small values, and what each pass sent."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from glassgrad.engine import Edges, Node, Observer, Pass, Value, Variable, state, unwrap
from glassgrad.geometry import Array

# Arrays of up to this many elements are kept, so that a drawing can show them.
TINY = 16

# One call of a layer: a weak reference to the layer, its class, and the call around it.
type Scope = tuple[Callable[[], Any], type, Scope | None]

_new = tuple.__new__  # a third of the cost of calling a named tuple's class


class Input(NamedTuple):
    """A tensor as it was when an op read it."""

    name: str | None
    shape: tuple[int, ...]
    value: Array | None


class Mark(NamedTuple):
    """One call of a function. Its results hold this, and its other ops are those since `start`."""

    name: str
    start: int


class Note:
    name: str | None = None
    scope: Scope | None = None
    origin: str | None = None  # the line of the program that ran the op
    value: Array | None = None
    function: Mark | None = None
    arguments: Sequence[Any] = ()  # settings included, if captured
    captured = False  # whether large arrays are kept too
    large = False  # whether an argument is
    inputs: Any = ()  # for `input_of`
    # Of the latest pass through the node, by each node's time: its gradient and its shares.
    record: dict[int, tuple[Value, ...]] | None = None


def input_of(node: Node, position: int) -> Any:
    """An argument as an `Input` or a Python number. None for one that was neither."""
    given = node.note.inputs[position]
    return Input(None, given.shape, given) if hasattr(given, "dtype") else given


def constants_of(node: Node) -> dict[int, Input | float]:
    """The arguments that are not parents, by position."""
    others = set(range(len(node.note.inputs))) - dict(node.parents).keys()
    return {at: given for at in sorted(others) if (given := input_of(node, at)) is not None}


class Notes(Observer):
    """It is always at work, since any graph may be drawn afterwards."""

    needs_values = False

    def forward(self, op: Any, args: Sequence[Any], result: Any) -> None:
        if type(result) is tuple or (node := result._node) is None:
            return
        note = node.note = Note()
        if (scope := state.scope) is not None:
            note.scope = scope
        inputs = note.inputs = []
        for arg in args:
            if not isinstance(arg, Variable):
                inputs.append(arg if type(arg) is float or type(arg) is int else None)
            elif (data := arg._data).size > TINY:
                inputs.append(_new(Input, (arg._name, data.shape, None)))
                note.large = True
            else:
                inputs.append(data if arg._name is None else Input(arg._name, data.shape, data))
        if (data := result._data).size <= TINY:
            note.value = data

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        record: dict[int, Any] = {}
        captured: set[Node] = set()  # the parents of nodes that keep everything
        inner = steps.vjp

        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            shares, note = inner(node, grad, parents), node.note
            if not parents:
                if node in captured or math.prod(node.shape) <= TINY:
                    record[node.time] = (unwrap(grad),)
                return shares
            note.record = record
            if note.captured:
                captured.update([parent for _, parent in parents])
            if note.value is not None:
                if note.large or isinstance(grad, Variable):
                    keep = unwrap if note.captured else _if_tiny
                    record[node.time] = unwrap(grad), *map(keep, shares)
                else:
                    record[node.time] = grad, *shares
            return shares

        return Pass(steps.deliver, vjp, steps.add)


def _if_tiny(share: Value) -> Value:
    return None if share is None or math.prod(share.shape) > TINY else unwrap(share)


NOTES = Notes()
type(state).observers = (NOTES,)
