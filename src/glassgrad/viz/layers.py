"""Which call of which layer made each node, and what things are called."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from glassgrad.engine import Constant, Node, Scope
from glassgrad.viz.numbers import written

INFIX = {"add": "+", "sub": "−", "mul": "×", "div": "/", "pow": "**", "matmul": "@"}


@dataclass(eq=False)
class Call:
    """One call of a layer. `items` are the calls and ops directly in it, and `nodes` all ops."""

    path: str
    kind: str
    outer: Call | None
    level: int
    is_box: bool = False  # a module made of layers, and not a layer itself
    items: list[Call | Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def lineage(self) -> list[Call]:
        """The calls from the outermost layer down to this one."""
        return [*self.outer.lineage(), self] if self.outer else []


class Layers:
    """The tree of calls under `top`. Without a model, the outermost layers stand in for one."""

    def __init__(self, nodes: list[Node], model: Any) -> None:
        self.top = Call("", "", None, -1)
        self.home: dict[Node, Call] = {}
        self.calls: dict[int, Call] = {}
        self.paths: dict[int, str] = {}
        self.known: dict[int, tuple[str, Any]] = {}  # parameters, with their paths
        if model is not None:
            self._learn(model)
        for node in nodes:
            if node.op:
                call = self.home[node] = self._call(node.scope)
                call.items.append(node)
                for around in call.lineage():
                    around.nodes.append(node)

        leaves = {node: id(node.variable()) for node in nodes if node.op is None}
        self.parameters = {n: self.known[key][0] for n, key in leaves.items() if key in self.known}
        used = set(leaves.values())
        self.unused = [
            path for key, (path, p) in self.known.items() if p.requires_grad and key not in used
        ]

    def _learn(self, model: Any) -> None:
        for path, layer in model.named_modules():
            self.paths.setdefault(id(layer), path)
        for path, parameter in model.named_parameters():
            self.known.setdefault(id(parameter), (path, parameter))

    def _call(self, scope: Scope | None) -> Call:
        if scope is None:
            return self.top
        if id(scope) not in self.calls:
            layer, kind, outer = scope[0](), scope[1], self._call(scope[2])
            if layer is not None and id(layer) not in self.paths:
                self._learn(layer)
            call = Call(self.paths.get(id(layer), ""), kind.__name__, outer, outer.level + 1)
            # The user's own model is worth opening even if it calls no layers.
            call.is_box = outer is self.top and not kind.__module__.startswith("glassgrad.")
            outer.is_box = True
            outer.items.append(call)
            self.calls[id(scope)] = call
        return self.calls[id(scope)]

    def name(self, node: Node) -> str:
        return node.name or self.parameters.get(node, "")

    def operands(self, node: Node) -> dict[int, str]:
        """What to call the arguments of an op, by position. Unnamed ones are left out."""
        names = {position: self.name(parent) for position, parent in node.parents}
        for position, constant in (node.constants or {}).items():
            named = isinstance(constant, Constant)
            names[position] = constant.name or "" if named else written(constant)  # type: ignore
        return {position: name for position, name in names.items() if name}

    def title(self, node: Node) -> str:
        """`c = a × b`, `tanh(c)` or just `tanh`, as far as there are names."""
        name = self.name(node)
        if node.op is None:
            return name or "leaf"
        formula, operands = node.op.name, self.operands(node)
        if formula in INFIX and operands:
            formula = f"{operands.get(0, '□')} {INFIX[formula]} {operands.get(1, '□')}"
        elif 0 in operands and [position for position, _ in node.parents] == [0]:
            formula = f"{formula}({operands[0]})"
        return f"{name} = {formula}" if name else formula
