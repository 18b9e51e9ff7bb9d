"""Notes for drawings: each node's name, layer and small values, and what each pass sent."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from glassgrad.engine import Edges, Node, Observer, Pass, Value, Variable, state, unwrap
from glassgrad.geometry import Array

# Arrays of up to this many elements are kept, so that a drawing can show them.
TINY = 16

# One call of a layer: a weak reference to the layer, its class, and the call around it.
Scope: TypeAlias = "tuple[Callable[[], Any], type, Scope | None]"


class Input(NamedTuple):
    """An argument that is a leaf or needs no gradient, as it was when the op ran."""

    name: str | None
    shape: tuple[int, ...]
    value: Array | None


class Note:
    name: str | None = None
    scope: "Scope | None" = None
    origin: str | None = None  # the line of the program that ran the op
    value: Array | None = None
    captured = False  # whether large arrays are kept too
    inputs: dict[int, Any]  # by position: the fields of an `Input`, or a Python number
    # Of the latest pass through the node, by each node's time: its gradient and its shares.
    record: dict[int, tuple[Array, Sequence[Array | None]]] | None = None


def constants_of(node: Node) -> dict[int, Input | float]:
    """The arguments that are not parents, by position."""
    inputs = node.note.inputs.items() if node.op else ()
    parents = dict(node.parents)
    return {at: Input(*x) if type(x) is tuple else x for at, x in inputs if at not in parents}


class Notes(Observer):
    """It is always at work, since any graph may be drawn afterwards."""

    needs_values = False

    def forward(self, op: Any, args: Sequence[Any], result: Any) -> None:
        if type(result) is tuple or result._node is None:
            return
        note = result._node.note = Note()
        note.scope, note.inputs = state.scope, {}
        if result._data.size <= TINY:
            note.value = result._data
        for position, arg in enumerate(args):
            if isinstance(arg, Variable):
                if arg._node is None or arg._node.op is None:
                    data, name = arg._data, arg._name  # type: ignore[attr-defined]
                    note.inputs[position] = name, data.shape, data if data.size <= TINY else None
            elif type(arg) is float or type(arg) is int:
                note.inputs[position] = arg

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        record: dict[int, Any] = {}
        inner_deliver, inner_vjp, add = steps

        def deliver(node: Node, grad: Value) -> Value:
            grad = inner_deliver(node, grad)
            if node.op is None and (node in shown or math.prod(node.shape) <= TINY):
                record[node.time] = unwrap(grad), ()
            return grad

        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            sent, note = inner_vjp(node, grad, parents), node.note
            note.record = record
            if note.value is not None:
                shares = []
                for _, share in sent:
                    array = unwrap(share)
                    kept = array is not None and (note.captured or array.size <= TINY)
                    shares.append(array if kept else None)
                record[node.time] = unwrap(grad), shares
            return sent

        shown = {parent for node in order if node.note.captured for _, parent in node.parents}
        return Pass(deliver, vjp, add)


NOTES = Notes()
type(state).observers = (NOTES,)
