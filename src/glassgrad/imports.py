"""Import paths that have no file: PyTorch's inner modules, what is absent, and `torch` itself."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NoReturn

from glassgrad.absent import ADVICE, ALIASES, IMPORTABLE, entry, message


class Placeholder(ModuleType):
    """It can be imported, and so can anything from it. Calling or subclassing any of that fails."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            return attributes_of(self.__name__)(name)
        return Placeholder(f"{self.__name__}.{name}", self.__doc__)

    def __call__(self, *args: Any, **options: Any) -> NoReturn:
        raise NotImplementedError(message(self.__name__, self.__doc__))

    __mro_entries__ = __instancecheck__ = __call__


def new_module(name: str, /, **members: Any) -> ModuleType:
    """A module that can be imported under that name."""
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(members, __getattr__=attributes_of(name))
    return module


def _stand_in(name: str) -> ModuleType | None:
    if isinstance(parent := sys.modules.get(name.rpartition(".")[0]), Placeholder):
        return Placeholder(name, parent.__doc__)
    if advice := entry(IMPORTABLE, name):
        return Placeholder(name, advice)
    if target := entry(ALIASES, name):
        original = import_module(f"glassgrad.{target}")
        return new_module(name, **{key: getattr(original, key) for key in original.__all__})
    return None


def attributes_of(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for that module, which gives stand-ins or says what to write instead."""

    def attribute(name: str) -> Any:
        if name == "__path__":  # Only below a package does `import` ask the finders.
            return []
        if name.startswith("_") or (found := _stand_in(f"{module}.{name}")) is None:
            raise AttributeError(message(f"{module}.{name}"))
        return found

    return attribute


class _Finder:
    """Answers `import name` with the module that `find(name)` gives, if it gives one."""

    def __init__(self, find: Callable[[str], ModuleType | None]) -> None:
        self.find = find

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if (found := self.find(name)) is None:
            return None
        sys.modules.pop(name, None)
        return ModuleSpec(name, self, loader_state=found)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes a blank one. It would overwrite the `__spec__` of the real one."""

    def exec_module(self, blank: Any) -> None:
        sys.modules[blank.__name__] = blank.__spec__.loader_state


def _without_file(name: str) -> ModuleType | None:
    if not name.startswith("glassgrad."):
        return None
    if (found := _stand_in(name)) is None and entry(ADVICE, name):
        raise ModuleNotFoundError(message(name))
    return found


def _renamed(name: str) -> ModuleType | None:
    first, dot, rest = name.partition(".")
    ours = {"torch": "glassgrad", "torchvision": "glassgrad.vision"}.get(first)
    if ours is None:
        return None
    if (ours := ours + dot + rest) not in sys.modules and find_spec(ours) is None:
        raise ModuleNotFoundError(message(ours), name=name)
    return import_module(ours)


def stand_in_for_torch() -> None:
    """From now on `torch` is glassgrad, and `torchvision` is `glassgrad.vision`."""
    sys.meta_path.insert(0, _Finder(_renamed))


sys.meta_path.append(_Finder(_without_file))
