"""Compiling kernels with Numba, and caching them.

A kernel is `body(task, thread, args)`. It does one task of many, and `args[0]` is a named tuple
of array addresses and numbers. No shape is part of its type, so a new shape compiles nothing.
"""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Annotated, Any, get_type_hints

import llvmlite
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.extending import intrinsic, models, register_model
lazy from tqdm import tqdm

from glassgrad.kernels.codegen import lanes
from glassgrad.kernels.codegen.cache import cache_for
from glassgrad.kernels.dispatch import CompileError

# What a kernel's arguments can be besides `int`: arrays of the kernel's dtype, of float64 and of
# int64, and a Python object that is fixed when the kernel is compiled.
Floats = Annotated[Any, "floats"]
Doubles = Annotated[Any, "doubles"]
Table = Annotated[Any, "table"]
Fixed = Annotated[Any, "fixed"]

# Numba checks only a function's own file for changes. So each version of a kernel has a name of its
# own, from all that goes into it.
_PACKAGE = Path(__file__).parents[2]
_SOURCES = [path.read_bytes() for path in sorted(_PACKAGE.glob("kernels/**/*.py"))]
_SOURCES.append((_PACKAGE / "splitmix.py").read_bytes())
_TOOLS = lanes.TARGET, sys.version, numba.__version__, llvmlite.__version__, np.__version__
_BUILD = hashlib.sha256(b"".join(_SOURCES) + repr(_TOOLS).encode()).hexdigest()

_fixed: dict[str, Any] = {}


class FixedType(types.Type):  # type: ignore[misc]
    """Stands for an entry of `_fixed`. At run time it is an unused word."""


@register_model(FixedType)
class _FixedModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: FixedType) -> None:
        super().__init__(manager, kind, lanes.I64)


def fixed_type(key: str, value: Any) -> FixedType:
    _fixed[key] = value
    return FixedType(key)


@functools.cache
def _announce() -> None:
    # tqdm keeps the line clear of any progress bar.
    tqdm.write("glassgrad: compiling kernels for this CPU; later runs will reuse them.", sys.stderr)


def _unpack(kind: Any, value: Any) -> Any:
    if isinstance(kind, FixedType):
        return _fixed[kind.name]
    if not isinstance(kind, types.BaseTuple):
        return lanes.traced_value(value)
    items = map(_unpack, kind, cgutils.unpack_tuple(lanes.code, value, len(kind)))
    return getattr(kind, "instance_class", lambda *all: all)(*items)


def traced(function: Callable[..., Any], result: Any = types.void) -> Any:
    """Let Numba code call `function`, which is traced in place on the values of `lanes`."""

    def typed(_: Any, *kinds: Any) -> Any:
        _announce()
        together = types.StarArgTuple.from_types(kinds)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            with lanes.writing(builder):
                value = function(*_unpack(together, values[0]))
            return context.get_dummy_value() if value is None else value.value

        return result(together), emit

    return intrinsic(typed)


def traced_as(result: Any) -> Callable[[Callable[..., Any]], Any]:
    """`traced`, for a function that returns a value of this Numba type."""
    return functools.partial(traced, result=result)


def inlined(function: Callable[..., Any]) -> Any:
    """A helper that Numba pastes into the kernels that call it."""
    return numba.njit(inline="always")(function)


_OPTIONS = {"error_model": "numpy", "_nrt": False}


def _versioned(function: Any, signature: Any) -> Any:
    version = hashlib.sha256(f"{_BUILD}{signature}".encode()).hexdigest()[:16]
    copy = FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = copy.__name__ = f"{function.__name__}_{version}"
    return copy


def entry_point(function: Any, signature: Any) -> Any:
    """Compile a function for Python to call. It runs without the GIL."""
    function = _versioned(function, signature)
    compiled = numba.njit(function, nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    compiled._cache = cache_for(function)
    return compiled.compile(signature)


_alive: list[Any] = []  # the machine code lasts as long as its object


def address_of(body: Any, arguments: Any) -> int:
    """Where the machine code of a kernel starts. `arguments` is a Numba tuple type."""
    signature = (types.int64, types.int64, types.CPointer(arguments)), types.void
    body = _versioned(body, signature)
    try:
        compiled: Any = CFunc(body, signature, {}, dict(_OPTIONS))
        compiled._cache = cache_for(body)
        compiled.compile()
    except Exception as error:
        raise CompileError(f"{type(error).__name__}: {error}") from error
    _alive.append(compiled)
    return int(compiled.address)


def kernel(arguments: type) -> Callable[[Callable[..., None]], Callable[..., int]]:
    """Turn a body into a function from a dtype, and any `Fixed` value, to the kernel's address."""

    def decorate(body: Callable[..., None]) -> Callable[..., int]:
        @functools.cache
        def address(dtype: np.dtype[Any], fixed: Any = None) -> int:
            kinds = {
                int: types.int64,
                Floats: types.CPointer(numba.from_dtype(dtype)),
                Doubles: types.CPointer(types.float64),
                Table: types.CPointer(types.int64),
                Fixed: fixed_type(repr(fixed), fixed),
            }
            fields = get_type_hints(arguments, include_extras=True).values()
            return address_of(body, types.NamedTuple([kinds[f] for f in fields], arguments))

        return address

    return decorate


def call(address: lanes.Int, task: lanes.Int, thread: lanes.Int, words: lanes.Pointer) -> None:
    kind = ir.FunctionType(ir.VoidType(), [lanes.I64, lanes.I64, words.value.type])
    function = lanes.code.inttoptr(address.value, kind.as_pointer())
    lanes.code.call(function, [task.value, thread.value, words.value])


@traced
def run_task(address: lanes.Int, task: lanes.Int, thread: lanes.Int, args: Any) -> None:
    """From inside one kernel, do a task of another."""
    words = cgutils.alloca_once(lanes.code, lanes.I64, len(args))
    for position, arg in enumerate(args):
        slot = lanes.code.gep(words, [lanes.I64(position)])
        lanes.code.store(arg.value, lanes.code.bitcast(slot, arg.value.type.as_pointer()))
    call(address, task, thread, lanes.Pointer(words))
