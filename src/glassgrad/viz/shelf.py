"""The large arrays of a page: each once, cut down until together they fit a budget."""

import base64
import json
import math
from typing import Any

import numpy as np

from glassgrad.geometry import Array, Shape
from glassgrad.viz.numbers import counted, norm

MOST_NUMBERS = 64  # a larger tensor is shown as a map
BUDGET = 6_000_000  # bytes, which take a third more as text


def _number(number: float) -> float | str:
    """JSON has no NaN or infinity, so they go by the names that JavaScript's Number() reads."""
    return number if math.isfinite(number) else json.dumps(number)


def _width(array: Array) -> int:
    return 4 if array.dtype.kind in "bf" and array.itemsize <= 4 else 8


def _halved(shape: Shape, most: float) -> Shape:
    """With at most so many elements. Whole maps go before any part of one does."""
    sizes = list(shape)
    while math.prod(sizes) > most:
        axes = [axis for axis in range(len(sizes) - 2) if sizes[axis] > 1] or range(len(sizes))
        longest = max(axes, key=sizes.__getitem__)
        sizes[longest] = -(-sizes[longest] // 2)
    return tuple(sizes)


class Shelf:
    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.arrays: list[tuple[Array, bool]] = []
        self.numbers: dict[object, int] = {}

    def tensor(self, value: Array | float | None, learned: bool = False) -> dict[str, Any] | None:
        """The numbers of a small tensor, or the place of a large one. `learned` has no examples."""
        if value is None:
            return None
        array = np.asarray(value)
        if array.size <= MOST_NUMBERS:
            return {"shape": array.shape, "numbers": [*map(_number, array.ravel().tolist())]}
        key = array.ctypes.data, array.shape, array.strides, array.dtype
        if key not in self.numbers:
            self.numbers[key] = len(self.arrays)
            self.arrays.append((array, learned))
        return {"shelf": self.numbers[key]}

    def _kept(self, examples: int, most: float) -> list[Shape]:
        return [
            _halved(
                (examples, *x.shape[1:])
                if x.ndim > 2 and len(x) == self.batch and not learned
                else x.shape,
                most,
            )
            for x, learned in self.arrays
        ]

    def _fits(self, examples: int, most: float) -> bool:
        pairs = zip(self._kept(examples, most), self.arrays, strict=True)
        return sum(math.prod(shape) * _width(x) for shape, (x, _) in pairs) <= BUDGET

    def packed(self) -> tuple[list[dict[str, Any]], str]:
        """The arrays, and a sentence on what was left out of them."""
        examples, most, lost = self.batch, math.inf, []
        while examples > 1 and not self._fits(examples, most):
            examples //= 2
        if self._kept(examples, most) != self._kept(self.batch, most):
            lost.append(
                f"its images are those of the first {counted(examples, 'example')} of {self.batch}"
            )
        uncut = self._kept(examples, most)
        while most > 1 and not self._fits(examples, most):
            most = min(most, BUDGET) // 2
        kept = self._kept(examples, most)
        if cut := sum(before != after for before, after in zip(uncut, kept, strict=True)):
            lost.append(
                f"{counted(cut, 'tensor')} keep only their first {most:,.0f} elements or fewer"
            )
        entries = []
        for shape, (array, learned) in zip(kept, self.arrays, strict=True):
            values = array[tuple(map(slice, shape))].astype(f"<f{_width(array)}")
            entry = {
                "shape": array.shape,
                "kept": shape,
                "learned": learned,
                "wide": _width(array) == 8,
            }
            entries.append(
                entry
                | {
                    "norm": _number(norm(array)),
                    "bytes": base64.b64encode(values.tobytes()).decode(),
                }
            )
        ending = ". Norms and the gradients of weights are those of the whole batch."
        return entries, f"To keep the page small, {', and '.join(lost)}{ending}" if lost else ""
