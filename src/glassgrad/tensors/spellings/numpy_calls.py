"""NumPy's functions on tensors. Each is recorded as the same function here would be, or raises."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassgrad.engine import Variable
from glassgrad.tensors.core.tensor import Tensor, as_tensor, read_only
from glassgrad.tensors.core.views import is_tracked
from glassgrad.tensors.functions import (
    composed,
    diagonals,
    elementwise,
    matrices,
    reducing,
    shaping,
)
from glassgrad.tensors.functions.einsum import einsum


def _reduction(function: Callable[..., Tensor], **defaults: Any) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, keepdims=False: function(a, axis, keepdim=keepdims, **defaults)


def _spread(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda a, axis=None, *, ddof=0, keepdims=False: function(
        a, axis, keepdim=keepdims, correction=ddof
    )


def _dot(a: Any, b: Any) -> Tensor:
    if np.ndim(b) > 2:
        raise TypeError("numpy.dot is recorded for vectors and matrices only. Use matmul.")
    return matrices.matmul(a, b) if np.ndim(a) and np.ndim(b) else elementwise.mul(a, b)


_RECORDED: dict[Any, Callable[..., Any]] = {
    **{
        same: getattr(module, name)
        for module in (elementwise, composed)
        for name in module.__all__
        if isinstance(same := getattr(np, name, None), np.ufunc)
    },
    **{
        getattr(np, name): _reduction(getattr(reducing, name))
        for name in ("sum", "mean", "prod", "amax", "amin", "argmax", "argmin", "any", "all")
    },
    **{np.subtract: elementwise.sub, np.multiply: elementwise.mul, np.divide: elementwise.div},
    **{np.negative: elementwise.neg, np.rint: elementwise.round},
    **{np.equal: elementwise.eq, np.less: elementwise.lt, np.greater: elementwise.gt},
    **{np.not_equal: elementwise.ne, np.less_equal: elementwise.le},
    np.greater_equal: elementwise.ge,
    np.where: lambda condition, x, y: elementwise.where(as_tensor(condition, bool), x, y),
    np.clip: lambda a, a_min=None, a_max=None: elementwise.clamp(a, a_min, a_max),
    np.max: _reduction(reducing.amax),
    np.min: _reduction(reducing.amin),
    np.var: _spread(reducing.var),
    np.std: _spread(reducing.std),
    np.cumsum: lambda a, axis=None: reducing.cumsum(a.flatten() if axis is None else a, axis or 0),
    np.matmul: matrices.matmul,
    np.dot: _dot,
    np.einsum: einsum,
    np.reshape: lambda a, shape: shaping.reshape(a, shape),
    np.ravel: lambda a: shaping.flatten(a),
    np.transpose: lambda a, axes=None: a.permute(range(a.ndim)[::-1] if axes is None else axes),
    np.swapaxes: shaping.transpose,
    np.squeeze: lambda a, axis=None: shaping.squeeze(a, axis),
    np.expand_dims: lambda a, axis: shaping.unsqueeze(a, axis),
    np.broadcast_to: lambda array, shape: shaping.expand(array, shape),
    np.concatenate: lambda arrays, axis=0: shaping.cat(arrays, axis),
    np.stack: lambda arrays, axis=0: shaping.stack(arrays, axis),
    np.tril: lambda m, k=0: diagonals.tril(m, k),
    np.triu: lambda m, k=0: diagonals.triu(m, k),
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
}

# No gradient could flow through these, so they may look at any tensor.
_OBSERVERS = {
    *(np.allclose, np.isclose, np.array_equal, np.size, np.argsort, np.nonzero, np.count_nonzero),
    *(np.zeros_like, np.ones_like, np.empty_like, np.result_type),
}


def _arrays(value: Any, function: Any) -> Any:
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        items = [_arrays(item, function) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    if not isinstance(value, Variable):
        return value
    if function in _OBSERVERS:
        return read_only(value._data)
    if is_tracked(value):
        raise TypeError(
            f"glassgrad cannot record this call of numpy's {function.__name__}, so it would cut "
            "the graph. Use glassgrad's functions, or call .numpy() first if no gradient is wanted."
        )
    return as_tensor(value).numpy()


def _on_arrays(function: Any, args: Any, options: dict[str, Any]) -> Any:
    plain_options = {name: _arrays(value, function) for name, value in options.items()}
    return function(*_arrays(args, function), **plain_options)


def ufunc(x: Tensor, function: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
    if method == "__call__" and not options and function in _RECORDED:
        return _RECORDED[function](*args)
    if method == "at" and isinstance(args[0], Variable):
        # It would write even to a read-only array.
        raise TypeError("NumPy may not write to a tensor. Use scatter_add_, or assign by index.")
    called = function if method == "__call__" else getattr(function, method)
    return _on_arrays(called, args, options)


@functools.lru_cache(256)
def _is_recorded(function: Any, count: int, *names: str) -> bool:
    """Whether glassgrad has this function, for that many arguments and these keywords."""
    try:
        inspect.signature(_RECORDED[function]).bind(*range(count), **dict.fromkeys(names))
    except KeyError, TypeError:
        return False
    return True


def function(x: Tensor, function: Any, types: Any, args: Any, options: dict[str, Any]) -> Any:
    if _is_recorded(function, len(args), *options):
        return _RECORDED[function](*args, **options)
    return _on_arrays(function, args, options)


def array(x: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    if is_tracked(x):
        raise TypeError(
            f"{x._label} requires a gradient, and making an array or a new tensor of it would cut "
            "the graph. Use gg.stack or clone() to keep it, or .numpy() or .detach() to leave it."
        )
    return np.array(x.numpy(), dtype, copy=copy)
