"""`watch`: measuring each layer while a model trains."""

import functools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glassgrad.engine import Node, Observer, Pass, Value, observing, state, unwrap
from glassgrad.geometry import Array, Shape
from glassgrad.ops import activations, elementwise
from glassgrad.viz.numbers import norm
from glassgrad.viz.trace import Reading, Trace

# Weights and activations are sampled, so that the cost does not grow with their size.
MOST_WEIGHTS, MOST_SAMPLES, MOST_UNITS = 1024, 128, 256
# A tanh beyond this, or a sigmoid as near to its ends, has less than 6% of its steepest slope.
FLAT = 0.97

_SQUASHING = {elementwise.tanh: (0.0, FLAT), activations.sigmoid: (0.5, FLAT / 2)}
_RECTIFYING = {activations.relu, activations.relu6}
_ACTIVATIONS = {
    *_SQUASHING, *_RECTIFYING, activations.leaky_relu, activations.prelu, activations.elu,
    activations.gelu, activations.silu,
}  # fmt: skip


@functools.lru_cache(256)
def _places(shape: Shape, most: int) -> tuple[Array, ...]:
    """An index of `most` elements, spread by the golden ratio so as to fall on no pattern."""
    size = math.prod(shape)
    flat = np.arange(size) if size <= most else np.arange(most) * 0.6180339887498949 % 1 * size
    return np.unravel_index(flat.astype(int), shape)


def _by_unit(x: Array) -> Array:
    """Samples in rows, with a column for each channel of an image or else each feature."""
    x = x.transpose(0, 2, 3, 1) if x.ndim == 4 else np.atleast_2d(x)
    return x[..., :: -(-x.shape[-1] // MOST_UNITS)][_places(x.shape[:-1], MOST_SAMPLES)]


def _quick_norm(x: Array) -> float:
    flat = np.ravel(x, "K")
    squares = float(np.einsum("i,i", flat, flat)) if flat.itemsize > 2 else 0
    return math.sqrt(squares) if 1e-30 < squares < math.inf else norm(x)


class _Watcher(Observer):
    needs_values = False

    def __init__(self, model: Any) -> None:
        self.layers: dict[int, str] = {}
        self.parameters: dict[str, list[Any]] = {}
        for path, layer in model.named_modules():
            if own := list(layer.parameters(recurse=False)):
                kind = type(layer).__name__
                name = self.layers[id(layer)] = f"{path} ({kind})" if path else kind
                self.parameters[name] = own
        self.owners: dict[int, list[str]] = {}
        for name, own in self.parameters.items():
            for p in own:
                self.owners.setdefault(id(p), []).append(name)
        self.model, self.trace = model, Trace()
        # The last layer with weights, and its last op and result or the activation's after it.
        self.latest: tuple[str, Any, Array] | None = None
        self.outputs: dict[str, tuple[Any, Array]] = {}
        # The weights at a reading, kept until they are seen to have moved.
        self.waiting: dict[str, tuple[Reading, Array]] = {}
        self.step = 0
        self.passes: int | None = None  # `state.passes` as the latest pass through the model began

    def _step(self) -> int:
        """A step ends with a `backward()` through the model. `autograd.grad` does not end one."""
        if self.passes is not None and self.passes != state.passes:
            self.step, self.passes, self.outputs = self.step + 1, None, {}
        return self.step

    def forward(self, op: Any, args: Sequence[Any], result: Any) -> None:
        scope = state.scope
        if scope is None or not state.recording or type(result) is tuple:
            return
        if not self.trace.wants(self._step()):
            return
        layer = self.layers.get(id(scope[0]()))
        if layer is None:
            while op in _ACTIVATIONS and scope is not None and scope[0]() is not self.model:
                scope = scope[2]
            if op not in _ACTIVATIONS or scope is None or self.latest is None:
                return
            layer = self.latest[0]
        elif self.latest is not None and self.latest[0] != layer:
            self._sample_latest()
        self.latest = layer, op, result._data

    def _sample_latest(self) -> None:
        if self.latest is not None:
            (layer, op, data), self.latest = self.latest, None
            if data.size and data.dtype.kind == "f":
                self.outputs[layer] = op, _by_unit(data)

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        ours = {
            n: names for n in order if not n.op and (names := self.owners.get(id(n.variable())))
        }
        if not ours:
            return steps
        self.note_updates()
        self._sample_latest()
        due, self.passes = self.trace.wants(self._step()), state.passes
        if not due:
            return steps
        readings = self._read(order[-1], {name: None for names in ours.values() for name in names})

        def deliver(node: Node, grad: Value) -> Value:
            grad = steps.deliver(node, grad)
            for name in ours.get(node, ()):
                size = _quick_norm(unwrap(grad))
                readings[name].gradient = math.hypot(readings[name].gradient, size)
            return grad

        return Pass(deliver, steps.vjp, steps.add)

    def _weights(self, name: str) -> Array:
        arrays = [np.atleast_1d(p._data) for p in self.parameters[name] if p.requires_grad]
        largest = max(arrays, key=np.size, default=np.zeros(1))
        return largest[_places(largest.shape, MOST_WEIGHTS)].astype(np.float64)

    def _read(self, root: Node, names: dict[str, None]) -> dict[str, Reading]:
        readings = {name: Reading() for name in {**self.outputs, **names} if name in names}
        for name, reading in readings.items():
            reading.has_matrix = any(p.ndim > 1 for p in self.parameters[name])
            self.waiting[name] = reading, self._weights(name)
            if name not in self.outputs:
                continue
            op, samples = self.outputs[name]
            reading.spread = float(samples.std(dtype=np.float64))
            if op in _RECTIFYING and len(samples) >= 8:
                reading.dead = 1 - np.count_nonzero(samples.any(0)) / samples.shape[1]
            elif op in _SQUASHING:
                middle, limit = _SQUASHING[op]
                reading.saturated = np.count_nonzero(abs(samples - middle) > limit) / samples.size
        loss = root.note.value
        self.trace.add(self.step, math.nan if loss is None or root.shape else float(loss), readings)
        return readings

    @np.errstate(all="ignore")
    def note_updates(self) -> None:
        """With gradients added up over several passes, the weights move only after the last."""
        for name, (reading, before) in list(self.waiting.items()):
            if (now := self._weights(name)).shape == before.shape:
                change, size = np.linalg.norm(now - before), np.linalg.norm(before)
                reading.update = float(change / size) if size else math.nan
            if reading.update != 0:
                del self.waiting[name]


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
