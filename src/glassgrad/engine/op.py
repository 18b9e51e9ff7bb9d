"""An op: a function on arrays, with a rule that gives the gradient of each argument."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, overload

from glassgrad.engine.graph import Edges, Node, Value, Variable
from glassgrad.engine.mode import state
from glassgrad.engine.observer import Kind

__all__ = ["SETTING", "Edges", "Op"]


# In place of a rule: this argument is not data but a fixed choice, such as an axis or a shape.
SETTING: Any = ...


class Rule:
    """`function(g, ...)` turns the gradient of an op's result into that of an argument.

    Its other parameters say what it reads: an argument of the op by name, the result as `out`,
    or `shape`, the shape of the argument that the rule is for.
    """

    def __init__(self, function: Callable[..., Value], arguments: Sequence[str]) -> None:
        self.function = function
        slots = [*arguments, "out", "shape", "g"]
        names = inspect.signature(function).parameters
        if unknown := names.keys() - slots:
            raise TypeError(f"A rule can read {slots}, but not {sorted(unknown)}.")
        # The parameters as positions in that list, and those of them that forward must save.
        self.reads = [slots.index(name) for name in names]
        self.keeps = [slot for slot in self.reads if slot <= len(arguments)]
        # Most rules are `function(g)` or `function(g, saved)`, and are quickest to call as such.
        self.is_short = self.reads == [slots.index("g"), *self.keeps[:1]]


class Op:
    """Called on arrays, an op just computes. Called on a variable, it also records a node.

    The keywords name the arguments in order. Each gives that argument's rule, None if the argument
    has no gradient, or `SETTING`:

    >>> import operator
    >>> mul = Op("mul", operator.mul, x=lambda g, y: g * y, y=lambda g, x: g * x)
    >>> mul(2, 3)
    6
    """

    def __init__(
        self, name: str, forward: Callable[..., Any], kind: Kind = Kind.MIXES, /, **rules: Any
    ) -> None:
        self.name, self.forward, self.kind, self.arguments = name, forward, kind, tuple(rules)
        code = getattr(inspect.unwrap(forward), "__code__", None)
        own = code.co_varnames[: len(rules)] if code else ()
        if set(own) == set(rules) and own != self.arguments:
            raise TypeError(f"{name} takes {own}, so its rules must come in that order.")
        given = dict(enumerate(rules.values()))
        self.rules = {
            at: Rule(rule, self.arguments) for at, rule in given.items() if callable(rule)
        }
        self.without_gradient = given.keys() - self.rules.keys()
        self.settings = {at for at, rule in given.items() if rule is SETTING}

    # To a type checker: the result is an array or a variable, as the first argument is.
    @overload
    def __call__[T](self, first: T, /, *rest: Any) -> T: ...
    @overload
    def __call__(self) -> Any: ...
    def __call__(self, *args: Any) -> Any:
        # Take the arrays out of the variables. Those that need a gradient become parents.
        values: list[Any] = []
        parents, variable, position = [], None, 0
        for arg in args:
            if isinstance(arg, Variable):
                variable, node, arg = arg, arg._node, arg._data
                if node is not None and position not in self.without_gradient:
                    parents.append((position, node))
            values.append(arg)
            position += 1  # noqa: SIM113

        out = self.forward(*values)
        if variable is None:
            return out
        result = variable._wrap(out)
        if parents and state.recording:
            values.append(out)
            result._node = Node(result, out, self, parents, self.save(values, parents))
        for observer in state.observers:
            observer.forward(self, args, result)
        return result

    def save(self, values: list[Any], parents: Edges) -> Any:
        """Of the arguments and the result, keep only what the parents' rules will read."""
        if len(values) != len(self.arguments) + 1:
            raise TypeError(f"{self.name} must be given all of {self.arguments}, and no more.")
        saved = [None] * len(values)
        for position, _ in parents:
            for slot in self.rules[position].keeps:
                saved[slot] = values[slot]
        return saved

    def vjp(self, g: Value, saved: Any, parents: Edges) -> list[Value]:
        """The vector-Jacobian product: each parent's share of `g`, the gradient of the result."""
        shares = []
        for position, parent in parents:
            rule = self.rules[position]
            if not rule.is_short:
                slots = *saved, parent.shape, g
                shares.append(rule.function(*map(slots.__getitem__, rule.reads)))
            elif rule.keeps:
                shares.append(rule.function(g, saved[rule.keeps[0]]))
            else:
                shares.append(rule.function(g))
        return shares

    def __repr__(self) -> str:
        return f"<op {self.name}>"
