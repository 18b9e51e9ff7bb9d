"""Making tensors. Each function takes `dtype`, `requires_grad`, `name` and `device`."""

from collections.abc import Callable, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from glassgrad.arrays import Array
from glassgrad.tensors.arguments import to_shape
from glassgrad.tensors.convert import check_device, float32, int64, to_array, to_dtype, wrap
from glassgrad.tensors.random import Generator, rng
from glassgrad.tensors.tensor import Tensor

Size = int | Sequence[int]


class Options(TypedDict, total=False):
    dtype: Any
    requires_grad: bool
    name: str | None
    device: object


def _make(
    values: Callable[[Any], Array],
    default: Any,
    dtype: Any = None,
    requires_grad: bool = False,
    name: str | None = None,
    device: object = None,
) -> Tensor:
    check_device(device)
    dtype = default if dtype is None else to_dtype(dtype)
    made = wrap(np.asarray(values(dtype), dtype))
    made.name = name
    return made.requires_grad_(requires_grad)


def tensor(data: Any, **options: Unpack[Options]) -> Tensor:
    """A tensor with a copy of `data`: the same as `Tensor(data)`."""
    return Tensor(data, **options)


def from_numpy(array: Array) -> Tensor:
    """A tensor with a copy of the array."""
    return Tensor(array)


def from_dlpack(source: Any) -> Tensor:
    """A tensor with a copy of another library's array."""
    return Tensor(np.from_dlpack(source))


def zeros(*size: Size, **options: Unpack[Options]) -> Tensor:
    """A tensor of zeros."""
    return _make(lambda dtype: np.zeros(to_shape(size), dtype), float32, **options)


def ones(*size: Size, **options: Unpack[Options]) -> Tensor:
    """A tensor of ones."""
    return full(to_shape(size), 1.0, **options)


def full(size: Sequence[int], fill_value: float, **options: Unpack[Options]) -> Tensor:
    """A tensor with one value throughout."""
    default = to_array(fill_value).dtype
    return _make(lambda dtype: np.full(size, fill_value, dtype), default, **options)


def eye(n: int, m: int | None = None, **options: Unpack[Options]) -> Tensor:
    """A matrix with ones on its diagonal."""
    return _make(lambda dtype: np.eye(n, m, dtype=dtype), float32, **options)


def arange(
    start: float, end: float | None = None, step: float = 1, **options: Unpack[Options]
) -> Tensor:
    """The numbers from `start` up to but not including `end`, or from 0 up to `start`."""
    ends = (0, start) if end is None else (start, end)
    values = np.arange(*[np.asarray(number).item() for number in (*ends, step)])
    return _make(lambda _: values, float32 if values.dtype.kind == "f" else int64, **options)


def linspace(start: float, end: float, steps: int, **options: Unpack[Options]) -> Tensor:
    """`steps` evenly spaced numbers from `start` to `end`, both included."""
    return _make(lambda _: np.linspace(float(start), float(end), steps), float32, **options)


def rand(*size: Size, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Random numbers, uniform in [0, 1)."""
    return _make(lambda dtype: rng(generator).random(to_shape(size), dtype), float32, **options)


def randn(*size: Size, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Random numbers from the standard normal distribution."""
    draw = rng(generator).standard_normal
    return _make(lambda dtype: draw(to_shape(size), dtype), float32, **options)


def randint(
    *bounds: Any,
    size: Sequence[int] | None = None,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`randint(high, size)` or `randint(low, high, size)`: random integers below `high`."""
    if size is None:
        *limits, size = bounds
        bounds = tuple(limits)
    if len(bounds) not in (1, 2) or not isinstance(size, Sequence):
        raise TypeError("Call randint(high, size) or randint(low, high, size), size a tuple.")
    low, high = (0, *bounds)[-2:]
    return _make(lambda _: rng(generator).integers(low, high, size), int64, **options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """The integers below n in random order."""
    return _make(lambda _: rng(generator).permutation(n), int64, **options)


def _like(make: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def like(x: Tensor, *args: Any, dtype: Any = None, **options: Any) -> Tensor:
        return make(x.shape, *args, dtype=x.dtype if dtype is None else dtype, **options)

    like.__name__ = like.__qualname__ = f"{make.__name__}_like"
    like.__doc__ = f"`{make.__name__}` with the shape and dtype of x."
    return like


zeros_like, ones_like, full_like = _like(zeros), _like(ones), _like(full)
rand_like, randn_like = _like(rand), _like(randn)
