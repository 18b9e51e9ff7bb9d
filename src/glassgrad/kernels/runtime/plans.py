"""Remembering the tables that a kernel needs for a shape, within a bound on their memory."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np

MOST_SHAPES = 2048  # for each function
MOST_BYTES = 2**27  # for all together. A table has an entry for each pixel of an image.

_caches: list[Any] = []
_bytes = 0


def _size(plan: Any) -> int:
    if isinstance(plan, tuple):
        return sum(map(_size, plan))
    return plan.nbytes if isinstance(plan, np.ndarray) else 0


def remembered[F: Callable[..., Any]](planner: F) -> F:
    @functools.lru_cache(MOST_SHAPES)
    @functools.wraps(planner)
    def plan(*args: Any) -> Any:
        global _bytes
        made = planner(*args)
        if _bytes > MOST_BYTES:
            _bytes = 0
            for cache in _caches:
                cache.cache_clear()
        _bytes += _size(made)
        return made

    _caches.append(plan)
    return cast(F, plan)
