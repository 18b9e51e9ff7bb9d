"""`ctx`: what a `Function`'s forward leaves for its backward."""

from collections.abc import Collection
from typing import Any

import numpy as np

from glassgrad.tensors import Tensor


class Context:
    """Holds `saved_tensors`, `needs_input_grad`, and any attribute that you give it."""

    needs_input_grad: tuple[bool, ...]
    saved_tensors: tuple[Any, ...] = ()
    _non_differentiable: tuple[Any, ...] = ()

    def save_for_backward(self, *tensors: Any) -> None:
        """Keep these, for `backward` to find in `saved_tensors`."""
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Any) -> None:
        """These outputs will need no gradient. `backward` gets zeros for them."""
        self._non_differentiable = outputs


def computed_constant(ctx: Context, known: Collection[int], numbers: bool) -> str | None:
    """The name of something in `ctx` that may vary with the inputs, though no graph says how.

    `known` holds the ids of arguments and outputs. Floats outside a tensor can come from the
    inputs only if `forward` took `numbers` out of one.
    """

    def varies(value: Any) -> bool:
        if id(value) in known or isinstance(value, int | str | slice | np.dtype | type | None):
            return False
        if isinstance(value, list | tuple | dict):
            return any(map(varies, value.values() if isinstance(value, dict) else value))
        if isinstance(value, Tensor):
            return value.is_floating_point()
        if isinstance(value, float | np.ndarray | np.generic):
            return numbers and np.asarray(value).dtype.kind in "fc"
        return value is not ...

    held = {f"saved_tensors[{at}]": value for at, value in enumerate(ctx.saved_tensors)}
    held |= {name: value for name, value in vars(ctx).items() if name not in vars(Context)}
    return next((f"ctx.{name}" for name, value in held.items() if varies(value)), None)
