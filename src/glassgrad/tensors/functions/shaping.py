"""Functions that rearrange, join and split tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from glassgrad.engine import Op
from glassgrad.ops import elementwise, indexing
from glassgrad.ops import shaping as ops
from glassgrad.tensors.core import views
from glassgrad.tensors.core.promotion import promote
from glassgrad.tensors.core.tensor import Operand, Tensor, as_tensor
from glassgrad.tensors.functions import probabilities
from glassgrad.tensors.functions.arguments import (
    Dims,
    Size,
    numpy_names,
    to_axes,
    to_axis,
    to_shape,
)

__all__ = [
    "broadcast_to", "cat", "chunk", "clone", "concat", "flatten", "flip", "hstack", "meshgrid",
    "movedim", "narrow", "permute", "reshape", "split", "squeeze", "stack", "t", "tile",
    "transpose", "unbind", "unflatten", "unsqueeze", "vstack",
]  # fmt: skip

_NO_VIEW = (
    "view() had to copy a transposed or strided tensor, which would not see this write. "
    "Write to that tensor by index, or use reshape() if a copy is wanted."
)


def _view(x: Tensor, op: Op, argument: Any) -> Tensor:
    return probabilities.carry(x, views.view(x, op, argument), op, argument)


def clone(x: Tensor) -> Tensor:
    """A tensor with the same values and graph, which can be written to without changing x."""
    return probabilities.carry(x, elementwise.clone(x), indexing.index, (...,))


def is_contiguous(x: Tensor) -> bool:
    """Whether x is no view, or one whose elements follow each other in its base."""
    return not x._steps or views.layout(x).flags.c_contiguous


def contiguous(x: Tensor) -> Tensor:
    """x, or a clone where PyTorch would copy. No function here needs it."""
    return x if is_contiguous(x) else clone(x)


def reshape(x: Tensor, *sizes: Size, shape: Size | None = None) -> Tensor:
    """The same elements, row by row, in another shape. One size may be -1."""
    x, to = as_tensor(x), to_shape(sizes, shape)
    if min(to, default=0) < -1:
        raise ValueError(f"The only negative size that reshape takes is -1, not those in {to}.")
    if x._steps:
        try:
            views.layout(x).reshape(to, copy=False)
        except ValueError:  # PyTorch, whose bases are contiguous, would copy.
            x = clone(x)
    return _view(x, ops.reshape, to)


def view(x: Tensor, *sizes: Size, size: Size | None = None) -> Tensor:
    """`reshape`. Where that must copy, the result refuses writes, which x would not see."""
    result = reshape(x, *sizes, shape=size)
    if views.base_of(result).storage is not views.base_of(x).storage:
        result._locked = _NO_VIEW
    return result


def flatten(x: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a run of dimensions. An image is read row by row, map after map."""
    x = as_tensor(x)
    shape = x.shape
    start, end = to_axis(start_dim, len(shape)), to_axis(end_dim, len(shape)) + 1
    if start >= end:
        raise ValueError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}.")
    return reshape(x, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


def unflatten(x: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one dimension into several."""
    axis = to_axis(dim, x.ndim)
    return reshape(x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@numpy_names
def squeeze(x: Tensor, dim: Dims = None) -> Tensor:
    """Drop the dimensions of size 1, or those of them that `dim` names."""
    axes = to_axes(dim, x.ndim)
    return reshape(x, [size for axis, size in enumerate(x.shape) if size != 1 or axis not in axes])


@numpy_names
def unsqueeze(x: Tensor, dim: int) -> Tensor:
    """Insert a dimension of size 1."""
    axis = to_axis(dim, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def permute(x: Tensor, *order: Size, dims: Size | None = None) -> Tensor:
    """Put the dimensions in another order."""
    return _view(x, ops.permute, tuple([to_axis(dim, x.ndim) for dim in to_shape(order, dims)]))


def transpose(x: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two dimensions."""
    first, second = to_axis(dim0, x.ndim), to_axis(dim1, x.ndim)
    swap = {first: second, second: first}
    return _view(x, ops.permute, tuple([swap.get(axis, axis) for axis in range(x.ndim)]))


def movedim(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Move dimensions to other places. The rest keep their order."""
    origins = [to_axis(dim, x.ndim) for dim in to_shape([source])]
    places = [to_axis(dim, x.ndim) for dim in to_shape([destination])]
    if not len(origins) == len(places) == len(set(places)):
        raise ValueError(f"Each of the dims {source} needs a place of its own, not {destination}.")
    order = [axis for axis in range(x.ndim) if axis not in origins]
    for place, axis in sorted(zip(places, origins, strict=True)):
        order.insert(place, axis)
    return permute(x, order[: x.ndim])


def t(x: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if x.ndim > 2:
        raise ValueError(f"Shape {x.shape} is not a matrix. Use transpose(dim0, dim1) or .mT.")
    return transpose(x, 0, -1)


def expand(x: Tensor, *sizes: int | Sequence[int]) -> Tensor:
    """Repeat dimensions of size 1 without copying. A size of -1 stays as it is."""
    to = to_shape(sizes)
    if len(to) < x.ndim:
        raise ValueError(f"Shape {x.shape} cannot expand to {to}, which has fewer dimensions.")
    present = (-1,) * (len(to) - x.ndim) + x.shape
    to = tuple([old if new == -1 else new for old, new in zip(present, to, strict=True)])
    return _view(x, ops.broadcast, to)


broadcast_to = expand


def meshgrid(*vectors: Any, indexing: str = "ij") -> tuple[Tensor, ...]:
    """Each vector spread over the grid of them all. "xy" swaps the first two dimensions."""
    if len(vectors) == 1 and isinstance(vectors[0], list | tuple):
        vectors = tuple(vectors[0])
    if indexing not in ("ij", "xy") or any(vector.ndim > 1 for vector in vectors):
        raise ValueError('meshgrid takes vectors, and "ij" or "xy" for indexing.')
    shape = [vector.numel() for vector in vectors]
    grids = [
        expand(reshape(vector, shape[axis], *[1] * (len(shape) - axis - 1)), shape)
        for axis, vector in enumerate(vectors)
    ]
    swap = indexing == "xy" and len(grids) > 1
    return tuple(transpose(grid, 0, 1) if swap else grid for grid in grids)


def repeat(x: Tensor, *repeats: int | Sequence[int]) -> Tensor:
    """Tile x the given number of times along each dimension."""
    times = to_shape(repeats)
    if len(times) < x.ndim:
        raise ValueError(f"repeat needs a count for each dimension of {x.shape}, not {times}.")
    pairs = list(zip(times, (1,) * (len(times) - x.ndim) + x.shape, strict=True))
    spaced = ops.reshape(x, tuple([size for _, old in pairs for size in (1, old)]))
    tiled = ops.broadcast(spaced, tuple(itertools.chain(*pairs)))
    return ops.reshape(tiled, tuple(map(math.prod, pairs)))


def tile(x: Tensor, *repeats: int | Sequence[int]) -> Tensor:
    """`repeat`, in which the counts of leading dimensions may be left out."""
    times = to_shape(repeats)
    return repeat(x, (1,) * (x.ndim - len(times)) + times)


def flip(x: Tensor, dims: int | Sequence[int], *more: int) -> Tensor:
    """Reverse the order along some dimensions."""
    axes = to_axes(to_shape((dims, *more)), x.ndim)
    steps = [slice(None, None, -1 if axis in axes else 1) for axis in range(x.ndim)]
    return indexing.index(x, (*steps, ...))


@numpy_names
def cat(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    """Join tensors along a dimension that they have."""
    if not isinstance(tensors, list | tuple) or not tensors:
        raise ValueError("cat and stack need a list of one or more tensors.")
    parts = [*map(as_tensor, tensors)]
    if len({part._data.dtype for part in parts}) > 1:
        parts = promote(*parts)
    # As in PyTorch, an empty vector may start a collection of any shape.
    parts = [part for part in parts if part._data.shape != (0,)] or parts
    result: Tensor = ops.cat(to_axis(dim, parts[0].ndim), *parts)  # type: ignore[assignment]
    return result


concat = cat


@numpy_names
def stack(tensors: Sequence[Operand], dim: int = 0) -> Tensor:
    """Join tensors of one shape along a new dimension."""
    parts = [as_tensor(part) for part in tensors]
    if len(shapes := {part.shape for part in parts}) != 1:
        raise ValueError(f"stack needs tensors of one shape, not {sorted(shapes)}.")
    shape, axis = parts[0].shape, to_axis(dim, parts[0].ndim + 1)
    return cat([ops.reshape(part, (*shape[:axis], 1, *shape[axis:])) for part in parts], axis)


def _at_least(ndim: int, tensors: Sequence[Operand]) -> list[Tensor]:
    return [reshape(x, (1,) * (ndim - x.ndim) + x.shape) for x in map(as_tensor, tensors)]


def hstack(tensors: Sequence[Operand]) -> Tensor:
    """Join vectors end to end, and other tensors along their second dimension."""
    parts = _at_least(1, tensors)
    return cat(parts, int(any(part.ndim > 1 for part in parts)))


def vstack(tensors: Sequence[Operand]) -> Tensor:
    """Join tensors along their first dimension. A vector counts as a row."""
    return cat(_at_least(2, tensors))


@numpy_names
def narrow(x: Tensor, dim: int, start: int, length: int) -> Tensor:
    """A view of `length` slices along `dim`, from `start`."""
    axis = to_axis(dim, x.ndim)
    first = start + x.shape[axis] if start < 0 else start
    if not 0 <= first <= first + length <= x.shape[axis]:
        raise IndexError(f"Dim {dim} of {x.shape} has no {length} elements from {start} on.")
    return x[*[slice(None)] * axis, first : first + length]


@numpy_names
def split(x: Tensor, split_size: int | Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Cut x into pieces of one size (the last may be smaller), or of the listed sizes."""
    axis = to_axis(dim, x.ndim)
    length = x.shape[axis]
    if isinstance(split_size, Sequence):
        if sum(split_size) != length or min(split_size, default=0) < 0:
            raise ValueError(f"The sizes {list(split_size)} do not add up to {length}.")
        cuts = [0, *itertools.accumulate(split_size)]
    elif split_size < 1 and length:
        raise ValueError(f"split_size must be positive, not {split_size}.")
    else:
        cuts = [*range(0, length or 1, split_size or 1), length]
    return tuple([x[*[slice(None)] * axis, start:end] for start, end in itertools.pairwise(cuts)])


@numpy_names
def chunk(x: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Cut x into at most `chunks` pieces of one size, of which the last may be smaller."""
    if chunks < 1:
        raise ValueError(f"chunks must be positive, not {chunks}.")
    return split(x, -(-x.shape[dim] // chunks) or [0] * chunks, dim)


@numpy_names
def unbind(x: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The slices along a dimension."""
    axis = to_axis(dim, x.ndim)
    return tuple([x[*[slice(None)] * axis, at] for at in range(x.shape[axis])])
