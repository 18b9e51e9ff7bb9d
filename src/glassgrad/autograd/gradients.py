"""Gradients that are returned, not added to `.grad`."""

from collections.abc import Sequence
from typing import Any

from glassgrad.observers.targets import Targets
from glassgrad.tensors import Tensor
from glassgrad.tensors.functions import gradients


def _listed(tensors: Any) -> list[Any]:
    return [tensors] if hasattr(tensors, "shape") else list(tensors)


def grad(
    outputs: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor],
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs' sum, weighted by `grad_outputs`, for each input."""
    roots, targets = _listed(outputs), _listed(inputs)
    seeds = [None] * len(roots) if grad_outputs is None else _listed(grad_outputs)
    for target in targets:
        if not target.requires_grad:
            raise RuntimeError(f"{target._label} does not require a gradient.")
    collector = Targets({target._node for target in targets})
    gradients.run(roots, seeds, retain_graph, create_graph, collector)
    grads = []
    for target in targets:
        g = collector.found.get(target._node)
        if g is None and not allow_unused:
            raise RuntimeError(
                f"{target._label} was not used to compute the outputs. "
                "Pass allow_unused=True to get None for it."
            )
        grads.append(None if g is None else Tensor._from_gradient(g))
    return tuple(grads)
