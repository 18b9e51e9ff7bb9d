"""Reading the sizes and dimensions that tensor functions are given."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, cast

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from glassgrad.geometry import Axes, Shape

type Size = int | Sequence[int]
type Dims = int | Sequence[int] | None

_SEQUENCES = tuple, list, Sequence  # the first two are much quicker to ask about
_NUMPY_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def named[F: Callable[..., Any]](function: F, name: str, doc: str) -> F:
    """For one of a family of functions that a factory makes."""
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def numpy_names[F: Callable[..., Any]](function: F) -> F:
    """Let `axis` and `keepdims` stand for `dim` and `keepdim`."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        for theirs, ours in _NUMPY_NAMES.items() if options else ():
            if theirs in options:
                if ours in options:
                    raise TypeError(f"{function.__name__} was given both {ours} and {theirs}.")
                options[ours] = options.pop(theirs)
        return function(*args, **options)

    return cast(F, call)


def to_shape(sizes: Sequence[Any], named: Size | None = None) -> Shape:
    """Accept `f(2, 3)`, `f((2, 3))` and `f(size=(2, 3))`."""
    if named is not None:
        if sizes:
            raise TypeError("The sizes were given both by position and by name.")
        sizes = (named,)
    if len(sizes) == 1 and isinstance(sizes[0], _SEQUENCES):
        sizes = sizes[0]
    return tuple(map(operator.index, sizes))


def to_axis(dim: int, ndim: int) -> int:
    """As in PyTorch, a 0-d tensor accepts the dimensions of a 1-d one."""
    return normalize_axis_index(dim, ndim or 1)


def to_axes(dim: Dims, ndim: int) -> Axes:
    """The sorted axes that `dim` names; None names them all."""
    if dim is None:
        return tuple(range(ndim))
    axes = (to_axis(dim, ndim),) if type(dim) is int else normalize_axis_tuple(dim, ndim or 1)
    if not axes:
        raise ValueError("dim is empty. Leave it out to use every dimension.")
    return tuple(sorted(axes)) if ndim else ()
