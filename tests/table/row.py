"""One row of the table of ops. Every generic test of an op is driven by these."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from hypothesis.strategies import SearchStrategy


@dataclass(frozen=True)
class Row:
    name: str
    # `call(lib, *arguments)` gives one tensor. `lib` is glassgrad or torch.
    call: Callable
    # Tuples of arguments. Arrays become tensors, and those of floats (float64) are differentiated.
    arguments: SearchStrategy
    # The same value from plain NumPy, written without regard to how glassgrad gets it.
    expected: Callable
    # What to run on PyTorch, where `call` does not work there.
    peer: Callable | None = None


def as_tensors(lib, arguments, dtype=np.float64):
    """The arguments for `Row.call`, with gradients required of the floats."""

    def convert(value):
        if not isinstance(value, np.ndarray):
            return value
        floats = value.dtype.kind == "f"
        return lib.tensor(value.astype(dtype) if floats else value.copy(), requires_grad=floats)

    return [convert(value) for value in arguments]
