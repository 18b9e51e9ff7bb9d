"""Finding the op in which a NaN began."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glassgrad.autograd.origin import user_line
from glassgrad.engine import Edges, Node, Observer, Op, Pass, Value, state, unwrap


def _floats(values: Iterable[Any]) -> list[Any]:
    numbers = [value for value in values if isinstance(value, np.ndarray | np.generic | float)]
    return [value for value in numbers if np.asarray(value).dtype.kind == "f"]


def _any_nan(values: Iterable[Any]) -> bool:
    return any(np.isnan(value).any() for value in _floats(values))


def _infinite(values: Iterable[Any]) -> bool:
    return any(np.isinf(value).any() for value in _floats(values))


class _Detector(Observer):
    def forward(self, op: Op, args: Sequence[Any], result: Any) -> None:
        if isinstance(result, tuple):  # Statistics, whose NaN shows in the op that uses them.
            return
        inputs, out = [*map(unwrap, args)], result._data
        if result._node is not None:
            result._node.note.origin = user_line()
        if not _any_nan([out]):
            return
        if _any_nan(inputs):
            what = f"{op.name} was given a NaN that no watched op made, so check the data,"
        else:
            what = f"{op.name} made a NaN{' from an infinity' * _infinite(inputs)} going forward,"
        raise RuntimeError(f"{what} at\n  {user_line()}")

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            sent = steps.vjp(node, grad, parents)
            if _any_nan(map(unwrap, sent)):
                self._blame(node, unwrap(grad))
            return sent

        return steps._replace(vjp=vjp)

    def _blame(self, node: Node, grad: Any) -> None:
        if _any_nan([grad]):
            what = f"{node.op.name} was sent a NaN, by a hook, backward() or infinities that cancel"
        else:
            cause = " from an infinite gradient" * _infinite([grad])
            what = f"{node.op.name} made a NaN{cause} going backward"
        where = node.note.origin or "an unknown line: run the forward pass under detect_anomaly too"
        raise RuntimeError(f"{what}. It ran forward at\n  {where}")


_detector = _Detector()


def _switch(on: bool) -> bool:
    """Start or stop watching this thread. Returns whether it was watched before."""
    others = tuple(observer for observer in state.observers if observer is not _detector)
    before, state.observers = _detector in state.observers, others + (_detector,) * on
    return before


class set_detect_anomaly:
    """Switch `detect_anomaly` on or off: from now on, or for the length of a `with` block."""

    def __init__(self, mode: bool) -> None:
        self.before = _switch(mode)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        _switch(self.before)


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise at the first NaN, forward or backward, naming the op and the line that ran it."""
    with set_detect_anomaly(True):
        yield
