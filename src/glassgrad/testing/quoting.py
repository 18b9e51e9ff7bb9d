"""Source code for values and functions, so that a test can be pasted with no blank to fill in."""

import ast
import builtins
import inspect
import linecache
import math
import re
import sys
import textwrap
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from glassgrad.autograd.origin import lambda_of
from glassgrad.tensors import Tensor
from glassgrad.testing.arguments import array_of
from glassgrad.testing.libraries import from_library

MOST_QUOTED = 500  # numbers; a test with more is too large to read


def source(value: Any, most: int = sys.maxsize) -> str:
    """Python for a value, down to an array's place in memory."""
    if isinstance(value, list | tuple):
        items = ", ".join(source(item, most) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key!r}: {source(item, most)}' for key, item in value.items())}}}"
    with suppress(TypeError):  # NumPy cannot hold a sparse tensor, or JAX's random key.
        if (foreign := from_library(value))[1]:
            text = source(np.asarray(foreign[0]), most)
            return f"torch.tensor({text})" if foreign[1] == "torch" else text
    if not isinstance(value, Tensor | np.ndarray):
        return repr(value)
    array = array_of(value)
    if array.size > most:
        return f"<an array of shape {array.shape}>"
    numbers = re.sub(r"\b(nan|inf)\b", r"np.\1", repr(array.tolist()))
    text = (
        f"np.array({numbers})" if array.size else f"np.zeros({array.shape}, {str(array.dtype)!r})"
    )
    if not array.flags.c_contiguous:
        fortran = array.flags.f_contiguous
        text = f"np.asfortranarray({text})" if fortran else f"{text}.repeat(2, -1)[..., ::2]"
    return f"gg.tensor({text})" if isinstance(value, Tensor) and not value.requires_grad else text


def reach(function: Any, role: str) -> tuple[str, list[str]]:
    """What a test calls `function`, and the lines that define that name or ask the user to."""
    name = getattr(function, "__name__", "")
    if (found := _imported(function)) is not None:
        return found
    called = name if name.isidentifier() else role
    return called, _defined(function, called, set())


def _imported(value: Any) -> tuple[str, list[str]] | None:
    name, home = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
    for prefix, module in ("np.", "numpy"), ("gg.", "glassgrad"), ("", home):
        if module != "__main__" and getattr(sys.modules.get(module), name, None) is value:
            return prefix + name, [] if prefix else [f"from {module} import {name}"]
    return None


def _is_plain(value: Any) -> bool:
    """Whether `source` can write it."""
    if type(value) in (list, tuple, dict):
        items = value.items() if type(value) is dict else value
        return len(value) <= MOST_QUOTED and all(map(_is_plain, items))
    if isinstance(value, Tensor) and value.requires_grad:
        return False
    if isinstance(value, Tensor | np.ndarray) or from_library(value)[1]:
        return math.prod(value.shape) <= MOST_QUOTED
    return isinstance(value, int | float | str | None) and repr(value) not in ("nan", "inf", "-inf")


def _defined(value: Any, name: str, done: set[str]) -> list[str]:
    """Lines that give `name` this value, after those for the names that it uses."""
    if name in done:
        return []
    done.add(name)
    if isinstance(value, ModuleType):
        return [f"import {value.__name__}{f' as {name}' * (name != value.__name__)}"]
    if _is_plain(value):
        return [f"{name} = {source(value)}"]
    if (found := _imported(value)) is not None:
        return found[1] + [f"{name} = {found[0]}"] * (name != found[0])
    if inspect.ismethod(value):
        owner = getattr(value.__self__, "__name__", f"owner_of_{name}")
        return [*_defined(value.__self__, owner, done), f"{name} = {owner}.{value.__name__}"]
    try:
        return _quoted(value, name, done)
    except OSError, TypeError, SyntaxError, LookupError:
        what = getattr(value, "__name__", type(value).__name__).strip("<>")
        return [f"{name} = ...  # Fill in the {what} that you used."]


def _quoted(value: Any, name: str, done: set[str]) -> list[str]:
    """The same for a function or a class, from its source."""
    if getattr(value, "__name__", "") == "<lambda>":
        tree: ast.AST = lambda_of(value.__code__)
        lines = [f"{name} = {ast.unparse(tree)}"]
    else:
        tree = ast.parse(text := textwrap.dedent(_source_of(value)))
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


def _functions_in(value: Any) -> list[FunctionType]:
    """A function itself, or a class's methods."""
    members = vars(value).values() if isinstance(value, type) else [value]
    return [function for function in map(inspect.unwrap, members) if inspect.isfunction(function)]


def _source_of(value: Any) -> str:
    """`inspect` looks for a class in its module's file, which a notebook lacks."""
    if not isinstance(value, type):
        return inspect.getsource(value)
    own = [f for f in _functions_in(value) if f.__qualname__.startswith(f"{value.__qualname__}.")]
    lines = linecache.getlines(own[0].__code__.co_filename) if own else []
    block = inspect.getblock(lines[vars(value)["__firstlineno__"] - 1 :])
    return "".join(block) or inspect.getsource(value)


def _scope_of(value: Any) -> dict[str, Any]:
    """The globals and the closures of a function, or of a class's methods."""
    scope: dict[str, Any] = {}
    for function in _functions_in(value):
        scope = function.__globals__ | scope | dict(inspect.getclosurevars(function).nonlocals)
    return scope
