"""Samples of weights and activations, so that watching costs the same whatever their size."""

import functools
import math
from typing import Any

import numpy as np

from glassgrad.engine import state
from glassgrad.geometry import Array, Shape
from glassgrad.ops import activations, elementwise
from glassgrad.viz.trace import Reading

MOST_SAMPLES, MOST_UNITS = 128, 256
FEWEST_SAMPLES = 16
# A tanh beyond this, or a sigmoid as near to its ends, has less than 6% of its steepest slope.
FLAT = 0.97

_SQUASHING = {elementwise.tanh: (0.0, FLAT), activations.sigmoid: (0.5, FLAT / 2)}
_RECTIFYING = {activations.relu, activations.relu6}
_ACTIVATIONS = {
    *_SQUASHING, *_RECTIFYING, activations.leaky_relu, activations.prelu, activations.elu,
    activations.gelu, activations.tanh_gelu, activations.silu,
}  # fmt: skip


@functools.lru_cache(256)
def places(shape: Shape, most: int) -> tuple[Array, ...]:
    """An index of `most` elements, spread by the golden ratio so as to fall on no pattern."""
    size = math.prod(shape)
    flat = np.arange(size) if size <= most else np.arange(most) * 0.6180339887498949 % 1 * size
    return np.unravel_index(flat.astype(int), shape)


def _by_unit(x: Array) -> Array:
    """Samples in rows, with a column for each channel of an image or else each feature."""
    x = x.transpose(0, 2, 3, 1) if x.ndim == 4 else np.atleast_2d(x)
    return x[..., :: -(-x.shape[-1] // MOST_UNITS)][places(x.shape[:-1], MOST_SAMPLES)]


class Activations:
    """Samples what each layer with weights gives, after the activation that follows it."""

    def __init__(self, modules: set[int], names: dict[int, str]) -> None:
        self.modules, self.names = modules, names
        self.samples: dict[str, tuple[Any, Array]] = {}  # with the op that gave them
        self.earlier: dict[str, Array] = {}
        self.latest: tuple[str, Any, Array] | None = None
        # An activation outside any module is the model's if another layer follows, else the loss's.
        self.unsure: tuple[str, Any, Array] | None = None

    def see(self, op: Any, data: Array) -> None:
        module = state.scope and id(state.scope[0]())
        if (layer := self.names.get(module)) is not None:
            if self.latest is not None and self.latest[0] != layer:
                self._sample(self.unsure or self.latest)
            self.latest, self.unsure = (layer, op, data), None
        elif op in _ACTIVATIONS and self.latest is not None:
            if module in self.modules:
                self.latest = self.latest[0], op, data
            elif module is None:
                self.unsure = self.latest[0], op, data

    def _sample(self, result: tuple[str, Any, Array]) -> None:
        layer, op, data = result
        if data.size and data.dtype.kind == "f":
            self.samples[layer] = op, _by_unit(data)

    def readings(self) -> dict[str, Reading]:
        """Of the layers that have run since the last call."""
        if self.latest is not None:
            self._sample(self.latest)
        readings = {layer: self._read(layer, *found) for layer, found in self.samples.items()}
        self.samples, self.latest, self.unsure = {}, None, None
        return readings

    def _read(self, layer: str, op: Any, samples: Array) -> Reading:
        reading = Reading(spread=float(samples.std(dtype=np.float64)))
        if op in _SQUASHING:
            middle, limit = _SQUASHING[op]
            reading.saturated = np.count_nonzero(abs(samples - middle) > limit) / samples.size
        elif op in _RECTIFYING:
            # A healthy unit is often off for a few examples, so small batches are taken together.
            earlier = self.earlier.get(layer, samples[:0])
            if len(samples) < FEWEST_SAMPLES and earlier.shape[1] == samples.shape[1]:
                samples = np.concatenate([earlier, samples])[-FEWEST_SAMPLES:]
            self.earlier[layer] = samples
            if len(samples) >= FEWEST_SAMPLES:
                reading.dead = 1 - np.count_nonzero(samples.any(0)) / samples.shape[1]
        return reading
