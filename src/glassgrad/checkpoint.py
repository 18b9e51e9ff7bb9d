"""Saving and loading state as safetensors files.

The tensors go in under their dotted paths. The metadata holds the format's version, the
containers and numbers around the tensors as JSON, and a SHA-256 of the whole file.
"""

import contextlib
import hashlib
import io
import json
import math
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from glassgrad.geometry import Array
from glassgrad.hardware import check_device
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap

type Place = str | os.PathLike[str] | BinaryIO

RENAME_SECONDS = 30
VERSION = 1

_VERSION, _STRUCTURE, _CHECKSUM = "glassgrad.version", "glassgrad.structure", "glassgrad.sha256"
_METADATA = "__metadata__"
_BLANK = "0" * 64
_DTYPES = {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in {"f": (2, 4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}.items()
    for size in sizes
} | {"BOOL": np.dtype(bool)}
_PICKLE_STARTS = (b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def save(state: Any, path: Place) -> None:
    """Write tensors, arrays, numbers, strings and None, in any dicts, lists and tuples.

    An earlier file at `path` stays as it is until the new one is complete and on the disk.
    `path` may also be a file that is open for writing bytes.
    """
    _check_place(path, "save(state, path)", "write")
    arrays: dict[str, Array] = {}
    structure = json.dumps(_encode(state, "", arrays), separators=(",", ":"))
    metadata = {_VERSION: str(VERSION), _STRUCTURE: structure, _CHECKSUM: _BLANK}
    try:
        before, after = _around_checksum(safetensors.numpy.save(arrays, metadata), _BLANK)
    except safetensors.SafetensorError as error:
        raise ValueError(
            f"Cannot save {path} ({error}). All that is not a tensor or an array must fit in "
            "100 MB of JSON: make arrays of long lists."
        ) from None
    pieces: list[bytes | memoryview] = [before, _checksum(before, after).encode(), after]
    if isinstance(path, str | os.PathLike):
        _replace(Path(path), pieces)
    else:
        path.write(b"".join(pieces))


def load(path: Place, map_location: object = None, weights_only: Any = True) -> Any:
    """Read what `save` wrote, or any other safetensors file as a dict of tensors.

    No code in a file is ever run, whatever `weights_only` is. `map_location` can only be "cpu".
    """
    check_device(None if callable(map_location) else map_location)
    _check_place(path, "load(path)", "read")
    data = Path(path).read_bytes() if isinstance(path, str | os.PathLike) else path.read()
    try:
        entries = dict(safetensors.deserialize(data))  # type: ignore[no-untyped-call]
    except safetensors.SafetensorError as error:
        raise ValueError(_why_unreadable(path, data, error)) from None
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    metadata = header.pop(_METADATA, None) or {}
    ours = metadata.keys() & {_VERSION, _STRUCTURE, _CHECKSUM}
    if ours:
        _verify(path, data, metadata)
    arrays = {name: _array(path, name, entries[name]) for name in header}
    if ours:
        return _decode(json.loads(metadata[_STRUCTURE]), arrays)
    return {name: wrap(array) for name, array in arrays.items()}


def _check_place(path: object, call: str, method: str) -> None:
    if isinstance(path, io.TextIOBase):
        raise TypeError(f"{call} needs a file of bytes. Open it with mode '{method[0]}b'.")
    if not (isinstance(path, str | os.PathLike) or hasattr(path, method)):
        raise TypeError(
            f"Call {call} with a file's path or an open file, not a {type(path).__name__}."
        )


def _encode(value: Any, path: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON can hold it. Its tensors and arrays go into `arrays`."""
    if isinstance(value, Tensor | np.ndarray) and not hasattr(value, "mask"):
        array = np.asarray(value._data if isinstance(value, Tensor) else value, order="C")
        if array.dtype.newbyteorder("<") not in _DTYPES.values():
            raise TypeError(f"Cannot save {path or 'an array'}, whose dtype is {array.dtype}.")
        name = path.encode(errors="replace").decode() or "tensor"
        while name in arrays or name == _METADATA:
            name += "'"
        arrays[name] = array
        return {"tensor" if isinstance(value, Tensor) else "array": name}
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if isinstance(value, int | float | str | None):
        return value

    def inner(key: Any, item: Any) -> Any:
        return _encode(item, f"{path}.{key}" if path else str(key), arrays)

    if isinstance(value, Mapping):
        return {"dict": [[inner(key, key), inner(key, item)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        items = [inner(key, item) for key, item in enumerate(value)]
        return items if isinstance(value, list) else {"tuple": items}
    remedy = "Use tensors, arrays, numbers, strings and None, in dicts, lists and tuples."
    if hasattr(value, "state_dict"):
        remedy = (
            "Write save(model.state_dict(), path), and to load it build the model and call "
            "model.load_state_dict(load(path))."
        )
    where = f" at {path}" if path else ""
    raise TypeError(f"Cannot save the {type(value).__name__} object{where}. {remedy}")


def _decode(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"tensor": name}:
            return wrap(arrays[name])
        case {"array": name}:
            return arrays[name]
        case {"float": text}:
            return float(text)
    return value


def _array(path: object, name: str, entry: Mapping[str, Any]) -> Array:
    data, dtype = entry["data"], entry["dtype"]
    if dtype == "BF16":
        # NumPy has no bfloat16, which is the upper half of a float32.
        values: Array = (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32)
    elif dtype in _DTYPES:
        values = np.frombuffer(data, _DTYPES[dtype])
    else:
        raise ValueError(f"{name} in {path} has dtype {dtype}. Save it again as float32.")
    return values.reshape(entry["shape"])


def _around_checksum(data: bytes, checksum: str) -> tuple[memoryview, memoryview]:
    """The bytes of a file before its checksum's digits, and after them."""
    key = f'"{_CHECKSUM}":"'.encode()
    start = data.find(key + checksum.encode()) + len(key)
    return memoryview(data)[:start], memoryview(data)[start + len(_BLANK) :]


def _checksum(before: memoryview, after: memoryview) -> str:
    digest = hashlib.sha256(before)
    digest.update(after)
    return digest.hexdigest()


def _verify(path: object, data: bytes, metadata: Mapping[str, str]) -> None:
    # The checksum comes first, since the damaged byte may be the version.
    stated = metadata.get(_CHECKSUM, "")
    if _checksum(*_around_checksum(data, stated)) != stated:
        raise ValueError(f"{path} is damaged: it does not match its checksum. Use another copy.")
    if int(metadata[_VERSION]) > VERSION:
        raise ValueError(
            f"{path} has format version {metadata[_VERSION]}, and this glassgrad reads up to "
            f"version {VERSION}. Upgrade glassgrad."
        )


def _why_unreadable(path: object, data: bytes, error: Exception) -> str:
    if not data and hasattr(path, "read"):
        return f"{path} is empty, or has been read or written to its end. Call seek(0) first."
    # A header's length may begin as a pickle does, but then a JSON object follows it.
    if data.startswith(_PICKLE_STARTS) and data[8:9] not in b"{" and data[9:10] != b'"':
        zipped = data.startswith(b"PK")  # PyTorch cannot read its older format without pickle.
        return (
            f"{path} is a pickle or a zip archive, as torch.save writes. A pickle can run any "
            "code, so it is not loaded. Convert a state dict where PyTorch is installed"
            f"{'' if zipped else ', but only if you trust the file'}:\n"
            f"  state = torch.load({str(path)!r}, map_location='cpu', weights_only={zipped})\n"
            "  state = {name: t.contiguous().clone() for name, t in state.items()}\n"
            "  safetensors.torch.save_file(state, 'model.safetensors')"
        )
    return f"{path} is damaged, cut short or not a safetensors file ({error}). Use another copy."


def _rename(partial: Path, path: Path) -> None:
    """On Windows that fails while an indexer or a virus scanner has either file open."""
    deadline = time.monotonic() + RENAME_SECONDS
    while True:
        try:
            partial.replace(path)
            return
        except PermissionError as error:
            if time.monotonic() > deadline:
                raise PermissionError(
                    f"Cannot save over {path}, which another program may have open. What was to "
                    f"be saved is whole in {partial}."
                ) from error
            time.sleep(0.05)


def _replace(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    """Write a new file beside `path` and rename it, which happens entirely or not at all."""
    path = path.resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path.name}: there is no folder {path.parent}.")
    # Renaming would replace a device or a write-protected file just as readily.
    if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
        raise PermissionError(f"Cannot save over {path}, which is not a writable file.")
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        with contextlib.suppress(OSError):
            partial.unlink()
        raise
    _rename(partial, path)
    if os.name == "posix":  # Windows cannot open a folder.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
