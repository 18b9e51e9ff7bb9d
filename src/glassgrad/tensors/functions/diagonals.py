"""The diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from glassgrad.ops import elementwise
from glassgrad.ops import indexing as ops
from glassgrad.tensors.core import views
from glassgrad.tensors.core.tensor import Tensor
from glassgrad.tensors.functions import shaping
from glassgrad.tensors.functions.arguments import to_axes, to_axis

__all__ = ["diag", "diagonal", "trace", "tril", "triu"]


def diagonal(x: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of the diagonal across two dimensions, as the last dimension."""
    pair = to_axes((dim1, dim2), x.ndim)
    others = [axis for axis in range(x.ndim) if axis not in pair]
    x = shaping.permute(x, [*others, to_axis(dim1, x.ndim), to_axis(dim2, x.ndim)])
    top, left = max(-offset, 0), max(offset, 0)
    size = max(min(x.shape[-2] - top, x.shape[-1] - left), 0)
    if x.shape[-2:] != (size, size):
        x = x[..., top : top + size, left : left + size]
    return views.view(x, ops.diagonal, size)


def diag(x: Tensor, diagonal: int = 0) -> Tensor:
    """The matrix with a vector on its diagonal, or the diagonal of a matrix."""
    if x.ndim == 2:
        return x.diagonal(diagonal).clone()
    if x.ndim != 1:
        raise ValueError(f"diag needs a vector or a matrix, not shape {x.shape}.")
    places, size = np.arange(len(x)), len(x) + abs(diagonal)
    key = places + max(-diagonal, 0), places + max(diagonal, 0)
    return ops.scatter_add(x, key, (size, size))


def trace(x: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if x.ndim != 2:
        raise ValueError(f"trace needs a matrix, not shape {x.shape}.")
    return diagonal(x).sum()


def _lower(x: Tensor, diagonal: int) -> Any:
    if x.ndim < 2:
        raise ValueError(f"tril and triu need a matrix, not shape {x.shape}.")
    return np.tri(x.shape[-2], x.shape[-1], diagonal, dtype=bool)


def tril(x: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros above the given diagonal."""
    return elementwise.where(_lower(x, diagonal), x, x.dtype.type(0))  # type: ignore[no-any-return]


def triu(x: Tensor, diagonal: int = 0) -> Tensor:
    """Each matrix with zeros below the given diagonal."""
    return elementwise.where(_lower(x, diagonal - 1), x.dtype.type(0), x)  # type: ignore[no-any-return]
