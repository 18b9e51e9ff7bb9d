"""Reading the files that MNIST and CIFAR-10 come in."""

import gzip
import math
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from glassgrad.geometry import Array

MAX_BYTES = 2**30
CIFAR_RECORD = 1 + 3 * 32 * 32


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError) as error:
        raise ValueError(f"{path} is damaged or cut short ({error}). Fetch it again.") from None


def _check_size(name: object, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{name} declares {size:,} bytes, and the limit is {MAX_BYTES:,}.")


def _read(file: IO[bytes] | gzip.GzipFile, size: int) -> bytearray:
    """Exactly `size` bytes, read in pieces so that a false header takes no memory."""
    data = bytearray()
    while len(data) < size:
        if not (piece := file.read(min(size - len(data), 2**22))):
            raise EOFError(f"{size - len(data):,} bytes are missing")
        data += piece
    return data


def read_idx(path: Path, ndim: int) -> Array:
    """An IDX file of bytes with `ndim` dimensions, gzipped or not."""
    with path.open("rb") as raw, _naming_damage(path):
        # Browsers unpack downloads and keep the name, so the suffix cannot be trusted.
        file = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        if (magic := _read(file, 4)) != bytes([0, 0, 8, ndim]):
            raise ValueError(
                f"{path} is not an IDX file of {ndim}-dimensional bytes: it starts with "
                f"{magic.hex(' ')}, not 00 00 08 {ndim:02x}."
            )
        shape = np.frombuffer(_read(file, 4 * ndim), ">u4").tolist()
        _check_size(path, math.prod(shape))
        data = _read(file, math.prod(shape))
        if file.read(1):
            raise ValueError(f"{path} is longer than the {tuple(shape)} that it declares.")
    return np.frombuffer(data, np.uint8).reshape(shape)


def _cifar_records(name: object, file: IO[bytes], size: int) -> Array:
    _check_size(name, size)
    if size == 0 or size % CIFAR_RECORD:
        raise EOFError(f"{size:,} bytes are no whole number of images")
    records = np.frombuffer(_read(file, size), np.uint8).reshape(-1, CIFAR_RECORD)
    if records[:, 0].max() > 9:
        raise ValueError(f"{name} has labels past 9, and so is not of CIFAR-10.")
    return records


def read_cifar_file(path: Path) -> Array:
    """One row for each image: its label, then its red, green and blue planes."""
    with path.open("rb") as file, _naming_damage(path):
        return _cifar_records(path, file, path.stat().st_size)


def read_cifar_archive(path: Path, names: Sequence[str]) -> list[Array]:
    """`read_cifar_file` for those `names` in a gzipped tar. Nothing is unpacked to disk."""
    found = {}
    with _naming_damage(path), tarfile.open(path, "r:gz") as archive:
        for member in archive:
            name, label = PurePosixPath(member.name).name, f"{member.name} in {path}"
            _check_size(label, member.size)
            if name in names and (file := archive.extractfile(member)):
                found[name] = _cifar_records(label, file, member.size)
        archive.fileobj.read(2**20)  # Gzip checks its checksum only at the very end.
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"{path} lacks {missing[0]}. It must be CIFAR-10's binary version.")
    return [found[name] for name in names]
