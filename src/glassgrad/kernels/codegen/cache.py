"""Keeping compiled kernels on disk, in files that are checked before their code runs."""

import contextlib
import hashlib
import pickle
import secrets
from pathlib import Path
from typing import Any

from numba.core import caching, serialize

_DIGEST_SIZE = hashlib.sha256().digest_size


class _CheckedFile:
    """One function's machine code after its SHA-256. A damaged file counts as none."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load(self, key: object) -> Any:
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        digest, data = stored[:_DIGEST_SIZE], stored[_DIGEST_SIZE:]
        return pickle.loads(data) if hashlib.sha256(data).digest() == digest else None

    def save(self, key: object, compiled: Any) -> None:
        data = serialize.dumps(compiled)
        partial = self.path.with_name(f"{secrets.token_hex(8)}.partial")
        with contextlib.suppress(OSError):  # A full disk only means compiling again next time.
            try:
                partial.write_bytes(hashlib.sha256(data).digest() + data)
                partial.replace(self.path)
            finally:
                partial.unlink(missing_ok=True)


def cache_for(function: Any) -> Any:
    """A Numba cache for a function whose name tells every version of it apart.

    Numba's own files have no checksum, and it would run whatever a damaged one holds.
    """
    try:
        cache = caching.FunctionCache(function)
    except RuntimeError:  # No folder is writable.
        return caching.NullCache()
    cache._cache_file = _CheckedFile(Path(cache.cache_path, f"{function.__name__}.kernel"))
    return cache
