"""An op: a function on arrays, with a rule that gives the gradient of each argument."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, TypeVar, overload
from weakref import ref

from numpy import ndarray

from glassgrad.arrays import Shape
from glassgrad.engine.graph import TINY, Constant, Node, Value, Variable
from glassgrad.engine.mode import state

T = TypeVar("T")
Edges = Sequence[tuple[int, Node]]

_new_tuple = tuple.__new__  # a third of the cost of calling a named tuple's class


class Kind(enum.Enum):
    """How a gradient passes through an op. Only `engine.masks` asks."""

    MASKS = "some elements get none: where, indexing, ReLU"
    MOVES = "it is only moved, added up or scaled by a constant: reshape, sum, add"
    SCALES = "each element is multiplied by a slope, which may be NaN or infinite: sqrt, mul"
    MIXES = "anything else"


class Rule:
    """`function(g, ...)` turns the gradient of an op's result into that of an argument.

    Its other parameters say what it reads: an argument of the op by name, the result as `out`,
    or `shape`, the shape of the argument that the rule is for.
    """

    def __init__(self, function: Callable[..., Value], arguments: Sequence[str]) -> None:
        self.function = function
        # The parameters as positions in this list, and those of them that forward must save.
        slots = [*arguments, "out", "shape", "g"]
        self.reads = [slots.index(name) for name in inspect.signature(function).parameters]
        self.keeps = [slot for slot in self.reads if slot <= len(arguments)]
        # Most rules read g and at most one saved value, and are quicker to call directly.
        usual = self.reads[1:] == self.keeps[:1]
        self.pick = None if usual else itemgetter(*self.reads)

    def apply(self, g: Value, saved: Any, shape: Shape) -> Value:
        if self.pick:
            return self.function(*self.pick((*saved, shape, g)))
        return self.function(g, saved[self.keeps[0]]) if self.keeps else self.function(g)


class Op:
    """Called on arrays, an op just computes. Called on a variable, it also records a node.

    The keywords name the arguments in order. Each gives that argument's rule, or None:

    >>> import operator
    >>> mul = Op("mul", operator.mul, x=lambda g, y: g * y, y=lambda g, x: g * x)
    >>> mul(2, 3)
    6
    """

    # Whether the rules can put their result in the memory of a gradient that nobody else holds.
    overwrites = False

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        kind: Kind = Kind.MIXES,
        /,
        **rules: Callable[..., Value] | None,
    ) -> None:
        self.name = name
        self.forward = forward
        self.kind = kind
        self.arguments = tuple(rules)
        self.rules: list[Any] = [rule and Rule(rule, self.arguments) for rule in rules.values()]
        self.constant = {position for position, rule in enumerate(self.rules) if rule is None}

    # To a type checker: the result is an array or a variable, as the first argument is.
    @overload
    def __call__(self, first: T, /, *rest: Any) -> T: ...

    @overload
    def __call__(self) -> Any: ...

    def __call__(self, *args: Any) -> Any:
        for source in args:
            if type(source) is not ndarray and isinstance(source, Variable):
                break
        else:
            return self.forward(*args)

        # Take the arrays out of the variables. Those that need a gradient become parents.
        values: list[Any] = []
        parents = []
        constants: dict[int, Any] = {}  # the rest, for drawings
        for arg in args:
            if isinstance(arg, Variable):
                data, parent = arg._data, arg._node
                if parent is None:
                    shown = arg._name, data.shape, data if data.size <= TINY else None
                    constants[len(values)] = _new_tuple(Constant, shown)
                elif len(values) not in self.constant:
                    parents.append((len(values), parent))
                arg = data
            elif type(arg) is float or type(arg) is int:
                constants[len(values)] = arg
            values.append(arg)

        out = self.forward(*values)
        result = source._wrap(out)
        node = None
        if parents and state.recording:
            saved = self.save([*values, out], parents)
            node = result._node = Node(self, parents, saved, out, ref(result), constants or None)
        for watcher in state.watchers:
            watcher.forward(self, values, out, node)
        return result

    def save(self, values: list[Any], parents: Edges) -> Any:
        """Of the arguments and the result, keep only what the parents' rules will read."""
        saved = [None] * len(values)
        for position, _ in parents:
            for slot in self.rules[position].keeps:
                saved[slot] = values[slot]
        return saved

    def revive(self, node: Node, wrap: Callable[..., Variable]) -> Any:
        """The saved arrays as variables in the graph, so that the rules' own work is recorded."""
        saved = list(node.saved)
        for slot, origin in [*node.parents, (-1, node)]:
            if saved[slot] is not None:
                saved[slot] = wrap(saved[slot], origin)
        return saved

    def pull(self, g: Value, saved: Any, parents: Edges) -> list[Value]:
        """The gradient for each of `parents`, given the gradient `g` of the result."""
        grads = []
        for position, parent in parents:
            grads.append(self.rules[position].apply(g, saved, parent.shape))
        return grads

    def __repr__(self) -> str:
        return f"<op {self.name}>"


class JointOp(Op):
    """An op whose gradients share their work. `rule(g, *arguments)` returns one per argument."""

    def __init__(
        self, name: str, forward: Callable[..., Any], rule: Callable[..., Sequence[Value]]
    ) -> None:
        super().__init__(name, forward)
        self.rule = rule

    def save(self, values: list[Any], parents: Edges) -> Any:
        return [*values[:-1], None]

    def pull(self, g: Value, saved: Any, parents: Edges) -> list[Value]:
        grads = self.rule(g, *saved[:-1])
        return [grads[position] for position, _ in parents]
