"""The tensors of a `state_dict()`. They keep their values, but pass writes on to the model."""

import weakref
from collections.abc import Iterable

import numpy as np

from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core import views
from glassgrad.tensors.core.storage import Storage
from glassgrad.tensors.core.tensor import wrap


class _PassingOn(Storage):
    def __init__(self, path: str, original: Tensor) -> None:
        super().__init__(original._data)
        self.path, self.original = path, weakref.ref(original)

    def _follower(self) -> Tensor | None:
        """The model's tensor, which must still hold the values that this write starts from."""
        original, own = self.original(), self.read()
        if original is None or original._data is own or np.array_equal(original._data, own, True):
            return original
        raise RuntimeError(
            f"The model's {self.path} has changed since this state_dict() was taken, so it is "
            "unclear what a write should do. To change the model, write to a new state_dict(). "
            "To change the earlier values alone, write to a clone() or a copy.deepcopy()."
        )

    def replace(self, values: Array) -> None:
        if (original := self._follower()) is not None:
            values = original.detach().copy_(wrap(values))._data
        super().replace(values)

    def writable(self, in_rows: bool = False) -> Array:
        if (original := self._follower()) is None:
            return super().writable(in_rows)
        if original._steps:
            raise RuntimeError(f"{self.path} is a view of another tensor. Write to it directly.")
        # Letting go of the values lets the model's be changed where they are.
        super().replace(np.empty(0))
        storage = views.base_of(original).storage
        array = storage.writable(in_rows)
        super().replace(storage.read())
        return array


def snapshot(named: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Tensors that are one in the model are one here too."""
    taken: dict[Tensor, Tensor] = {}
    for path, original in (named := list(named)):
        twin = taken[original] = wrap(original._data)
        base = views.base_of(twin)
        base.storage = _PassingOn(path, original)
        base.storage.enrol(twin)
    return {path: taken[original] for path, original in named}
