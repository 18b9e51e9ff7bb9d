"""`DataLoader`: a data set, batch by batch."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from glassgrad.data.datasets import fetch
from glassgrad.geometry import Array
from glassgrad.tensors.core.random import Generator, rng


class DataLoader:
    """Goes through `dataset` in batches, in a new order each time if `shuffle` is set.

    `transform` is called on the inputs of each batch: its first element, if it is a tuple.
    `sampler` gives the order as indices, and `collate_fn` makes a batch from a list of examples.
    `num_workers` and `pin_memory` are taken as PyTorch scripts pass them, and change nothing:
    batches are made in this process.

    >>> list(DataLoader(range(5), batch_size=2))
    [tensor([0, 1]), tensor([2, 3]), tensor([4])]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        sampler: Any = None,
        *,
        transform: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        generator: Generator | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
    ) -> None:
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise TypeError(
                f"A data set needs __len__ and __getitem__, which {type(dataset).__name__} lacks."
            )
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number from 1 up, not {batch_size!r}.")
        if shuffle and sampler is not None:
            raise ValueError("The sampler decides the order, so leave shuffle out.")
        self.dataset, self.batch_size, self.drop_last = dataset, int(batch_size), drop_last
        self.shuffle, self.sampler, self.generator = bool(shuffle), sampler, generator
        self.transform, self.collate_fn = transform, collate_fn

    def __len__(self) -> int:
        count = len(self.dataset if self.sampler is None else self.sampler)
        return len(self._starts(count))

    def __iter__(self) -> Iterator[Any]:
        return map(self._load, self._plan())

    def _starts(self, count: int) -> range:
        return range(0, count - self.batch_size + 1 if self.drop_last else count, self.batch_size)

    def _plan(self) -> list[Array]:
        """The indices of each batch of one pass."""
        if self.sampler is not None:
            order = np.fromiter(map(operator.index, self.sampler), np.intp)
        elif self.shuffle:
            order = rng(self.generator).permutation(len(self.dataset))
        else:
            order = np.arange(len(self.dataset))
        return [order[start : start + self.batch_size] for start in self._starts(len(order))]

    def _load(self, indices: Array) -> Any:
        if self.collate_fn is None:
            batch = fetch(self.dataset, indices)
        else:
            batch = self.collate_fn([self.dataset[index] for index in indices.tolist()])
        if self.transform is None:
            return batch
        if isinstance(batch, tuple | list):
            return self.transform(batch[0]), *batch[1:]
        return self.transform(batch)
