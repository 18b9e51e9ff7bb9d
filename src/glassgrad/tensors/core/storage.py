"""The memory that a tensor shares with its views and its `detach()`s.

An array that has been handed out never changes: the graph may have saved it, or the user may hold
it. A write to all of the elements therefore replaces the array. A write to some of them goes in
place if no array on that memory is still alive, and into a copy if one is.
"""

import weakref
from collections.abc import Callable
from types import NoneType
from typing import Any

import numpy as np

from glassgrad.arrays import copy_into
from glassgrad.buffers import Buffer
from glassgrad.geometry import Array


class _Reference(weakref.ref[Any]):
    """Equal only to itself. Others compare their tensors, which have their own idea of ==."""

    __slots__ = ()
    __eq__, __hash__ = object.__eq__, object.__hash__


class Storage:
    __slots__ = ("current", "lent", "values")

    def __init__(self, values: Array) -> None:
        # An array, or a buffer of our own with the shape, dtype and strides of the array on it.
        self.values: Any = values
        self.lent: Callable[[], Any] = NoneType  # the array on that buffer that readers were given
        # The tensors that have an array of today's values. The others fetch one when next used.
        self.current: dict[_Reference, None] = {}

    def enrol(self, tensor: Any) -> None:
        self.current[_Reference(tensor, self.current.pop)] = None

    def outdate(self) -> None:
        """Each tensor's turn comes once for each time that it was used, not once for each write."""
        enrolled = [reference() for reference in list(self.current)]
        for tensor in enrolled:
            if tensor is not None:
                tensor._forget(self)
        self.current.clear()

    def read(self) -> Array:
        if type(values := self.values) is not tuple:
            return values  # type: ignore[no-any-return]
        if (array := self.lent()) is None:
            array = Buffer.array(*values)
            self.lent = weakref.ref(array)
        return array  # type: ignore[no-any-return]

    def replace(self, values: Array) -> None:
        self.outdate()
        self.values, self.lent = values, NoneType

    def writable(self, in_rows: bool = False) -> Array:
        """The values, to be changed at once and not kept. `in_rows` asks for C's order."""
        self.outdate()
        if type(self.values) is tuple and self.lent() is None:
            array = Buffer.array(*self.values)
            if array.flags.c_contiguous or not in_rows:
                return array
        old = self.read()
        steps = np.empty_like(old, bool, "C" if in_rows else "K").strides
        strides = tuple(step * old.itemsize for step in steps)
        own = Buffer.of_size(old.nbytes), old.shape, old.dtype, strides
        copy_into(array := Buffer.array(*own), old)
        self.values, self.lent = own, NoneType
        return array
