"""Updating small parameters together, as one vector, since a NumPy call costs more than they do."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from glassgrad.arrays import Array
from glassgrad.tensors import Tensor, aliasing
from glassgrad.tensors.convert import wrap

SMALL = 1024


class Bundle:
    """Parameters of one group and dtype that have taken the same number of steps."""

    def __init__(self, group: int, params: list[Tensor], saved: list[dict[str, Any]]) -> None:
        self.group, self.params = group, params
        self.steps = int(saved[0].pop("step", 0))
        ends = itertools.accumulate((p.numel() for p in params), initial=0)
        self.pieces = [
            (slice(start, end), p.shape)
            for (start, end), p in zip(itertools.pairwise(ends), params, strict=True)
        ]
        self.state = {
            name: np.array(self._join([each[name]._data for each in saved]), params[0].dtype)
            for name in saved[0]
        }
        for each in saved:
            each.clear()

    def _join(self, arrays: list[Array]) -> Array:
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis=None)

    def _split(self, joined: Array) -> list[Array]:
        if len(self.pieces) == 1:
            return [joined]
        return [joined[piece].reshape(shape) for piece, shape in self.pieces]

    def values(self) -> Array:
        return self._join([p._data for p in self.params])

    def gradient(self) -> Array:
        return self._join([p._grad._data for p in self.params])  # type: ignore[union-attr]

    def advance(
        self,
        g: Array,
        p: Array,
        formula: Callable[..., tuple[Array, ...]],
        names: Sequence[str],
        numbers: Sequence[float],
    ) -> None:
        state = self.state
        old = [state[name] if name in state else np.zeros_like(g) for name in names]
        p, *new = formula(g, p, *old, *numbers)
        state.update(zip(names, new, strict=True))
        self.steps += 1
        for param, data in zip(self.params, self._split(p), strict=True):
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
    return [Bundle(key[0], params, [state[p] for p in params]) for key, params in alike.items()]
