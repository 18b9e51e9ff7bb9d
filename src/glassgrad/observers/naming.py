"""Marking a function's results with the name by which it was called, for drawings."""

import functools
from collections.abc import Callable, Iterable
from types import FunctionType, ModuleType
from typing import Any

from glassgrad.engine.graph import clock
from glassgrad.observers.notes import Mark


def _marking(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        start = next(clock)
        result = function(*args, **options)
        for x in result if isinstance(result, tuple) else (result,):
            if (node := getattr(x, "_node", None)) is not None and node.time > start:
                node.note.function = tuple.__new__(Mark, (name, start))
        return result

    call.__qualname__ = name
    return call


def mark_calls(module: ModuleType, names: Iterable[str]) -> None:
    """Replace those functions of the module with ones that mark their results."""
    for name in names:
        if isinstance(function := vars(module).get(name), FunctionType):
            setattr(module, name, _marking(function, name))
