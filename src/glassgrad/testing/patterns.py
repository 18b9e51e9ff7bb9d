"""Saying what a fault has in common with others, by trying inputs around it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.testing.arguments import array_of, leaves
from glassgrad.testing.blame import fails, nudged
from glassgrad.testing.cases import Case
from glassgrad.testing.subjects import DOMAIN_ERRORS, EvidentFault, Subject
from glassgrad.testing.verdicts import Examination, Fault

_NO_FACTOR = 1e9  # times the expected slope, which is then 0 but for the reference's error
DROPPED = "the gradient is dropped"
_PROBES = (-30.7, -7.3, -2.3, -0.7, -0.13, 0.13, 0.7, 2.3, 7.3, 30.7)


@np.errstate(all="ignore")
def patterns(case: Case, subject: Subject, fault: Fault) -> list[str]:
    """Each pattern that was tried and holds."""
    verdicts = _elsewhere(subject, fault, _PROBES)
    faults = [fault, *(found for found in verdicts.values() if found)]
    where = list(_circumstances(case, subject.order))
    return [*_size(subject, fault, faults), *(where or _region(case, subject, fault, verdicts))]


def _elsewhere(
    subject: Subject, fault: Fault, values: Iterable[float]
) -> dict[float, Fault | None]:
    """The same trial with other values in the element at fault. Undecided ones are left out."""
    verdicts: dict[float, Fault | None] = {}
    for value in values if np.count_nonzero(fault.v) == 1 else ():
        with suppress(EvidentFault, *DOMAIN_ERRORS):
            moved = subject.at(np.where(fault.v != 0, value, subject.x))
            verdict = Examination(moved).judge(fault.v, fault.g)
            if isinstance(verdict, Fault):
                verdicts[value] = verdict
            # Where the slope is minute, a wrong one can pass too.
            elif (
                verdict != "undecided"
                and not 0 < abs(moved.vjp_at(moved.x, fault.g) @ fault.v) < 1e-6
            ):
                verdicts[value] = None
    return verdicts


def _size(subject: Subject, fault: Fault, faults: list[Fault]) -> Iterator[str]:
    if not np.isfinite(fault.actual):
        yield "not finite, though the function's slopes are"
        return
    once, again = (subject.vjp_at(subject.x, scale * fault.g) @ fault.v for scale in (1, -2))
    if once and once == again:
        yield "the upstream gradient is ignored"
    elif np.isfinite(once) and not np.isclose(again, -2 * once, 1e-4, 0):
        yield "not proportional to the upstream gradient"
    elif smooth := [found for found in faults if not found.kinked]:
        ratios = np.array([np.divide(found.actual, found.expected) for found in smooth])
        if not ratios.any():
            yield DROPPED
        elif (abs(ratios) < _NO_FACTOR).all() and np.ptp(ratios) <= 1e-2 * abs(ratios[0] - 1):
            digits = 3 + max(0, int(-np.log10(abs(ratios[0] - 1))))
            factor = f"{ratios[0]:.{digits}g}"
            yield "the sign is flipped" if factor == "-1" else f"off by a factor of {factor}"


def _passes(case: Case, order: int, change: Callable[[Array], Array]) -> bool:
    try:
        return not fails(case.changed(change), order, thorough=True)
    except (IndexError, *DOMAIN_ERRORS):
        return False


def _repeats(array: Any) -> bool:
    return array.dtype.kind in "iu" and array.ndim == 1 and len(set(array)) < len(array)


def _circumstances(case: Case, order: int) -> Iterator[str]:
    if case.transposed:
        yield "only when the upstream gradient is transposed in memory"
    arrays = [array_of(x) for _, x in leaves(case.values) if isinstance(x, Tensor | np.ndarray)]
    if not all(array.flags.c_contiguous for array in arrays) and _passes(
        case, order, lambda array: np.array(array, order="C")
    ):
        yield "only when an input is transposed or strided in memory"
    if any(map(_repeats, arrays)) and _passes(
        case, order, lambda array: np.unique(array) if _repeats(array) else array
    ):
        yield "only when an index repeats"


def _region(
    case: Case, subject: Subject, fault: Fault, verdicts: dict[float, Fault | None]
) -> Iterator[str]:
    place = int(np.flatnonzero(fault.v)[0])
    name, here = subject.inputs.names[subject.inputs.locate(place)[0]], float(subject.x[place])
    with suppress(*DOMAIN_ERRORS):
        if not any(verdicts.values()) and not fails(nudged(case), subject.order, thorough=True):
            tied = np.count_nonzero(fault.v) > 1 or (fault.kinked and _tied(subject, fault, place))
            yield "only at ties" if tied else f"where {name} == {here:g}, and not beside it"
            return
    wrong = [here, *(value for value, found in verdicts.items() if found)]
    right = [value for value, found in verdicts.items() if not found]
    if not right:
        return
    for sign, word in ((-1, "<"), (1, ">")):
        worst, best = min(sign * value for value in wrong), max(sign * value for value in right)
        if best < 0 <= worst:
            yield f"only where {name} {word}{'=' * (worst == 0)} 0"
            return
        if best < worst:
            bad, good = sign * worst, sign * best
            if abs(good) < abs(bad) or not _fades(subject, verdicts.get(bad) or fault, bad, good):
                yield f"wrong where {name} {word}= {bad:g}, right at {good:g}"
            return
    if max(map(abs, right)) < (least := min(map(abs, wrong))):
        yield f"wrong where |{name}| >= {least:g}, right nearer to 0"


def _fades(subject: Subject, fault: Fault, bad: float, good: float) -> bool:
    """Whether the error dies away from `bad` to `good`, as in saturation, with no threshold."""
    last = fault
    for _ in range(10):
        middle = (bad + good) / 2
        if found := _elsewhere(subject, fault, [middle]).get(middle):
            bad, last = middle, found
        else:
            good = middle
    return abs(last.actual - last.expected) < 0.1 * abs(fault.actual - fault.expected)


def _tied(subject: Subject, fault: Fault, place: int) -> bool:
    """Whether the kink moves along when all equal elements move."""
    equal = subject.x == subject.x[place]
    moved = Examination(subject.at(subject.x + 0.375 * equal))
    return equal.sum() > 1 and isinstance(moved.judge(fault.v, fault.g), Fault)
