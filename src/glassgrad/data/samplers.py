"""Samplers: the order in which a loader takes examples."""

import itertools
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from types import GenericAlias
from typing import Any

import numpy as np

from glassgrad.tensors.core.random import Generator, rng
from glassgrad.tensors.core.tensor import as_tensor
from glassgrad.tensors.functions.sampling import multinomial


class Sampler:
    """Subclass it and write `__iter__`, which gives indices, and `__len__`."""

    __class_getitem__: Any = classmethod(GenericAlias)


@dataclass(eq=False)
class SequentialSampler(Sampler):
    """Every example, in order."""

    data_source: Sized

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


@dataclass(eq=False)
class RandomSampler(Sampler):
    """Every example in random order, or `num_samples` of them."""

    data_source: Sized
    replacement: bool = False
    num_samples: int | None = None
    generator: Generator | None = None

    def __len__(self) -> int:
        return len(self.data_source) if self.num_samples is None else self.num_samples

    def __iter__(self) -> Iterator[int]:
        size, random = len(self.data_source), rng(self.generator)
        # A round at a time, since an endless loader asks for billions.
        for start in range(0, len(self), size or 1):
            order = (
                random.integers(size, size=size) if self.replacement else random.permutation(size)
            )
            yield from order[: len(self) - start].tolist()


@dataclass(eq=False)
class SubsetRandomSampler(Sampler):
    """The given indices in random order."""

    indices: Sequence[int]
    generator: Generator | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        yield from rng(self.generator).permutation(np.asarray(self.indices)).tolist()


class WeightedRandomSampler(Sampler):
    """`num_samples` examples, each drawn in proportion to its weight."""

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        self.weights = as_tensor(weights, np.float64)
        if self.weights.ndim != 1:
            raise ValueError(
                f"weights needs one number for each example, not shape {self.weights.shape}."
            )
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        draws = multinomial(self.weights, len(self), self.replacement, generator=self.generator)
        yield from draws.tolist()


@dataclass(eq=False)
class BatchSampler(Sampler):
    """The indices of `sampler`, in lists of `batch_size`."""

    sampler: Iterable[int]
    batch_size: int
    drop_last: bool

    def __len__(self) -> int:
        count = len(self.sampler)  # type: ignore[arg-type]
        return (count + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def __iter__(self) -> Iterator[list[int]]:
        batches = itertools.batched(self.sampler, self.batch_size, strict=False)
        return (list(b) for b in batches if len(b) == self.batch_size or not self.drop_last)
