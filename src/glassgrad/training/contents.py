"""Finding all that an object holds: attributes, items, and the variables that its code uses."""

import functools
import inspect
import itertools
import sys
from collections import deque
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from glassgrad.tensors import Tensor

# A data set or a global variable may hold millions of objects.
MOST_ITEMS = 100
MOST_OBJECTS = 20_000

PLAIN = int | float | str | None
_LIBRARIES = {"glassgrad", "numpy", *sys.stdlib_module_names}


def package_of(value: object) -> str:
    """The package that defines a function, a class or an object's class."""
    is_module = isinstance(value, ModuleType)
    defined = value if isinstance(value, FunctionType | type) else type(value)
    return str(getattr(value, "__name__", "") if is_module else defined.__module__).split(".")[0]


def _names(code: CodeType) -> list[str]:
    inner = (name for c in code.co_consts if isinstance(c, CodeType) for name in _names(c))
    return [*code.co_names, *inner]


def _variables(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    yield from {"code": code, "defaults": function.__defaults__}.items()
    yield from (function.__kwdefaults__ or {}).items()
    names = _names(code)
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            used[name] = cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue
    for name, value in used.items():
        yield name, value
        if isinstance(value, ModuleType) and package_of(value) not in _LIBRARIES:
            yield from ((f"{name}.{n}", vars(value)[n]) for n in names if n in vars(value))


def _inside(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, PLAIN | Tensor | ModuleType):
        return ()
    if isinstance(value, FunctionType | type) and package_of(value) in _LIBRARIES:
        return ()
    if isinstance(value, FunctionType):
        return _variables(value)
    if isinstance(value, type):
        # Python adds entries of its own, such as __slotnames__, when it first needs them.
        own = [(k, v) for k, v in vars(value).items() if callable(v) or not k.startswith("__")]
        return [*own, ("bases", value.__bases__)]
    if isinstance(value, CodeType):
        return enumerate(value.co_consts)
    if isinstance(value, MethodType):
        return {"function": value.__func__, "self": value.__self__}.items()
    if isinstance(value, staticmethod | classmethod | property):
        return [("function", value.fget if isinstance(value, property) else value.__func__)]
    if isinstance(value, functools.partial):
        return [("function", value.func), *enumerate(value.args), *value.keywords.items()]
    if isinstance(value, dict):
        items = enumerate(itertools.islice(dict.items(value), MOST_ITEMS))
        return [(key if isinstance(key, str) else at, item) for at, (key, item) in items]
    if isinstance(value, list | tuple | deque):
        return enumerate(itertools.islice(value, MOST_ITEMS))
    return [("class", type(value)), *getattr(value, "__dict__", {}).items()]


def _is_callback(value: object) -> bool:
    code = value.__code__ if isinstance(value, FunctionType) else None
    return code is not None and not (code.co_argcount or code.co_flags & inspect.CO_VARARGS)


def contents(root: object, callbacks: bool = True) -> Iterator[tuple[str, Any]]:
    """Each value that `root` leads to, nearest first, with its dotted path.

    `callbacks` says whether that includes functions that take no argument, and what they use.
    """
    queue: deque[tuple[str, Any]] = deque([("", root)])
    seen = {}  # It holds the objects too, so that no id is used twice.
    for _ in range(MOST_OBJECTS):
        if not queue:
            return
        path, value = queue.popleft()
        if callbacks or not _is_callback(value):
            yield path, value
            if id(value) not in seen:
                seen[id(value)] = value
                queue.extend((f"{path}.{name}", item) for name, item in _inside(value))
