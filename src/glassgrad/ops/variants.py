"""Two more kinds of op: one whose gradients share their work, and one that has no gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from glassgrad.engine import Edges, Op, Value, Variable, state, unwrap


class JointOp(Op):
    """`rule(g, *arguments)` returns a gradient for each argument, up to the last that has one."""

    def __init__(
        self, name: str, forward: Callable[..., Any], rule: Callable[..., Sequence[Value]]
    ) -> None:
        super().__init__(name, forward)
        self.rule = rule

    def save(self, values: list[Any], parents: Edges) -> Any:
        return [*values[:-1], None]

    def vjp(self, g: Value, saved: Any, parents: Edges) -> list[Value]:
        grads = self.rule(g, *saved[:-1])
        return [grads[position] for position, _ in parents]


class Untracked(Op):
    """A comparison, a random draw, a statistic or an update. It may have a tuple of results."""

    def __init__(self, forward: Callable[..., Any], name: str = "") -> None:
        super().__init__(name or forward.__name__.strip("_"), forward)

    def __call__(self, *args: Any) -> Any:
        for arg in args:
            if isinstance(arg, Variable):
                return self.making(arg._wrap, *args)
        return self.forward(*args)

    def making(self, wrap: Callable[..., Any], *args: Any) -> Any:
        """Run the op, and give tensors even if no argument is one."""
        out = self.forward(*map(unwrap, args))
        result = tuple(map(wrap, out)) if isinstance(out, tuple) else wrap(out)
        for observer in state.observers:
            observer.forward(self, args, result)
        return result
