"""The two ways to write a NumPy function with its derivative, and telling which one was meant."""

import inspect
from collections.abc import Callable
from typing import Any

type Function = Callable[..., Any]

USE_CACHE = (
    "If forward returns (out, cache) and backward takes (g, cache), call "
    "check_vjp(forward, backward, ..., cache=True)."
)


def with_cache(forward: Function, backward: Function) -> tuple[Function, Function]:
    """`f(*args)` and `vjp(g, *args)`, from `forward(*args)` and `backward(g, cache)`."""

    def both(*args: Any) -> tuple[Any, Any]:
        if not isinstance(pair := forward(*args), tuple) or len(pair) != 2:
            raise TypeError(
                "With cache=True, forward must return (out, cache). For f(*args) and "
                "vjp(g, *args), leave cache=True out."
            )
        return pair

    return lambda *args: both(*args)[0], lambda g, *args: backward(g, both(*args)[1])


def without_cache(f: Function, vjp: Function) -> tuple[Function, Function]:
    if inspect.isfunction(vjp) and vjp.__code__.co_varnames[1 : vjp.__code__.co_argcount] == (
        "cache",
    ):
        raise TypeError(f"The second parameter of {vjp.__name__} is called cache. {USE_CACHE}")
    return f, vjp
