"""Updating small parameters together, as one vector, since a NumPy call costs more than they do."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from operator import is_
from sys import getrefcount
from typing import Any

import numpy as np

from glassgrad.arrays import ONLY_LOCAL, Array
from glassgrad.kernels import update
from glassgrad.tensors import Tensor, aliasing
from glassgrad.tensors.convert import DType, float32, wrap

SMALL = 4096


def _like(p: Tensor, state: Tensor, dtype: DType) -> Array:
    """A copy that is laid out like the parameter, since a step's results follow its state."""
    copy = np.empty_like(p._data, dtype)
    copy[...] = state._data
    return copy


class Bundle:
    """Parameters of one group and dtype that have taken the same number of steps.

    `largest` is the size of the optimiser's largest parameter. If that needs a kernel, the kernel
    is at hand, and is the quickest way to update this bundle too.

    Steps are computed, and the state kept, in `dtype`. That is never float16, in which `eps` and
    most squared gradients are 0.
    """

    def __init__(
        self, group: int, params: list[Tensor], saved: list[dict[str, Any]], largest: int
    ) -> None:
        self.group, self.params, self.largest = group, params, largest
        self.steps = int(saved[0].pop("step", 0))
        kept = {each[name].dtype for each in saved for name in saved[0]}
        self.dtype: DType = np.result_type(float32, params[0].dtype, *kept)
        # In the vector, each parameter's elements stand in the order that they have in memory.
        self.orders: dict[int, list[int]] = {}
        pieces = []
        start = 0
        for at, p in enumerate(params):
            model = np.empty_like(p._data, bool)  # whose strides count elements
            if not model.flags.c_contiguous:
                self.orders[at] = np.argsort(model.strides)[::-1].tolist()
            pieces.append((p.shape, start, model.strides))
            start += model.size
        self.in_bytes = {
            size: [
                (shape, at * size, tuple(s * size for s in steps)) for shape, at, steps in pieces
            ]
            for size in (2, 4, 8)
        }
        # The vector that the last step made, and its pieces, which the parameters may still hold.
        self.latest: tuple[Any, list[Array]] = None, []
        self.state = {
            name: self._join(
                [_like(p, each[name], self.dtype) for p, each in zip(params, saved, strict=True)]
            )
            for name in saved[0]
        }
        for each in saved:
            each.clear()

    def _join(self, arrays: list[Array]) -> Array:
        if len(arrays) == 1:
            return arrays[0]
        for at, order in self.orders.items():
            arrays[at] = arrays[at].transpose(order)
        return np.concatenate(arrays, axis=None)

    def _split(self, joined: Array) -> list[Array]:
        if len(self.params) == 1:
            return [joined]
        dtype, pieces = joined.dtype, self.in_bytes[joined.itemsize]
        return [np.ndarray(shape, dtype, joined, at, steps) for shape, at, steps in pieces]

    def widen(self) -> None:
        """Go on in float64."""
        self.dtype = np.dtype(np.float64)
        self.state = {name: old.astype(self.dtype, copy=False) for name, old in self.state.items()}

    def values(self) -> Array:
        arrays = [p._data for p in self.params]
        joined, published = self.latest
        return joined if published and all(map(is_, arrays, published)) else self._join(arrays)

    def gradient(self) -> Array:
        return self._join([p._grad._data for p in self.params])  # type: ignore[union-attr]

    def advance(
        self,
        g: Array,
        formula: Callable[..., tuple[Array, ...]],
        names: Sequence[str],
        numbers: Sequence[float],
    ) -> None:
        p, state = self.values(), self.state
        # A lone parameter's array is overwritten if only the parameter holds it.
        spare = p is self.params[0]._data and getrefcount(p) == ONLY_LOCAL + 1
        old = [state[name] if name in state else np.zeros_like(g) for name in names]
        if (dtype := p.dtype) is self.dtype:
            p, *new = update(formula, (g, p, *old, *numbers), self.largest, spare)
        else:
            p, *new = update(formula, (g, p.astype(self.dtype), *old, *numbers), self.largest, True)
            p = p.astype(dtype)
        for at, name in enumerate(names):
            state[name] = new[at]
        self.steps += 1
        arrays = self._split(p)
        if len(arrays) > 1:
            self.latest = p, arrays
        for at, data in enumerate(arrays):
            param = self.params[at]
            aliasing.publish(param, data)
            param._grad._stepped = True  # type: ignore[union-attr]

    def unpack(self, state: Mapping[Tensor, dict[str, Any]]) -> None:
        """Give each parameter its own state back."""
        for p in self.params if self.steps else ():
            state[p]["step"] = self.steps
        for name, joined in self.state.items():
            for p, piece in zip(self.params, self._split(joined), strict=True):
                state[p][name] = wrap(piece)


def bundle_up(
    groups: Sequence[Mapping[str, Any]], state: Mapping[Tensor, dict[str, Any]]
) -> list[Bundle]:
    """Bundle the parameters that have gradients. The bundles take their state over."""
    alike: dict[Any, list[Tensor]] = defaultdict(list)
    for index, group in enumerate(groups):
        for p in group["params"]:
            if p._grad is not None:
                alone = id(p) if p.numel() > SMALL else None
                alike[index, alone, p.dtype, int(state[p].get("step", 0)), *state[p]].append(p)
    largest = max(p.numel() for params in alike.values() for p in params)
    return [Bundle(key[0], ps, [state[p] for p in ps], largest) for key, ps in alike.items()]
