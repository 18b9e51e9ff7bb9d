"""The `Tensor` class: its values, its place in the graph, and its conversions."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Iterator
from types import NoneType
from typing import Any, Never, Self

import numpy as np

from glassgrad.arrays import Array, Shape
from glassgrad.engine import Node, Value, Variable
from glassgrad.ops import elementwise
from glassgrad.tensors import aliasing, devices, gradients, numpy_calls, pointwise, shaping
from glassgrad.tensors.convert import (
    DType,
    Operand,
    as_tensor,
    check_device,
    float32,
    leaving,
    to_array,
)
from glassgrad.tensors.methods import Methods
from glassgrad.tensors.probabilities import Logits

_new = object.__new__


class Tensor(Methods):
    """An array that remembers how it was computed.

    `data` is copied. Python floats become float32, and arrays keep their dtype. `name` is shown
    in drawings and errors.

    >>> w = Tensor([1.0, 2.0], requires_grad=True, name="w")
    >>> (w * w).sum().backward()
    >>> w.grad
    tensor([2., 4.])
    """

    _grad: Tensor | None = None
    _logits: Logits | None = None
    _path: str | None = None  # of a parameter in its model

    # Of a gradient: an optimiser has stepped on it, and backward() has added to it since.
    _stepped = False
    _stale = False

    # See `aliasing`. `_locked` is the reason, if there is one, why writing would be a mistake.
    _base: Tensor | None = None
    _steps: aliasing.Steps = None
    _family: dict[weakref.ref[Tensor], None] | None = None
    _locked: str | None = None

    device = devices.device("cpu")
    is_cuda = False

    def __init__(
        self,
        data: Any,
        *sizes: Never,
        requires_grad: bool = False,
        dtype: Any = None,
        name: str | None = None,
        device: object = None,
    ) -> None:
        if sizes:
            raise TypeError("Tensor takes values, as one list. For sizes use empty(rows, columns).")
        check_device(device)
        self._data, self._node = to_array(data, dtype), None
        if name is not None:
            self.name = name
        if requires_grad:
            if dtype is None and self.dtype.kind == "i" and not hasattr(data, "dtype"):
                self._data = self._data.astype(float32)
            self.requires_grad = True

    @staticmethod
    def _wrap(data: Array, node: Node | None = None) -> Tensor:
        tensor = _new(Tensor)
        tensor._data = data
        tensor._node = node
        return tensor

    @property
    def shape(self) -> Shape:
        shape: Shape = self._data.shape
        return shape

    @property
    def ndim(self) -> int:
        return self._data.ndim

    @property
    def dtype(self) -> DType:
        return self._data.dtype

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[dim]

    def dim(self) -> int:
        """The number of dimensions."""
        return self._data.ndim

    def numel(self) -> int:
        """The number of elements."""
        return self._data.size

    nelement = numel

    def element_size(self) -> int:
        """The bytes in one element."""
        return self._data.itemsize

    def is_floating_point(self) -> bool:
        return self.dtype.kind == "f"

    @property
    def name(self) -> str | None:
        """Shown in drawings and errors."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = None if name is None else str(name)
        if self._node is not None:
            self._node.name = self._name

    @property
    def label(self) -> Any:
        """micrograd's word for `name`. A label that is no text, such as a class, is only kept."""
        return vars(self).get("label", self._name)

    @label.setter
    def label(self, label: Any) -> None:
        if isinstance(label, str):
            vars(self).pop("label", None)
            self.name = label
        else:
            vars(self)["label"] = label

    @property
    def _label(self) -> str:
        name = self._name or self._path
        return f"Tensor {name!r}" if name else f"A tensor of shape {self.shape}"

    # The graph

    @property
    def is_leaf(self) -> bool:
        """Whether no recorded op made this tensor."""
        return self._node is None or self._node.op is None

    @property
    def grad_fn(self) -> Any:
        """The op that made this tensor, or None."""
        return self._node and self._node.op

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if self._node is None and required:
            if self.dtype.kind != "f":
                raise TypeError(f"Only floats have gradients, not {self.dtype}. Use .float().")
            if self._base is not None:
                aliasing.detach_(self)
            self._node = Node(None, (), None, self._data, weakref.ref(self))
            self._node.name, self._logits = self._name, None
        elif self._node is not None and not required:
            if not self.is_leaf:
                raise RuntimeError(f"{self._label} is the result of an op. Use detach().")
            self._node.variable, self._node = NoneType, None

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Set `requires_grad` and return the tensor."""
        self.requires_grad = requires_grad
        return self

    def retain_grad(self) -> None:
        """Nothing to do: every tensor keeps its gradient."""

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that `backward()` has brought here, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: Operand | None) -> None:
        if grad is not None:
            grad = as_tensor(grad, self.dtype)
            if grad.ndim == 0 and self.ndim:
                grad = grad.expand(self.shape).clone()
            if grad.shape != self.shape:
                raise ValueError(f"A gradient of shape {grad.shape} does not fit {self.shape}.")
        self._grad = grad

    def _receive(self, grad: Value) -> None:
        old = self._grad
        if old is None:
            self._grad = grad.clone() if isinstance(grad, Tensor) else self._wrap(grad)
            return
        if old._stepped:
            old._stepped = old._stale = bool(old._data.any())
        if isinstance(grad, Variable) or old._node is not None:
            new = self._grad = elementwise.add(old, grad)
            new._stepped, new._stale = old._stepped, old._stale
        else:
            aliasing.assign(old, self._wrap(elementwise.add(old._data, grad)))

    @property
    def data(self) -> Tensor:
        """`detach()`. Assigning to it replaces the values and leaves the graph alone."""
        return self.detach()

    @data.setter
    def data(self, data: Operand) -> None:
        if aliasing.same_elements(self, data):
            return
        python = isinstance(data, int | float | list | tuple)
        new = as_tensor(data, self.dtype if python else None)._data
        reshaped = (new.shape, new.dtype) != (self.shape, self.dtype)
        if reshaped and self._node is not None and (not self.is_leaf or new.dtype.kind != "f"):
            raise ValueError(f"{self._label} is in a graph as {self.dtype}, and must stay so.")
        aliasing.leave_family(self)
        aliasing.set_data(self, new)
        if reshaped and self._node is not None:
            hooks = self._node.hooks
            self.requires_grad_(False).requires_grad_(True)
            self._node.hooks, self._grad = hooks, None

    backward = gradients.backward
    register_hook = gradients.register_hook
    detach_ = aliasing.detach_

    def detach(self) -> Tensor:
        """The same values with no graph behind them. A write to either shows in both."""
        leaving(self)
        return aliasing.detach(self)

    # Leaving glassgrad

    def numpy(self, *, force: bool = False) -> Array:
        """The values as a read-only array, with or without `force`. `.copy()` it to write."""
        return numpy_calls.read_only(leaving(self))

    def item(self) -> Any:
        """The only element, as a Python number."""
        leaving(self)
        return self._number()

    def _number(self) -> Any:
        if self._data.size != 1:
            raise ValueError(f"{self._label} has {self._data.size} elements, not one.")
        return self._data.item()

    def tolist(self) -> Any:
        """The values as nested lists."""
        return leaving(self).tolist()

    def __bool__(self) -> bool:
        return bool(self._number())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __index__(self) -> int:
        if self._data.size != 1:
            raise TypeError(f"{self._label} is not one integer.")
        return operator.index(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d tensor has no length. Use item().")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return shaping.pieces(self, 0, range(len(self) + 1), drop=True)

    def __contains__(self, value: Operand) -> bool:
        return bool(pointwise.eq(self, value).any())

    def __format__(self, spec: str) -> str:
        return format(self._number(), spec) if spec or not self.shape else repr(self)

    def __repr__(self) -> str:
        values = np.asarray(self._data)
        parts = [np.array2string(values, precision=4, separator=", ", prefix="tensor(")]
        if not self._data.size and self.ndim > 1:
            parts.append(f"shape={self.shape}")
        if self.dtype.name not in ("float32", "int64", "bool"):
            parts.append(f"dtype={self.dtype}")
        if self._name is not None:
            parts.append(f"name={self._name!r}")
        if self._node is not None:
            parts.append(f"grad_fn={self._node.op}" if self._node.op else "requires_grad=True")
        return f"tensor({', '.join(parts)})"

    def __getstate__(self) -> dict[str, Any]:
        if not self.is_leaf:
            raise RuntimeError(f"{self._label} has a graph, which cannot be copied. Use detach().")
        own = {key: value for key, value in vars(self).items() if not key.startswith("_")}
        return {
            "_data": leaving(self),
            "_name": self._name,
            "requires_grad": self.requires_grad,
            "grad": None if self._grad is None else self._wrap(self._grad._data),
            **own,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._node = None
        for key, value in state.items():
            setattr(self, key, to_array(value) if key == "_data" else value)

    def __dlpack__(self, **options: Any) -> Any:
        # A copy, since the other library may write to what it is given.
        if options.get("copy") is False:
            raise BufferError("A tensor's memory is not shared with other libraries.")
        return numpy_calls.array(self, copy=True).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.asarray(self._data).__dlpack_device__()

    __array__ = numpy_calls.array
    __array_ufunc__ = numpy_calls.ufunc
    __array_function__ = numpy_calls.function

    # Dtypes

    def to(
        self, *targets: Any, dtype: Any = None, device: object = None, non_blocking: Any = False
    ) -> Tensor:
        """Convert to a dtype, or to that of another tensor. The only device is "cpu"."""
        for target in targets:
            if isinstance(target, str | int):
                check_device(target)
            else:
                dtype = target.dtype if isinstance(target, Tensor) else target
        return as_tensor(self, dtype, device)

    def cpu(self) -> Self:
        return self

    def type(self, dtype: Any) -> Tensor:
        """`to(dtype)`."""
        return as_tensor(self, dtype)

    def type_as(self, other: Tensor) -> Tensor:
        return as_tensor(self, other.dtype)
