"""Modules made of other modules."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from glassgrad.nn.module import Module, Parameter
from glassgrad.tensors import Tensor


class _Container(Module):
    def add_module(self, name: str, module: Module | None) -> None:
        if not isinstance(module, Module):
            raise TypeError(
                f"{type(self).__name__} takes layers such as nn.ReLU(), not {module!r}. "
                "Unpack a list of them with *."
            )
        if hasattr(type(self), name):
            raise KeyError(f"{name!r} is an attribute of {type(self).__name__}. Use another name.")
        super().add_module(name, module)

    def _names(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, Module)]

    def __len__(self) -> int:
        return len(self._names())


class ModuleDict(_Container):
    """A dict of layers, which are also its attributes. A plain dict does as well."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] = ()) -> None:
        self.update(modules)

    def update(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]]) -> None:
        for name, module in dict(modules).items():
            self[name] = module

    def keys(self) -> list[str]:
        return self._names()

    def values(self) -> list[Module]:
        return [self[name] for name in self]

    def items(self) -> list[tuple[str, Module]]:
        return [(name, self[name]) for name in self]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)


class ModuleList(_Container):
    """A list of layers. A plain list does as well."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)

    def append(self, module: Module) -> Self:
        return self.extend([module])

    def extend(self, modules: Iterable[Module]) -> Self:
        # A slice of a Sequential keeps its names, so the next number may be taken.
        free = (name for name in map(str, itertools.count(len(self))) if name not in vars(self))
        for module in modules:
            self.add_module(next(free), module)
        return self

    def __iter__(self) -> Iterator[Module]:
        return iter([value for value in vars(self).values() if isinstance(value, Module)])

    def __getitem__(self, at: int | slice) -> Any:
        if not isinstance(at, slice):
            return getattr(self, self._names()[at])
        if isinstance(self, Sequential):
            return Sequential({name: getattr(self, name) for name in self._names()[at]})
        return ModuleList(list(self)[at])

    def __setitem__(self, at: int, module: Module) -> None:
        self.add_module(self._names()[at], module)


class Sequential(ModuleList):
    """Runs layers one after another. Give the layers, or a dict of them by name."""

    def __init__(self, *layers: Any) -> None:
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self.add_module(name, layer)
        else:
            self.extend(layers)

    def forward(self, x: Any) -> Any:
        for layer in self:
            x = layer(x)
        return x


class ParameterList(Module):
    """A list of parameters. A plain list does as well, but this one makes parameters of tensors."""

    def __init__(self, values: Iterable[Tensor] = ()) -> None:
        self._count = 0
        self.extend(values)

    def append(self, value: Tensor) -> Self:
        setattr(self, str(len(self)), value if isinstance(value, Parameter) else Parameter(value))
        self._count += 1
        return self

    def extend(self, values: Iterable[Tensor]) -> Self:
        for value in list(values):
            self.append(value)
        return self

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: int | slice) -> Any:
        places = range(len(self))[at]
        if isinstance(places, range):
            return ParameterList(self[place] for place in places)
        return getattr(self, str(places))


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x
