"""Making every call of a function the same: one dropout mask, and buffers that do not drift."""

import functools
import inspect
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
    """Calls functions with glassgrad's and NumPy's global generators always in the same state."""

    def __init__(self) -> None:
        self.needed: bool | None = None

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        # Seeding costs more than a small op does, so it stops once a call has drawn nothing.
        if self.needed is False:
            return function(*args)
        ours, theirs = default_generator.numpy, np.random.get_state()  # noqa: NPY002
        default_generator.numpy = np.random.default_rng(0)
        np.random.seed(0)  # noqa: NPY002
        try:
            result = function(*args)
            if self.needed is None:
                self.needed = (default_generator.numpy.random(), np.random.random()) != _first()  # noqa: NPY002
            return result
        finally:
            default_generator.numpy = ours
            np.random.set_state(theirs)  # noqa: NPY002


@functools.cache
def _first() -> tuple[float, float]:
    return np.random.default_rng(0).random(), np.random.RandomState(0).random()
