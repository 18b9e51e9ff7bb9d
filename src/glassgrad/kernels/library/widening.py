"""Convolutions with too few filters to fill a vector.

Neighbouring output pixels are treated as one, with all of their filters side by side. Its window
covers all of theirs, and each filter has zeros where its own window does not reach.
"""

from typing import Any, NamedTuple

import numpy as np

from glassgrad.geometry import Array, Windows
from glassgrad.kernels.codegen.lanes import lanes_in
from glassgrad.kernels.runtime.plans import remembered


class Widening(NamedTuple):
    windows: Windows
    shape: tuple[int, ...]  # of the wide filters: (height, width, channels, filters)
    places: Array  # for each of the pixels, where every weight stands among the wide filters

    def spread(self, filters: Array) -> Array:
        wide = np.zeros(self.shape, filters.dtype)
        wide.ravel()[self.places] = filters
        return wide

    def collect(self, wide: Array) -> Array:
        """The adjoint of `spread`."""
        filters: Array = np.add.reduce(wide.take(self.places))
        return filters


@remembered
def widen(windows: Windows, channels: int, filters: int, dtype: np.dtype[Any]) -> Widening | None:
    (height, width), (down, across), (_, gap), _, (rows, columns) = windows
    choices = [n for n in range(1, lanes_in(dtype) // filters + 1) if columns % n == 0]
    pixels = max(choices, default=1)
    if pixels == 1 or gap > 1 or across >= width:
        return None
    shape = height, width + (pixels - 1) * across, channels, pixels * filters
    wide = np.arange(np.prod(shape)).reshape(*shape[:3], pixels, filters)
    places = np.array([wide[:, n * across : n * across + width, :, n] for n in range(pixels)])
    changes = {"stride": (down, across * pixels), "grid": (rows, columns // pixels)}
    return Widening(windows._replace(size=shape[:2], **changes), shape, places)
