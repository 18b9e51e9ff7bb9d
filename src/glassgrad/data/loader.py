"""`DataLoader`: a data set, batch by batch."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from glassgrad.data.datasets import fetch
from glassgrad.data.samplers import BatchSampler, RandomSampler, SequentialSampler
from glassgrad.geometry import Array
from glassgrad.tensors.core.random import Generator


class DataLoader:
    """Goes through `dataset` in batches, in a new order each time if `shuffle` is set.

    `transform` is called on the inputs of each batch: its first element, if it is a tuple.
    `sampler` gives the order as indices, or `batch_sampler` each batch as a list of them.
    `collate_fn` makes a batch from a list of examples. The arguments from `num_workers` on are
    taken as PyTorch scripts pass them, and change nothing: batches are made in this process.

    >>> list(DataLoader(range(5), batch_size=2))
    [tensor([0, 1]), tensor([2, 3]), tensor([4])]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        shuffle: bool = False,
        sampler: Any = None,
        batch_sampler: Any = None,
        *,
        transform: Callable[[Any], Any] | None = None,
        drop_last: bool = False,
        generator: Generator | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        persistent_workers: bool = False,
        prefetch_factor: int | None = None,
        worker_init_fn: object = None,
    ) -> None:
        if not (hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")):
            raise TypeError(
                f"A data set needs __len__ and __getitem__, which {type(dataset).__name__} lacks."
            )
        if not isinstance(batch_size, int | np.integer) or batch_size < 1:
            raise ValueError(f"batch_size must be a whole number from 1 up, not {batch_size!r}.")
        if shuffle and sampler is not None:
            raise ValueError("The sampler decides the order, so leave shuffle out.")
        if batch_sampler is not None and (
            batch_size > 1 or shuffle or drop_last or sampler is not None
        ):
            raise ValueError(
                "With batch_sampler, leave out batch_size, shuffle, sampler and drop_last."
            )
        self.dataset, self.batch_size, self.drop_last = dataset, int(batch_size), drop_last
        self.shuffle, self.generator = bool(shuffle), generator
        self._sampler, self._batch_sampler = sampler, batch_sampler
        self.transform, self.collate_fn, self.num_workers = transform, collate_fn, num_workers

    @property
    def sampler(self) -> Any:
        """The sampler that was given, or else the one that `shuffle` stands for."""
        if self._sampler is not None:
            return self._sampler
        if self.shuffle:
            return RandomSampler(self.dataset, generator=self.generator)
        return SequentialSampler(self.dataset)

    @property
    def batch_sampler(self) -> Any:
        if self._batch_sampler is not None:
            return self._batch_sampler
        return BatchSampler(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return len(self.batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        return map(self._load, self._indices())

    def _indices(self) -> Iterator[Array]:
        """Those of each batch of one pass."""
        return (np.fromiter(map(operator.index, batch), np.intp) for batch in self.batch_sampler)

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
