"""Making every call of a function the same: one dropout mask, and buffers that do not drift."""

import functools
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from glassgrad.nn import Module
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.random import default_generator


def modules_in(function: Any) -> list[Module]:
    """The modules that `function` is, is a method of, or names."""
    found = [function, getattr(function, "__self__", None)]
    if isinstance(function, functools.partial):
        found += [*modules_in(function.func), *function.args, *function.keywords.values()]
    elif inspect.isfunction(function):
        found += inspect.getclosurevars(function).nonlocals.values()
        found += [function.__globals__.get(name) for name in function.__code__.co_names]
    return [item for item in found if isinstance(item, Module)]


@contextmanager
def standing_in(tensors: Sequence[Tensor], stand_ins: Sequence[Tensor]) -> Iterator[None]:
    """For a while each tensor is its stand-in. Whatever is done to it then is forgotten."""
    own = [vars(tensor) for tensor in tensors]
    try:
        for tensor, stand_in in zip(tensors, stand_ins, strict=True):
            shown = {"_data": stand_in._data, "_node": stand_in._node, "_locked": stand_in._locked}
            tensor.__dict__ = shown | {"_name": stand_in._name}
        yield
    finally:
        for tensor, attributes in zip(tensors, own, strict=True):
            tensor.__dict__ = attributes


class FixedDraws:
    """Calls functions with the global generators of glassgrad, NumPy and Python just seeded.

    Given `torch`, its generator is too.
    """

    def __init__(self, torch: Any = None) -> None:
        self.needed: bool | None = None
        self.torch, self.seed = torch, 0  # the latest

    def call(self, seed: int, function: Callable[..., Any], *args: Any) -> Any:
        # Seeding costs more than a small op does, so it stops once a call has drawn nothing.
        if self.needed is False:
            return function(*args)
        before = default_generator.numpy, np.random.get_state(), random.getstate()  # noqa: NPY002
        of_torch = self.torch and self.torch.get_rng_state()
        try:
            self._start(seed)
            result = function(*args)
            if self.needed is None:
                after = self._next_draws()
                self._start(seed)
                self.needed = after != self._next_draws()
            return result
        finally:
            default_generator.numpy = before[0]
            np.random.set_state(before[1])  # noqa: NPY002
            random.setstate(before[2])
            if self.torch:
                self.torch.set_rng_state(of_torch)

    def _start(self, seed: int) -> None:
        self.seed, default_generator.numpy = seed, np.random.default_rng(seed)
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        if self.torch:
            self.torch.default_generator.manual_seed(seed)

    def _next_draws(self) -> tuple[object, ...]:
        ours = default_generator.numpy.random(), np.random.random(), random.random()  # noqa: NPY002
        return *ours, self.torch and self.torch.rand(()).item()
