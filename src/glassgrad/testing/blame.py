"""Finding the op at which a composite function's derivative first goes wrong."""

import bisect
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from glassgrad.autograd.function import CustomOp
from glassgrad.autograd.origin import place, user_line
from glassgrad.engine import Kind, Node, Observer, Op, observing, topological_order
from glassgrad.tensors import Tensor
from glassgrad.testing.cases import Case
from glassgrad.testing.subjects import EvidentFault, TensorSubject
from glassgrad.testing.verdicts import Examination


class _Steps(Observer):
    """The results of the ops that a call records, in order."""

    def __init__(self, lines: bool = False) -> None:
        self.check_line = user_line() if lines else None
        self.results: list[Tensor] = []

    def watch(self, call: Callable[[], Any]) -> Any:
        with observing(self):
            return call()

    def forward(self, op: Op, args: Sequence[Any], result: Any) -> None:
        if (node := getattr(result, "_node", None)) is not None:
            self.results.append(Tensor._wrap(result._data, node))
            if self.check_line:
                line = user_line()
                # With no code of the user's between the check and the op, no line ran it.
                node.note.origin = _own_backward(op) if line == self.check_line else line


def _own_backward(op: Op) -> str | None:
    """Where the `backward` of a `Function` is written."""
    if not isinstance(op, CustomOp):
        return None
    code = getattr(inspect.unwrap(op.function.backward), "__code__", None)
    return code and f"{place(code.co_filename, code.co_firstlineno)}: {op.name}.backward"


def _first_steps(case: Case, count: int) -> Case:
    def observe(call: Callable[[], Any]) -> list[Tensor]:
        steps = _Steps()
        steps.watch(call)
        return [*steps.results[:count], Tensor._wrap(np.zeros(0))]

    return replace(case, observe=observe)


def fails(case: Case, order: int, thorough: bool = False) -> bool:
    try:
        *_, subject = case.subjects(order)
        return Examination(subject).run(thorough and subject.x.size <= 500) is not None
    except EvidentFault:
        return True


class Blame:
    """`output` is the function's result, and `nodes` are those that it recorded, in order."""

    def __init__(self, case: Case, order: int) -> None:
        self.case, self.order = case, order
        steps = _Steps(lines=True)
        subject = next(case.subjects(1))
        assert isinstance(subject, TensorSubject)
        with np.errstate(all="ignore"):
            self.leaves, outputs = steps.watch(lambda: subject.run(subject.x, True))
        for leaf, name in zip(self.leaves, subject.inputs.names, strict=True):
            leaf.name, leaf._locked = name, None
        self.output: Tensor = outputs[0]
        self.nodes = [result._node for result in steps.results if result._node]

    def first_wrong(self) -> int | None:
        """A step is wrong if its value, as a function of the inputs, has a wrong derivative."""
        thorough = sum(node.dtype.itemsize * np.prod(node.shape) for node in self.nodes) < 4000

        def wrong(count: int) -> bool:
            return fails(_first_steps(self.case, count + 1), self.order, bool(thorough))

        at = bisect.bisect_left(range(len(self.nodes)), True, key=wrong)
        return at if at < len(self.nodes) else None

    def is_chain_rule_at_kinks(self) -> bool:
        """Whether the fault is only that of every autograd in a network that sits on kinks.

        In `relu(x @ W) @ V` at x = 0 each ReLU picks a valid slope, but no point beside x has
        them all switched off, so their sum need not be a valid slope of the whole.
        """
        if (target := self.case.target).library:  # Its ops' values cannot be seen.
            has_products = target.call.ask(target.library.has_products)
            return has_products and not fails(nudged(self.case), self.order)
        if len(self.nodes) < 3 or not any(map(_mixes, self.nodes[:-2])):
            return False
        if fails(nudged(self.case), self.order) or (at := self.first_wrong()) is None:
            return False
        before = Examination(next(_first_steps(self.case, at).subjects(1)))
        before.run()
        ancestors = topological_order([self.nodes[at]])[:-1]
        return before.tally["kink"] > 0 and any(map(_mixes, ancestors))


def _mixes(node: Node) -> bool:
    return node.op is not None and node.op.kind is Kind.MIXES


def nudged(case: Case) -> Case:
    """The case a little way off any tie or kink."""
    rng = np.random.default_rng(0)

    def nudge(array: Any) -> Any:
        if array.dtype.kind != "f":
            return array
        out = np.empty_like(array, np.float64)
        out[...] = array + rng.uniform(1e-3, 1e-2, array.shape) * np.where(array, -array, 1)
        return out

    return case.changed(nudge)
