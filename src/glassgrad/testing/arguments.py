"""A function's arguments, with those to differentiate laid end to end in one vector."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np

from glassgrad.geometry import Array
from glassgrad.tensors import Tensor


def is_floats(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray | np.generic) and value.dtype.kind == "f"


def array_of(value: Any) -> Array:
    return np.asarray(value._data if isinstance(value, Tensor) else value)


def mapped(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply `function` to everything inside lists, tuples and dicts."""
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([mapped(function, item) for item in value])
    if isinstance(value, dict):
        return {key: mapped(function, item) for key, item in value.items()}
    return function(value)


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Everything inside lists, tuples and dicts, with the way to it."""
    if isinstance(value, list | tuple | dict):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, f"{name}[{key!r}]")
    else:
        yield name, value


def laid_out_like(model: Array, values: Array) -> Array:
    """A float64 copy of `values` with the shape of `model`, in memory arranged as its is."""
    values = values.reshape(model.shape)
    if model.flags.c_contiguous:
        return values.astype(np.float64)
    out = np.empty_like(model, np.float64)
    if not model.flags.f_contiguous and model.strides[-1] > model.itemsize == 8 == out.strides[-1]:
        out = np.empty((*model.shape, 2))[..., 0]
    out[...] = values
    return out


class Packing:
    """Several arrays as one vector, and back."""

    def __init__(self, models: Sequence[Array], names: Sequence[str]) -> None:
        self.models, self.names = list(models), list(names)
        self.ends = [0, *itertools.accumulate(model.size for model in models)]

    def unpack(self, vector: Array) -> list[Array]:
        return [
            laid_out_like(model, vector[start:end])
            for model, start, end in zip(self.models, self.ends, self.ends[1:], strict=False)
        ]

    def locate(self, place: int) -> tuple[int, tuple[int, ...]]:
        """Which array holds that element of the vector, and at which index."""
        which = int(np.searchsorted(self.ends, place, "right")) - 1
        index = np.unravel_index(place - self.ends[which], self.models[which].shape)
        return which, tuple(map(int, index))

    def label(self, place: int) -> str:
        which, index = self.locate(place)
        return self.names[which] + (str(list(index)) if index else "")


def pack(arrays: Sequence[Any]) -> Array:
    return np.concatenate([np.zeros(0), *arrays], None, dtype=np.float64)


class Arguments(Packing):
    """Float arrays, and tensors that require a gradient, vary. All else is held as it is."""

    def __init__(
        self, values: Sequence[Any], names: Sequence[str], held: Collection[int] = ()
    ) -> None:
        self.values, self.titles = list(values), list(names)
        found = [
            (position, *leaf)
            for position, (value, name) in enumerate(zip(values, names, strict=True))
            for leaf in leaves(value, name)
        ]
        self.varies = [
            is_floats(leaf) and getattr(leaf, "requires_grad", True) and position not in held
            for position, _, leaf in found
        ]
        varying = list(itertools.compress(found, self.varies))
        self.positions = [position for position, _, _ in varying]
        super().__init__([array_of(leaf) for *_, leaf in varying], [name for _, name, _ in varying])

    def filled(self, varying: Sequence[Any], constant: Callable[[Any], Any]) -> list[Any]:
        """The arguments with `varying` in its places, and `constant` applied to the rest."""
        varies, new = iter(self.varies), iter(varying)
        filled: list[Any] = mapped(
            lambda leaf: next(new) if next(varies) else constant(leaf), self.values
        )
        return filled
