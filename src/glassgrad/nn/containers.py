"""Modules made of other modules."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from glassgrad.nn.module import Module


class ModuleList(Module):
    """A list of layers. A plain list does as well."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        self.extend(modules)

    def add_module(self, name: str, module: Module | None) -> None:
        if not isinstance(module, Module):
            raise TypeError(
                f"{type(self).__name__} takes layers such as nn.ReLU(), not {module!r}. "
                "Unpack a list of them with *."
            )
        super().add_module(name, module)

    def append(self, module: Module) -> Self:
        self.add_module(str(len(self)), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        for module in modules:
            self.append(module)
        return self

    def _names(self) -> list[str]:
        return [name for name, value in vars(self).items() if isinstance(value, Module)]

    def __iter__(self) -> Iterator[Module]:
        return iter([value for value in vars(self).values() if isinstance(value, Module)])

    def __len__(self) -> int:
        return len(self._names())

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


class Identity(Module):
    """Returns its input. It takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def forward(self, x: Any) -> Any:
        return x
