"""Reading and checking the arguments that several layers share."""

import operator
from collections.abc import Sequence
from typing import Any

from glassgrad.engine import Variable, state
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import as_floats, as_tensor

Ints = int | Sequence[int]

ONE_EXAMPLE = "If the model was given one example, make a batch of it with x[None]."


def running_layer(function: str) -> str:
    """For errors: `classifier.0 (Linear)` if a layer is running, or else the function's name."""
    scope = state.scope
    if scope is None:
        return function
    layer, kind = scope[0](), scope[1].__name__
    while scope[2] is not None:
        scope = scope[2]
    path = next((path for path, module in scope[0]().named_modules() if module is layer), "")
    label = f"{path} ({kind})" if path else kind
    return label if type(layer).__module__.startswith("glassgrad.") else f"{function} in {label}"


def like_weight(x: Any, weight: Tensor) -> Tensor:
    """The input in the weight's dtype, so that a float64 batch works in a float32 model."""
    if isinstance(x, Variable) and x._data.dtype is weight._data.dtype:
        return x  # type: ignore[return-value]
    return as_tensor(x, as_floats(weight).dtype)


def per_side(value: Ints, name: str, least: int, sides: int = 2) -> Any:
    """One whole number, at least `least`, for each spatial dimension."""
    numbers = tuple(value) if isinstance(value, Sequence) else (value,)
    numbers = tuple(map(operator.index, numbers * sides if len(numbers) == 1 else numbers))
    if len(numbers) != sides or min(numbers) < least:
        raise ValueError(f"{name} must be one or {sides} integers from {least} up, not {value}.")
    return numbers


def check_channels(x: Tensor, channels: int, function: str, axis: int = 1) -> None:
    """Check the channels of a batch or, with axis 0, of one sample. Recognise usual mistakes."""
    if x._data.shape[axis] == channels:
        return
    advice = "Check the layers before it."
    if x.shape[-1] == channels:
        order = (*range(axis), x.ndim - 1, *range(axis, x.ndim - 1))
        advice = f"The channels seem to come last: use x.permute{order}."
    elif axis == 0 and channels == 1:
        advice = "If this is a batch, give it a channel dimension with x.unsqueeze(1)."
    raise ValueError(
        f"{running_layer(function)} expects {channels} channels in dimension {axis} but got shape "
        f"{x.shape}. {advice}"
    )
