"""Showing hooks the gradients that enter and leave one call of a module."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from glassgrad.tensors import Tensor
from glassgrad.tensors.core.views import is_tracked
from glassgrad.tensors.functions.shaping import cat

type Gradients = tuple[Tensor | None, ...]
type Hooks = Mapping[object, Callable[..., Any]] | None


def _tapped(values: Sequence[Any], hook: Callable[[Gradients], Gradients]) -> tuple[Any, ...]:
    """Copies of `values` whose gradients go through `hook`, once all of them are complete."""
    tracked = {at: (x.shape, x.dtype) for at, x in enumerate(values) if is_tracked(x)}
    if not tracked:
        return tuple(values)
    count = len(values)

    # A node has one gradient, so several tensors pass through it as one vector.
    def join(parts: Sequence[Any]) -> Tensor:
        chosen = [parts[at] for at in tracked]
        return cat([x.flatten() for x in chosen]) if chosen[1:] else chosen[0].clone()

    def part(whole: Tensor) -> dict[int, Tensor]:
        if len(tracked) == 1:
            return dict.fromkeys(tracked, whole)
        pieces = whole.split([shape.numel() for shape, _ in tracked.values()])
        forms = zip(tracked.items(), pieces, strict=True)
        return {at: x.reshape(shape).to(dtype).clone() for (at, (shape, dtype)), x in forms}

    joined = join(values)
    joined.register_hook(lambda g: join(hook(tuple(map(part(g).get, range(count))))))
    copies = part(joined)
    return tuple(copies.get(at, x) for at, x in enumerate(values))


def _checked(changed: Any, grads: Gradients) -> Gradients:
    if changed is None:
        return grads
    if not isinstance(changed, tuple | list) or len(changed) != len(grads):
        raise TypeError(f"A backward hook must return None or a tuple of length {len(grads)}.")
    for old, new in zip(grads, changed, strict=True):
        if old is not None and (shape := getattr(new, "shape", None)) != old.shape:
            raise ValueError(f"A hook turned a gradient of shape {old.shape} into {shape}.")
    return tuple(changed)


class Call:
    def __init__(self, module: object, pre_hooks: Hooks, hooks: Hooks) -> None:
        self.module = module
        self.pre_hooks, self.hooks = [*(pre_hooks or {}).values()], [*(hooks or {}).values()]
        self.grad_output: Gradients | None = None

    def inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self.count, self.waits = len(args), any(map(is_tracked, args))
        copies = _tapped(args, self._leaving)
        self.given = [(x, c, c._node) for x, c in zip(args, copies, strict=True) if c is not x]
        return copies

    def outputs(self, out: Any) -> Any:
        for original, copy, node in vars(self).pop("given"):
            if copy._node is not node:  # The module wrote to its input.
                original.copy_(copy)
        if not isinstance(out, tuple):
            return _tapped([out], self._entering)[0]
        return getattr(out, "_make", tuple)(_tapped(out, self._entering))

    def _entering(self, grads: Gradients) -> Gradients:
        for hook in self.pre_hooks:
            grads = _checked(hook(self.module, grads), grads)
        self.grad_output = grads
        if not self.waits:
            self._leaving((None,) * self.count)
        return grads

    def _leaving(self, grads: Gradients) -> Gradients:
        # The graph of a gradient reaches the inputs without passing the outputs.
        grad_output, self.grad_output = self.grad_output, None
        for hook in self.hooks if grad_output is not None else ():
            grads = _checked(hook(self.module, grads, grad_output), grads)
        return grads
