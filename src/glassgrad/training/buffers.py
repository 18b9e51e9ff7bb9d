"""Undoing what a forward pass did to buffers, such as batch norm's statistics."""

from typing import Any

import numpy as np

from glassgrad.nn import Module
from glassgrad.tensors import Tensor


class Buffers:
    """The buffers of those `parts` that are modules. They are found once, so `mark` is cheap."""

    def __init__(self, *parts: object) -> None:
        modules = (m for part in parts if isinstance(part, Module) for m in part.modules())
        self._places = [(vars(module), name) for module in modules for name in module._buffers]
        self.mark()

    def mark(self) -> None:
        """Remember the values. `numpy()` is a snapshot that copies nothing."""
        tensors: list[Any] = [attributes.get(name) for attributes, name in self._places]
        self._marked = [(t, t.numpy() if isinstance(t, Tensor) else None) for t in tensors]

    def undo(self) -> None:
        """Go back to the last `mark`, whether a buffer was written to or replaced since."""
        for (attributes, name), (tensor, values) in zip(self._places, self._marked, strict=True):
            attributes[name] = tensor
            if values is None or np.array_equal(tensor.numpy(), values):
                continue
            if tensor.shape == values.shape:
                tensor.detach().copy_(values)
            else:
                tensor.data = values
