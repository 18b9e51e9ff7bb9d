"""Another library's function as an op of ours, so that one search serves every library."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassgrad.engine import Value, unwrap
from glassgrad.ops.variants import JointOp
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap
from glassgrad.tensors.core.views import is_tracked
from glassgrad.testing.arguments import array_of, leaves, mapped, pack
from glassgrad.testing.holding import FixedDraws
from glassgrad.testing.libraries import Library, Pure, is_of_torch


def _crossed(
    library: Library, run: Callable[..., Any], f: Pure, xs: Sequence[Tensor]
) -> list[Tensor]:
    """f's results. Their rule is the library's vjp of f, brought over in the same way."""
    if not (results := run(f, [*map(array_of, xs)])):
        return []

    def parts(whole: Tensor) -> list[Tensor]:
        """An op has one result, so several pass as one vector."""
        if len(results) == 1:
            return [whole]
        pieces = zip(whole.split([y.size for y in results]), results, strict=True)
        return [piece.reshape(y.shape).to(y.dtype) for piece, y in pieces]

    def rule(g: Value, *saved: Value) -> list[Value]:
        *given, upstream = (x if isinstance(x, Tensor) else wrap(x) for x in (*saved, g))
        grads = _crossed(library, run, library.vjp(f, len(given)), [*given, *parts(upstream)])
        return grads if isinstance(g, Tensor) else [*map(unwrap, grads)]

    out = results[0] if len(results) == 1 else pack(results)
    return parts(JointOp(library.name, lambda *_: out, rule)(*xs))


class Bridge:
    """Takes and gives our tensors. `parameters` stand for those of a PyTorch module."""

    def __init__(self, library: Library, fn: Any, draws: FixedDraws) -> None:
        self.library, self.fn, self.draws = library, fn, draws
        self.parameters: dict[str, Tensor] = {}
        self.fixed: dict[str, Tensor] = {}
        if is_of_torch(fn, "Module"):
            for name, x in (*fn.named_parameters(), *fn.named_buffers()):
                twin = wrap(library.array(x.double() if x.is_floating_point() else x))
                (self.parameters if x.requires_grad else self.fixed)[name] = twin

    def _called(self, args: Sequence[Any], state: dict[str, Any]) -> Sequence[Any]:
        if state:
            out = self.library.torch.func.functional_call(self.fn, state, tuple(args))  # type: ignore[attr-defined]
        else:
            out = self.fn(*args)
        return [y for _, y in leaves(out) if self.library.is_floats(y)]

    def __call__(self, *args: Any) -> list[Tensor]:
        # Copies, since a parameter stands in for its trial values only during this call.
        state = {name: x.clone() for name, x in (self.parameters | self.fixed).items()}

        def f(xs: Sequence[Any], recorded: bool) -> Sequence[Any]:
            varying = iter(xs)

            def native(leaf: Any) -> Any:
                if not isinstance(leaf, Tensor | np.ndarray):
                    return leaf
                return next(varying) if id(leaf) in tracked else self.library.native(array_of(leaf))

            return self._called(*mapped(native, [args, state]))

        xs = [leaf for _, leaf in leaves([args, state]) if is_tracked(leaf)]
        tracked = set(map(id, xs))
        # A vjp runs the function again, and must see the same draws.
        run = functools.partial(self.draws.call, self.draws.seed, self.library.run)
        self._latest = f, xs
        return _crossed(self.library, run, f, xs)

    def ask(self, question: Callable[[Pure, Sequence[Any]], bool]) -> bool:
        """What one of the library's methods says of the latest call."""
        (f, xs), library = self._latest, self.library
        with library.in_float64():
            natives = [library.native(array_of(x), True) for x in xs]
            return bool(self.draws.call(self.draws.seed, question, f, natives))
