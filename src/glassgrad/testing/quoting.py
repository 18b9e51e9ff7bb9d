"""Source code for a function, so that a test can be pasted with no blank to fill in."""

import ast
import builtins
import inspect
import sys
import textwrap
from types import ModuleType
from typing import Any

from glassgrad.autograd.origin import lambda_of


def reach(function: Any, role: str) -> tuple[str, list[str]]:
    """What a test calls `function`, and the lines that define that name or ask the user to."""
    name = getattr(function, "__name__", "")
    if (found := _imported(function)) is not None:
        return found
    try:
        called = name if name.isidentifier() else role
        return called, _defined(function, called, set())
    except OSError, TypeError, SyntaxError, LookupError:
        what = name.strip("<>") or type(function).__name__
        return role, [f"{role} = ...  # Fill in the {what} that you checked."]


def _imported(value: Any) -> tuple[str, list[str]] | None:
    name, home = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
    for prefix, module in ("np.", "numpy"), ("gg.", "glassgrad"), ("", home):
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
            return prefix + name, [] if prefix else [f"from {module} import {name}"]
    return None


def _defined(value: Any, name: str, done: set[str]) -> list[str]:
    """Lines that give `name` this value, after those for the names that it uses."""
    if name in done:
        return []
    done.add(name)
    if isinstance(value, ModuleType):
        return [f"import {value.__name__}{f' as {name}' * (name != value.__name__)}"]
    if isinstance(value, int | float | str | None) and repr(value) not in ("nan", "inf", "-inf"):
        return [f"{name} = {value!r}"]
    if (found := _imported(value)) is not None:
        return found[1] + [f"{name} = {found[0]}"] * (name != found[0])
    if getattr(value, "__name__", "") == "<lambda>":
        tree: ast.AST = lambda_of(value.__code__)
        lines = [f"{name} = {ast.unparse(tree)}"]
    else:
        tree = ast.parse(text := textwrap.dedent(inspect.getsource(value)))
        lines = text.splitlines() + [f"{name} = {value.__name__}"] * (name != value.__name__)
    # A class's bases may name a module that none of its methods does.
    scope: dict[str, Any] = {
        name: sys.modules[name] for name in ("torch", "jax") if name in sys.modules
    }
    scope |= _scope_of(value)
    used = {node.id: None for node in ast.walk(tree) if isinstance(node, ast.Name)}
    own = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}
    own |= {n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
    needed = [n for n in used if n not in own and (n in scope or not hasattr(builtins, n))]
    return [line for each in needed for line in _defined(scope[each], each, done)] + lines


def _scope_of(value: Any) -> dict[str, Any]:
    """The globals and the closures of a function, or of a class's methods."""
    scope: dict[str, Any] = {}
    for member in vars(value).values() if isinstance(value, type) else [value]:
        if inspect.isfunction(function := inspect.unwrap(member)):
            scope = function.__globals__ | scope | dict(inspect.getclosurevars(function).nonlocals)
    return scope
