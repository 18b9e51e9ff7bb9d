"""The random streams that a run draws from: to save them, and to look at a run unnoticed."""

import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from glassgrad.tensors.core.random import rng
from glassgrad.training.buffers import Buffers
from glassgrad.training.contents import contents


def _streams(parts: Mapping[str, object]) -> dict[str, Any]:
    """The global streams, and the generators that `parts` hold or use."""
    found: dict[str, Any] = {"glassgrad": rng().bit_generator, "python": random, "numpy": np.random}
    for path, value in contents(dict(parts)):
        stream = value.bit_generator if isinstance(value, np.random.Generator) else value
        kinds = np.random.BitGenerator | np.random.RandomState | random.Random
        if isinstance(stream, kinds) and not isinstance(stream, random.SystemRandom):
            found[f"{type(stream).__name__} at {path}"] = stream
    return found


def states(parts: Mapping[str, object]) -> dict[str, Any]:
    """The state of each stream, by name."""
    return {name: _state(stream) for name, stream in _streams(parts).items()}


def _state(stream: Any) -> Any:
    if isinstance(stream, np.random.BitGenerator):
        return stream.state
    return stream.getstate() if hasattr(stream, "getstate") else stream.get_state()


def set_states(parts: Mapping[str, object], saved: Mapping[str, Any]) -> None:
    for name, stream in _streams(parts).items():
        if name not in saved:
            continue
        if isinstance(stream, np.random.BitGenerator):
            stream.state = saved[name]
        else:
            (stream.setstate if hasattr(stream, "setstate") else stream.set_state)(saved[name])


@contextmanager
def rehearsal(**parts: object) -> Iterator[None]:
    """Around a trial of `parts`. It always draws the same numbers, and leaves streams and buffers
    as they were."""
    before, buffers = states(parts), Buffers(*parts.values())
    try:
        for stream in _streams(parts).values():
            if isinstance(stream, np.random.BitGenerator):
                stream.state = type(stream)(0).state
            else:
                stream.seed(0)
        yield
    finally:
        buffers.undo()
        set_states(parts, before)
