"""`GradientError`, and the telling of what went wrong."""

from contextlib import suppress

import numpy as np

from glassgrad.engine import Node
from glassgrad.geometry import Array
from glassgrad.observers.notes import Input, constants_of
from glassgrad.tensors import Tensor
from glassgrad.testing.arguments import Packing
from glassgrad.testing.blame import Blame
from glassgrad.testing.cases import Case
from glassgrad.testing.patterns import DROPPED, patterns
from glassgrad.testing.quoting import source
from glassgrad.testing.subjects import EvidentFault, Subject
from glassgrad.testing.verdicts import Examination, Fault


class GradientError(AssertionError):
    """A derivative is wrong, or could not be checked. `gg.draw(error)` shows where.

    `inputs` are the arguments of the smallest failing example. `argument` and `index` name the
    element at fault, whose gradient is `actual` and should be `expected` (at a kink, a range).
    `output` is the function's result, with its graph, and `blamed` the node that is to blame.
    """

    inputs: tuple[object, ...] = ()
    argument: str | None = None
    index: tuple[int, ...] | None = None
    expected: float | tuple[float, float] | None = None
    actual: float | None = None
    output: Tensor | None = None
    blamed: Node | None = None
    _leaves: tuple[Tensor, ...] = ()  # kept alive, so that a drawing can name them


def derivative_name(order: int) -> str:
    return {1: "gradient", 2: "second derivative"}.get(order, f"derivative of order {order}")


def _simplest(subject: Subject, fault: Fault) -> Fault:
    """The fault with weights of 1, if it shows with those, so that its numbers are plain slopes."""
    v, g = np.sign(fault.v), np.sign(fault.g)
    v, g = v * v[v != 0][0], g * g[g != 0][0]
    for upstream in (g, -g, 2 * g, fault.g):
        verdict = Examination(subject).judge(v, upstream)
        if isinstance(verdict, Fault):
            return verdict
    return fault


def _combination(packing: Packing, weights: Array) -> str:
    places = np.flatnonzero(weights)
    terms = [
        ("" if weights[at] == 1 else f"{weights[at]:.3g} * ") + packing.label(int(at))
        for at in places[:4]
    ]
    text = " + ".join(terms + [f"{len(places) - 4} more"] * (len(places) > 4))
    return text.replace("+ -1 * ", "- ").replace("+ -", "- ")


def _numbers(error: GradientError, subject: Subject, fault: Fault) -> list[str]:
    which, error.index = subject.inputs.locate(int(np.flatnonzero(fault.v)[0]))
    error.argument, error.actual = subject.inputs.names[which], fault.actual
    error.expected = (fault.low, fault.high) if fault.kinked else fault.expected
    by = "with respect to" if np.count_nonzero(fault.v) == 1 else "in the direction"
    # Digits that are only the reference's error would read as part of the answer.
    scale = max(
        abs(fault.low), abs(fault.high), abs(np.nan_to_num(fault.actual, posinf=0, neginf=0))
    )
    low, high = (f"{end if abs(end) > 1e-9 * scale else 0:.7g}" for end in (fault.low, fault.high))
    return [
        f"slope of  {_combination(subject.outputs, fault.g)} {by} "
        + _combination(subject.inputs, fault.v),
        f"expected  {f'between {low} and {high} (a kink)' if fault.kinked else low}",
        f"actual    {fault.actual + 0:.7g}",
    ]


def _blame(error: GradientError, case: Case, order: int) -> list[str]:
    blame = Blame(case, order)
    error.output, error._leaves = blame.output, tuple(blame.leaves)
    at = blame.first_wrong() if len(blame.nodes) > 1 else 0
    if not blame.nodes:
        return ["blame     no op was recorded: look for detach(), numpy() or no_grad"]
    if at is None:
        return []
    node = error.blamed = blame.nodes[at]
    assert node.op
    if len(blame.nodes) == 1:
        return [f"blame     {node.op.name}"]
    lines = [f"blame     {node.op.name}, the first op whose result has a wrong derivative"]
    if any(isinstance(item, Input) for item in constants_of(node).values()):
        lines += ["          (or an argument of it that was cut off from the graph)"]
    return [*lines, f"          {node.note.origin}"] if node.note.origin else lines


def diagnose(case: Case, order: int, finding: Fault | EvidentFault) -> GradientError:
    """The error for a case that failed at that order."""
    error, name = GradientError(), case.target.name
    error.inputs = tuple(case.values)
    if isinstance(finding, Fault):
        *_, subject = case.subjects(order)
        fault = _simplest(subject, finding)
        title, lines = f"Wrong {derivative_name(order)} in {name}.", _numbers(error, subject, fault)
        given = zip(subject.inputs.names, subject.inputs.models, strict=True)
        lines += [
            f"with      {title} = {source(g, 60)}"
            for title, g in given
            if title.startswith("upstream(")
        ]
        if found := patterns(case, subject, fault):
            lines += [f"pattern   {'; '.join(found)}"]
        if DROPPED in found and error.argument in case.titles[1:] and case.target.vjp is None:
            lines += [
                f"hint      if {error.argument} is a constant, give its value among the "
                "strategies, as in check_gradients(fn, tensors(), 0.1)"
            ]
    else:
        title, lines = f"Fault in {name} or its {derivative_name(order)}. {finding}", []
        if order > 1:
            title += f"\nLower orders show no fault. To check only those, pass order={order - 1}."
    if case.target.library and order > 1 and isinstance(finding, Fault):
        lines += [
            f"hint      to check only the lower orders, which show no fault, pass order={order - 1}"
        ]
    if case.target.vjp is None and not case.target.library:
        with suppress(EvidentFault):
            lines += _blame(error, case, order)
    parts = [[title, *(f"  {line}" for line in lines)]]
    parts += [["Input:", *(f"  {line}" for line in case.shown())]]
    if test := case.test(order):
        parts += [["A test that repeats it:", "", *test]]
    error.args = ("\n\n".join("\n".join(part) for part in parts),)
    return error
