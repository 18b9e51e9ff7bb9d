"""Keeping what was worked out from an array, such as transformed filters, while that array lives.

A tensor's array never changes: a write or an optimiser's step gives the tensor another. A result is
kept only once it is wanted a second time, as in inference, so a usual training step keeps nothing.
"""

import weakref
from collections.abc import Callable, Hashable
from typing import Any

from glassgrad.geometry import Array

MOST_BYTES = 2**30

type Arrays = tuple[Array, ...]

# By each living array's id: a weak reference that removes the entry, and what is kept for it.
_kept: dict[int, tuple[Any, dict[Hashable, Arrays | None]]] = {}


def _bytes_kept() -> int:
    kept = [arrays for _, own in list(_kept.values()) for arrays in list(own.values()) if arrays]
    return sum(array.nbytes for arrays in kept for array in arrays)


def derived(source: Array, key: Hashable, make: Callable[[], Arrays]) -> Arrays:
    """`make()`, which must depend on `source` and `key` alone, and give no view of `source`."""
    if (number := id(source)) not in _kept:
        _kept[number] = weakref.ref(source, lambda _, pop=_kept.pop: pop(number, None)), {}  # type: ignore[misc]
    own = _kept[number][1]
    if made := own.get(key):
        return made
    made = make()
    own[key] = made if key in own and _bytes_kept() < MOST_BYTES else None
    return made
