"""Data sets: numbered examples, which can be fetched one at a time or many at once."""

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from types import GenericAlias
from typing import Any

import numpy as np

from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.random import Generator, rng
from glassgrad.tensors.core.tensor import as_tensor, wrap
from glassgrad.tensors.functions.shaping import stack


class Dataset:
    """Subclass it and write `__len__` and `__getitem__`."""

    __class_getitem__: Any = classmethod(GenericAlias)

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} needs a __len__ method.")

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a __getitem__ method.")


class Gathered(Dataset):
    """A data set that fetches a whole batch at once. It takes a slice or a list as an index too."""

    def _gather(self, indices: Array) -> Any:
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        indices = np.asarray(range(len(self))[index] if isinstance(index, slice) else index)
        if indices.dtype.kind == "b":
            indices = np.arange(len(self))[indices]
        if indices.ndim:
            return self._gather(indices if indices.size else indices.astype(np.intp))
        return self._item(operator.index(indices))

    def _item(self, index: int) -> Any:
        return tuple(column[0] for column in self._gather(np.array([index])))


def fetch(dataset: Any, indices: Array) -> Any:
    """The examples at `indices`, as one batch."""
    # A subclass with its own __getitem__ wants a say in every example.
    if type(dataset).__getitem__ is Gathered.__getitem__:
        return dataset._gather(indices)
    return default_collate([dataset[index] for index in indices.tolist()])


def default_collate(items: Sequence[Any]) -> Any:
    """Stack examples along a new first dimension, inside any tuples, lists and dicts.

    >>> default_collate([([1.0, 2.0], "a"), ([3.0, 4.0], "b")])
    ([tensor([1., 3.]), tensor([2., 4.])], ['a', 'b'])
    """
    first = items[0]
    if isinstance(first, Mapping):
        return {key: default_collate([item[key] for item in items]) for key in first}
    if isinstance(first, tuple | list):
        if len(lengths := {len(item) for item in items}) > 1:
            raise ValueError(f"Examples of lengths {sorted(lengths)} need a collate_fn.")
        columns = [default_collate(column) for column in zip(*items, strict=True)]
        if isinstance(first, list):
            return columns
        return getattr(first, "_make", tuple)(columns)
    if isinstance(first, int | float):
        return as_tensor(list(items))
    if not isinstance(first, Tensor | np.ndarray | np.number | np.bool_):
        return list(items)
    if len(shapes := {item.shape for item in items}) > 1:
        raise ValueError(
            f"Examples of shapes {sorted(shapes)} do not make a batch. "
            "Bring them to one size, or give the DataLoader a collate_fn."
        )
    return stack([as_tensor(item) for item in items])


class TensorDataset(Gathered):
    """Tensors or arrays with one row for each example.

    >>> TensorDataset([[1.0, 2.0], [3.0, 4.0]], [0, 1])[1]
    (tensor([3., 4.]), tensor(1))
    """

    def __init__(self, *tensors: Any) -> None:
        self.tensors = tuple(map(as_tensor, tensors))
        rows = {tensor.shape[:1] for tensor in self.tensors}
        if len(rows) != 1 or () in rows:
            raise ValueError(
                "TensorDataset takes tensors with the same number of rows, "
                f"not shapes {[tensor.shape for tensor in self.tensors]}."
            )

    def __len__(self) -> int:
        return len(self.tensors[0])

    def _gather(self, indices: Array) -> tuple[Tensor, ...]:
        return tuple(t[indices] if t._node else wrap(t._data[indices]) for t in self.tensors)


class Subset(Gathered):
    """The examples of `dataset` at `indices`."""

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset = dataset
        self.indices = np.array(indices, None if len(indices) else np.intp)
        if self.indices.ndim != 1 or self.indices.dtype.kind not in "iu":
            raise TypeError("Subset takes a list of integers. For a mask use np.flatnonzero(mask).")

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def classes(self) -> list[str]:
        """The class names of the whole data set."""
        return list(self.dataset.classes)

    def _gather(self, indices: Array) -> Any:
        return fetch(self.dataset, self.indices[indices])

    def _item(self, index: int) -> Any:
        return self.dataset[int(self.indices[index])]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: Generator | None = None
) -> list[Subset]:
    """Deal the examples into parts. `lengths` holds counts, or fractions that add up to 1.

    >>> [len(part) for part in random_split(range(11), [0.8, 0.2])]
    [9, 2]
    """
    counts = [int(length) for length in lengths]
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(len(dataset) * fraction) for fraction in lengths]
        takers = [part for part, fraction in enumerate(lengths) if fraction > 0]
        for part in takers[: len(dataset) - sum(counts)]:
            counts[part] += 1
    elif counts != list(lengths):
        raise ValueError(f"The fractions {list(lengths)} add up to {sum(lengths):g}, not 1.")
    if sum(counts) != len(dataset) or min(counts) < 0:
        raise ValueError(f"{len(dataset)} examples cannot be split into parts of {list(lengths)}.")
    order = rng(generator).permutation(len(dataset))
    ends = itertools.accumulate(counts, initial=0)
    return [Subset(dataset, order[start:end]) for start, end in itertools.pairwise(ends)]
