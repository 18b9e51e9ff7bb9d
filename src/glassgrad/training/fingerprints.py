"""A few numbers that stand for arrays or a data set.

Checkpoints hold them, so a change to how they are computed needs a new layout.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from glassgrad.data import ImageFolder, Subset, TensorDataset
from glassgrad.data.datasets import Gathered
from glassgrad.data.published import _Images
from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.training.streams import rehearsal

SAMPLE = 32
_ALL, _MOST_LISTED = 2**62, 4096
# Two reads could agree by chance if a random change is rare.
_READS = 3
_BLOCK, _CHUNK = 1024, 2**20
_FREQUENCIES = np.sqrt([2, 3, 5, 7])
# Irregular weights, so that a sum changes when elements trade places.
_WEIGHTS = np.cos(np.outer(np.arange(1, _BLOCK + 1) ** 2, _FREQUENCIES))


def fingerprint(arrays: Iterable[Any], tolerance: float = 1e-4) -> dict[str, Any]:
    """A checksum of shapes and integers, and weighted sums of floats with a margin of error.

    Floats get a margin because another CPU or version may round them differently.
    """
    checksum, sums, squares, done = 0, np.zeros(len(_FREQUENCIES)), 0.0, 0
    for array in map(np.asarray, arrays):
        checksum = zlib.crc32(repr(array.shape).encode(), checksum)
        if array.dtype.kind != "f":
            exact = array if array.itemsize == 1 else array.astype("<i8")
            checksum = zlib.crc32(exact.tobytes(), checksum)
            continue
        tolerance = max(tolerance, 4 * float(np.finfo(array.dtype).eps))
        flat = array.reshape(-1)
        for start in range(0, flat.size, _CHUNK):
            chunk = flat[start : start + _CHUNK]
            blocks = np.zeros((-(-chunk.size // _BLOCK), _BLOCK))
            blocks.reshape(-1)[: chunk.size] = chunk
            if not np.isfinite(chunk).all():
                np.nan_to_num(blocks, copy=False, nan=0.6, posinf=1.7, neginf=-2.8)
            numbers = done + 1 + np.arange(len(blocks))
            sums += (blocks @ _WEIGHTS * np.cos(np.outer(numbers, _FREQUENCIES))).sum(0)
            squares, done = squares + float(np.vdot(blocks, blocks)), done + len(blocks)
    return {"checksum": checksum, "sums": sums.tolist(), "margin": tolerance * squares**0.5}


def alike(first: dict[str, Any], second: dict[str, Any]) -> bool:
    """Whether two fingerprints are of the same arrays, up to rounding."""
    gap = max(abs(a - b) for a, b in zip(first["sums"], second["sums"], strict=True))
    return first["checksum"] == second["checksum"] and not gap > first["margin"]


def arrays_in(value: Any) -> Iterator[Array]:
    """The numbers and the text in an example, a batch or an output."""
    if isinstance(value, dict | tuple | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from arrays_in(item)
    elif isinstance(value, str):
        # A folder of files may be moved.
        text = value.rpartition("/")[2] if value.startswith("/") else value
        yield np.array(list(text.encode(errors="replace")), np.uint8)
    elif isinstance(value, int | float | Tensor) or hasattr(value, "__array_interface__"):
        array = value.numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.dtype.kind in "biuf":
            yield array


def spread(count: int, most: int = SAMPLE) -> Array:
    """Up to `most` of the numbers below `count`, evenly spaced from the first to the last."""
    taken = min(count, most)
    return np.arange(taken) * (count - 1) // max(taken - 1, 1)


def _gathers(dataset: object, kind: Any) -> bool:
    """Whether the data set is of one of our kinds, and fetches examples as that kind does."""
    own: Any = type(dataset)
    if not issubclass(own, kind):
        return False
    return own.__getitem__ is Gathered.__getitem__ and own._gather is kind._gather


def _rows(array: Array, rows: Array) -> Iterator[Array]:
    step = max(1, _CHUNK // max(1, array[0].size))
    return (array[rows[start : start + step]] for start in range(0, len(rows), step))


def _files(folder: ImageFolder, rows: Array) -> Iterator[Any]:
    # The files, not the pixels, which depend on the version of the decoder.
    paths = [Path(folder.samples[row][0]) for row in rows]
    yield [*folder.size, folder.grey]
    yield [path.stat().st_size for path in paths]
    yield [zlib.crc32(paths[at].read_bytes()) for at in spread(len(paths))]


def _parts(examples: Iterable[Any]) -> dict[str, Any]:
    columns: dict[Any, list[Array]] = defaultdict(list)
    for example in examples:
        parts = example if isinstance(example, tuple | list) else [example]
        for at, part in example.items() if isinstance(example, dict) else enumerate(parts):
            columns[at].extend(arrays_in(part))
    return {f"part {at}": fingerprint(arrays) for at, arrays in columns.items()}


def _sampled(dataset: Any, rows: list[int]) -> dict[str, Any]:
    """The parts of a few examples that come out the same each time they are read."""
    reads = []
    for _ in range(_READS):
        with rehearsal(dataset=dataset):
            try:
                reads.append(_parts(dataset[row] for row in rows))
            except Exception:  # A sampler may never ask for this example. If it does, it fails.
                return {}
    steady = (name for name, part in reads[0].items() if all(r.get(name) == part for r in reads))
    return {f"sampled {name}": reads[0][name] for name in steady}


def of_data(dataset: Any) -> dict[str, Any]:
    """Fingerprints by name: of all the data if that is cheap, or else of a sample."""
    subsets = []
    while _gathers(dataset, Subset):
        subsets.append(dataset)
        dataset = dataset.dataset

    def rows(most: int) -> Array:
        chosen = spread(len(subsets[0] if subsets else dataset), most)
        for subset in subsets:
            chosen = subset.indices[chosen]
        return chosen

    if _gathers(dataset, TensorDataset):
        columns = [tensor.numpy() for tensor in dataset.tensors]
    elif _gathers(dataset, _Images):
        columns = [dataset._pixels, np.asarray(dataset.targets)]
    elif _gathers(dataset, ImageFolder):
        every = rows(_ALL)
        labels = fingerprint([dataset.targets[every]])
        return {"files": fingerprint(_files(dataset, every)), "labels": labels}
    elif type(dataset) is list:
        return _parts(dataset[row] for row in rows(_MOST_LISTED).tolist())
    else:
        return _sampled(dataset, rows(SAMPLE).tolist())
    every = rows(_ALL)
    return {f"column {at}": fingerprint(_rows(column, every)) for at, column in enumerate(columns)}
