"""`watch`: measuring each layer while a model trains."""

import math
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glassgrad.engine import Node, Observer, Pass, Value, observing, state, unwrap
from glassgrad.geometry import Array
from glassgrad.viz.numbers import norm
from glassgrad.viz.sampling import Activations, places
from glassgrad.viz.trace import Reading, Trace

MOST_WEIGHTS = 1024  # of a layer, from which its update is measured


def _quick_norm(x: Array) -> float:
    flat = np.ravel(x, "K")
    squares = float(np.einsum("i,i", flat, flat)) if flat.itemsize > 2 else 0
    return math.sqrt(squares) if 1e-30 < squares < math.inf else norm(x)


def _checksum(parameters: Sequence[Any]) -> list[int]:
    return [zlib.crc32(np.ravel(p._data, "K").data) for p in parameters]


class _Watcher(Observer):
    needs_values = False

    def __init__(self, model: Any) -> None:
        names: dict[int, str] = {}
        self.parameters: dict[str, list[Any]] = {}
        self.owners: dict[int, list[str]] = {}  # the layers that hold each parameter
        for path, layer in model.named_modules():
            if own := list(layer.parameters(recurse=False)):
                kind = type(layer).__name__
                name = names[id(layer)] = f"{path} ({kind})" if path else kind
                self.parameters[name] = own
                for p in own:
                    self.owners.setdefault(id(p), []).append(name)
        self.activations = Activations({*map(id, model.modules())}, names)
        self.trace, self.step, self.passes = Trace(), 0, state.passes
        # The weights at a reading, kept until they are seen to have moved.
        self.waiting: dict[str, tuple[Reading, Array]] = {}
        self.checksums: dict[str, list[int] | None] = {}  # of layers that have yet to move

    def forward(self, op: Any, args: Sequence[Any], result: Any) -> None:
        if state.recording and type(result) is not tuple and self.trace.wants(self.step):
            self.activations.see(op, result._data)

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        if self.passes == state.passes:  # `autograd.grad` is no step.
            return steps
        self.passes = state.passes
        leaves = ((node, id(node.variable())) for node in order if not node.op)
        if not (ours := {node: self.owners[p] for node, p in leaves if p in self.owners}):
            return steps
        self.note_updates()
        step, self.step = self.step, self.step + 1
        if not self.trace.wants(step):
            return steps
        readings = self.activations.readings()
        readings |= {n: Reading() for names in ours.values() for n in names if n not in readings}
        for name, reading in readings.items():
            if trained := [p for p in self.parameters[name] if p.requires_grad]:
                reading.is_trained, reading.has_matrix = True, any(p.ndim > 1 for p in trained)
                self.waiting[name] = reading, self._weights(name)
        loss = order[-1].note.value
        self.trace.add(
            step, float(loss) if loss is not None and not loss.ndim else math.nan, readings
        )

        def deliver(node: Node, grad: Value) -> Value:
            grad = steps.deliver(node, grad)
            for name in ours.get(node, ()):
                size = _quick_norm(unwrap(grad))
                readings[name].gradient = math.hypot(readings[name].gradient, size)
            return grad

        return Pass(deliver, steps.vjp, steps.add)

    def _weights(self, name: str) -> Array:
        largest: Array = np.atleast_1d(max([p._data for p in self.parameters[name]], key=np.size))
        return largest[places(largest.shape, MOST_WEIGHTS)].astype(np.float64)

    @np.errstate(all="ignore")
    def note_updates(self) -> None:
        """With gradients added up over several passes, the weights move only after the last."""
        for name, (reading, before) in list(self.waiting.items()):
            if (now := self._weights(name)).shape == before.shape:
                change, reading.size = np.linalg.norm(now - before), float(np.linalg.norm(before))
                reading.update = float(change / reading.size) if reading.size else math.nan
                reading.is_still = not change and self._has_never_moved(name)
            if reading.update != 0:
                del self.waiting[name]
            if not reading.is_still:
                self.checksums[name] = None

    def _has_never_moved(self, name: str) -> bool:
        """The sample may miss what moves, such as the few rows of an embedding that are in use."""
        if name in self.checksums and self.checksums[name] is None:
            return False
        now = _checksum(self.parameters[name])
        if self.checksums.setdefault(name, now) != now:
            self.checksums[name] = None
        return self.checksums[name] is not None


@contextmanager
def watch(model: Any) -> Iterator[Trace]:
    """Follow each layer of `model` through the training that this thread does in the block.

    Gives a `Trace`. Print it to see what looks wrong, or call its `plot`.
    """
    if not hasattr(model, "named_modules"):
        raise TypeError(f"watch needs an nn.Module, not {type(model).__name__}.")
    watcher = _Watcher(model)
    try:
        with observing(watcher):
            yield watcher.trace
    finally:
        watcher.note_updates()
