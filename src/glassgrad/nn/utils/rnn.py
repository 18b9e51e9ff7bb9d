"""Batches of sequences that differ in length."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from glassgrad.nn.functional.padding import pad
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import as_tensor
from glassgrad.tensors.functions.shaping import stack


class PackedSequence(NamedTuple):
    """The steps of several sequences with no padding: all first steps, then all second steps...

    Within a step the longest sequence comes first. `batch_sizes` counts the sequences at each step.
    """

    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None = None
    unsorted_indices: Tensor | None = None


def pad_sequence(
    sequences: Iterable[Tensor], batch_first: bool = False, padding_value: float = 0.0
) -> Tensor:
    """Stack sequences, each filled up to the length of the longest.

    >>> pad_sequence([as_tensor([1, 2]), as_tensor([3])], batch_first=True).tolist()
    [[1, 2], [3, 0]]
    """
    parts = [as_tensor(x) for x in sequences]
    longest = max(map(len, parts), default=0)
    widths = ([0] * (2 * x.ndim - 1) + [longest - len(x)] for x in parts)
    padded = [pad(x, width, value=padding_value) for x, width in zip(parts, widths, strict=True)]
    return stack(padded, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Tensor, lengths: Any, batch_first: bool = False, enforce_sorted: bool = True
) -> PackedSequence:
    """Drop the padding of (steps, N, ...), so that a recurrent layer stops at each `lengths`."""
    x, lengths = input.transpose(0, 1) if batch_first else input, np.array(lengths, np.int64)
    if lengths.shape != x.shape[1:2] or not 1 <= lengths.min() <= lengths.max() <= len(x):
        raise ValueError(
            f"A batch of {x.shape[1]} sequences needs as many lengths from 1 to {len(x)}, "
            f"not {lengths.tolist()}."
        )
    if enforce_sorted and (np.diff(lengths) > 0).any():
        raise ValueError("The lengths are not in falling order. Pass enforce_sorted=False.")
    order = np.argsort(-lengths, stable=True)
    steps, places = (np.arange(lengths.max())[:, None] < lengths[order]).nonzero()
    orders = () if enforce_sorted else (as_tensor(order), as_tensor(order.argsort()))
    return PackedSequence(x[steps, order[places]], as_tensor(np.bincount(steps)), *orders)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch in its original order, and the lengths."""
    data, sizes = sequence.data, sequence.batch_sizes.numpy()
    length = len(sizes) if total_length is None else total_length
    if length < len(sizes):
        raise ValueError(f"total_length={length} is less than the longest length, {len(sizes)}.")
    real = np.arange(sizes[0]) < sizes[:, None]
    padded = data.new_full((length, sizes[0], *data.shape[1:]), padding_value)
    padded[real.nonzero()] = data
    lengths = as_tensor(real.sum(0))
    if (order := sequence.unsorted_indices) is not None:
        padded, lengths = padded[:, order], lengths[order]
    return padded.transpose(0, 1) if batch_first else padded, lengths
