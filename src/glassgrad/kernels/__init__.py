"""Compiled stand-ins for NumPy definitions, on large float32 arrays."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])


def tuned(kernel: str) -> Callable[[F], F]:
    return lambda definition: definition


def pointwise(formula: Callable[..., Any]) -> Callable[..., Any]:
    return formula
