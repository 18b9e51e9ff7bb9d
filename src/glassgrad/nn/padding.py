"""Layers that pad maps: by one width all round, or by (left, right, top, bottom)."""

from dataclasses import dataclass

from glassgrad.nn import functional as F
from glassgrad.nn.functional.checks import Ints
from glassgrad.nn.module import Module
from glassgrad.tensors import Tensor


@dataclass(eq=False, repr=False)
class _Pad(Module):
    padding: Ints
    _mode, _sides = "constant", 2

    def forward(self, x: Tensor) -> Tensor:
        widths = [self.padding] * 2 * self._sides if isinstance(self.padding, int) else self.padding
        return F.pad(x, widths, self._mode, getattr(self, "value", None))


class ZeroPad2d(_Pad):
    """Pads with zeros."""


@dataclass(eq=False, repr=False)
class ConstantPad2d(_Pad):
    """Pads with `value`."""

    value: float


class ConstantPad1d(ConstantPad2d):
    """Pads the last dimension alone with `value`."""

    _sides = 1


class ReflectionPad2d(_Pad):
    """Pads with the map mirrored at its edge."""

    _mode = "reflect"


class ReplicationPad2d(_Pad):
    """Pads with copies of the edge."""

    _mode = "replicate"
