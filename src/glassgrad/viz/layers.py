"""Which call of which layer made each node, and what things are called."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from glassgrad.engine import Node, unwrap
from glassgrad.observers.notes import Input, Mark, Scope, constants_of
from glassgrad.viz.numbers import MINUS, TIMES, written

INFIX = {
    "add": "+",
    "sub": MINUS,
    "mul": TIMES,
    "div": "/",
    "pow": "**",
    "pow_by_number": "**",
    "matmul": "@",
}
LONGEST_OPERAND = 14


@dataclass(eq=False)
class Call:
    """One call of a layer or a function. `items` are directly in it, and `nodes` are all ops."""

    path: str
    kind: str
    outer: Call | None
    level: int
    is_box: bool = False  # a module made of layers, and not a layer itself
    is_function: bool = False  # a function of several ops, such as `stack` or a loss
    gone: bool = False  # the layer no longer exists
    items: list[Call | Node] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)

    def lineage(self) -> list[Call]:
        """The calls from the outermost layer down to this one."""
        return [*self.outer.lineage(), self] if self.outer else []


def argument_name(node: Node, position: int) -> str:
    names = node.op.arguments if node.op else ()
    return names[position] if position < len(names) else f"argument {position}"


def as_operand(node: Node, constant: Input | float) -> str:
    """A constant that the node's formula gives as a number, and that so needs no card."""
    if not isinstance(constant, Input):
        return written(constant)
    if constant.name or constant.shape or constant.value is None:
        return ""
    return written(constant.value.item()) if node.op and node.op.name in INFIX else ""


def _functions_of(nodes: list[Node]) -> dict[Node, Mark]:
    """The outermost call of a function that each op ran in. Only its results are marked."""
    marks: dict[Node, Mark] = {}
    for node in reversed(nodes):
        if mark := marks.get(node) or node.note.function:
            marks[node] = mark
            marks |= {p: mark for _, p in node.parents if p.op and p.time > mark.start}
    return marks


class Layers:
    """The tree of calls under `top`. Without a model, the outermost layers stand in for one."""

    def __init__(self, nodes: list[Node], model: Any, primitives: bool = False) -> None:
        self.top = Call("", "", None, -1)
        self.home: dict[Node, Call] = {}
        self.calls: dict[int, Call] = {}
        self.paths: dict[int, str] = {}
        self.known: dict[int, tuple[str, Any]] = {}  # parameters, with their paths
        if model is not None:
            self._learn(model)
        marks = {} if primitives else _functions_of(nodes)
        sizes = Counter(marks.values())
        self.renamed = {node: mark.name for node, mark in marks.items() if sizes[mark] == 1}
        self.functions: dict[Mark, Call] = {}
        self.function_of: dict[Node, Call] = {}
        for node in nodes:
            if node.op:
                call = self.home[node] = self._call(node.note.scope)
                if node in marks and node not in self.renamed:
                    call = self.function_of[node] = self._function(marks[node], call)
                call.items.append(node)
                for around in call.lineage():
                    around.nodes.append(node)

        leaves = {node: id(node.variable()) for node in nodes if node.op is None}
        self.parameters = {n: self.known[key][0] for n, key in leaves.items() if key in self.known}
        unnamed = [node for node in leaves if not self.name(node)]
        self.numbers = {node: at for at, node in enumerate(unnamed, 1)} if unnamed[1:] else {}
        used = set(leaves.values())
        self.unused = [
            path
            for key, (path, p) in self.known.items()
            if p.requires_grad and key not in used and (p.grad is None or not unwrap(p.grad).any())
        ]

    def _learn(self, model: Any) -> None:
        for path, layer in model.named_modules():
            self.paths.setdefault(id(layer), path)
        for path, parameter in model.named_parameters():
            self.known.setdefault(id(parameter), (path, parameter))

    def _function(self, mark: Mark, outer: Call) -> Call:
        if mark not in self.functions:
            self.functions[mark] = Call("", mark.name, outer, outer.level + 1, is_function=True)
            outer.items.append(self.functions[mark])
        return self.functions[mark]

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
            call.gone = layer is None
            outer.is_box = not (scope[2] and getattr(scope[2][1], "_is_one_layer", False))
            outer.items.append(call)
            self.calls[id(scope)] = call
        return self.calls[id(scope)]

    def name(self, node: Node) -> str:
        return node.note.name or self.parameters.get(node, "")

    def kind(self, item: Call | Node) -> str:
        """The class of a layer, or the name by which the user called a function or an op."""
        if isinstance(item, Call):
            return item.kind
        return self.renamed.get(item, item.op.name) if item.op else "leaf"

    def title(self, item: Call | Node) -> str:
        """`c = a + b`, `tanh(a + 1)` or just `tanh`, as far as names go and it stays short."""
        node = item.nodes[-1] if isinstance(item, Call) else item
        name = self.name(node)
        if node.op is None:
            return name or f"leaf {self.numbers.get(node, '')}".strip()
        formula = (item is node and self._formula(node, 2)) or self.kind(item)
        return f"{name} = {formula}" if name else formula

    def _formula(self, node: Node, depth: int) -> str:
        """The op with its operands, spelling out unnamed ones to `depth` levels. May be empty."""
        assert node.op
        infix = INFIX.get(node.op.name)
        if not infix and [position for position, _ in node.parents] != [0]:
            return ""
        operands = {
            position: getattr(constant, "name", None) or as_operand(node, constant)
            for position, constant in constants_of(node).items()
        }
        for position, parent in node.parents:
            operands[position] = self.name(parent)
            if not operands[position] and parent.op and depth and parent not in self.function_of:
                inner = self._formula(parent, depth - 1)
                if inner and len(inner) <= LONGEST_OPERAND and "…" not in inner:
                    grouped = infix and parent.op.name in INFIX
                    operands[position] = f"({inner})" if grouped else inner
        left, right = operands.get(0), operands.get(1)
        if infix:
            return f"{left or '…'} {infix} {right or '…'}" if left or right else ""
        return f"{self.kind(node)}({left})" if left else ""
