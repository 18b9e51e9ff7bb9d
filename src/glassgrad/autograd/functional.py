"""Derivatives of functions, with the arguments and results of `torch.autograd.functional`.

Inputs and outputs are each a tensor or a tuple of tensors. No `.grad` is touched. With
`create_graph`, results keep their graph back to the inputs.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassgrad.autograd.gradients import grad
from glassgrad.engine import enable_grad, state, topological_order
from glassgrad.ops.shaping import cat, reshape
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import as_floats, as_tensor, wrap

Tensors = Sequence[Tensor]


def _several(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _like(model: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(model, tuple) else items[0]


def _zeros(like: Tensor) -> Tensor:
    return wrap(np.zeros(like.shape, like.dtype))


def _own(value: Any, create_graph: bool) -> Tensor:
    """A new node for an input, so that a tensor given twice counts as two inputs."""
    x = as_floats(value)
    return x.clone() if create_graph and x.requires_grad else wrap(x._data).requires_grad_()


def _run(func: Callable[..., Any], inputs: Any, create_graph: bool) -> tuple[Tensors, Any]:
    xs = [_own(value, create_graph) for value in _several(inputs)]
    # Clones, so that what `func` does in place cannot move the point of differentiation.
    out = func(*[x.clone() for x in xs])
    for item in _several(out):
        if not isinstance(item, Tensor):
            raise TypeError(
                f"The function must return a tensor or a tuple of them, not {type(item).__name__}."
            )
    return xs, out


def _results(model: Any, items: Tensors, create_graph: bool) -> Any:
    return _like(model, items if create_graph else [wrap(item._data) for item in items])


def vjp_or_zeros(ys: Tensors, xs: Tensors, gs: Sequence[Any], create_graph: bool) -> list[Tensor]:
    """`grad`, with zeros where nothing depends on an input. The graph is retained."""
    live = [(y, g) for y, g in zip(ys, gs, strict=True) if y.requires_grad]
    if not live:
        return [_zeros(x) for x in xs]
    roots, seeds = zip(*live, strict=True)
    grads = grad(roots, xs, seeds, True, create_graph, allow_unused=True)
    return [_zeros(x) if g is None else g for x, g in zip(xs, grads, strict=True)]


def _vectors(v: Any, like: Tensors, of: str) -> list[Tensor]:
    if v is None and len(like) == 1 and like[0].numel() == 1:
        return [_zeros(like[0]) + 1]
    vectors = [] if v is None else [as_tensor(item, _dtype(like)) for item in _several(v)]
    given, wanted = [item.shape for item in vectors], [item.shape for item in like]
    if given != wanted:
        raise ValueError(f"v must have the shapes of the {of}, {wanted}, not {given or None}.")
    return vectors


def _dtype(tensors: Tensors) -> Any:
    return np.result_type(np.float16, *[item.dtype for item in tensors])


def _one_number(out: Any, asker: str) -> Tensor:
    if not isinstance(out, Tensor) or out.numel() != 1:
        what = f"shape {out.shape}" if isinstance(out, Tensor) else "a tuple"
        raise ValueError(f"{asker} needs a function that returns one number, not {what}.")
    return out


def value_and_grad(
    func: Callable[..., Tensor], argnums: int | tuple[int, ...] = 0
) -> Callable[..., tuple[Tensor, Any]]:
    """A function that returns `func`'s one number, and its gradient for the arguments `argnums`.

    Results that depend on a tensor that requires a gradient have a graph, so calls can be nested.

    >>> value_and_grad(lambda x: x**3)(2.0)
    (tensor(8.), tensor(12.))
    """

    @functools.wraps(func)
    def both(*args: Any, **options: Any) -> tuple[Tensor, Any]:
        def of_chosen(*chosen: Tensor) -> Tensor:
            changed = list(args)
            for at, value in zip(_several(argnums), chosen, strict=True):
                changed[at] = value
            return _one_number(func(*changed, **options), "value_and_grad")

        chosen, recording = tuple(args[at] for at in _several(argnums)), state.recording
        with enable_grad():
            xs, value = _run(of_chosen, chosen, recording)
        # A graph that starts only from our own copies could never be of use to the caller.
        nodes = topological_order([value._node] if value._node else [])
        leaves = {node for node in nodes if node.op is None} - {x._node for x in xs}
        keep = recording and bool(leaves)
        grads = vjp_or_zeros([value], xs, [None], keep)
        return _results(value, [value], keep), _like(argnums, grads)

    return both


@enable_grad
def vjp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False) -> Any:
    """`(outputs, v @ J)`, where `v` is shaped as the outputs and the product as the inputs."""
    xs, out = _run(func, inputs, create_graph)
    ys = _several(out)
    products = vjp_or_zeros(ys, xs, _vectors(v, ys, "outputs"), create_graph)
    return _results(out, ys, create_graph), _like(inputs, products)


@enable_grad
def jvp(func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False) -> Any:
    """`(outputs, J @ v)`, where `v` is shaped as the inputs and the product as the outputs."""
    xs, out = _run(func, inputs, create_graph)
    ys = _several(out)
    # u @ J is linear in u, and its gradient with respect to u, weighted by v, is J @ v.
    us = [as_floats(_zeros(y) + 1).requires_grad_() for y in ys]
    products = vjp_or_zeros(
        vjp_or_zeros(ys, xs, us, True), us, _vectors(v, xs, "inputs"), create_graph
    )
    return _results(out, ys, create_graph), _like(out, products)


def _blocks(y: Tensor, xs: Tensors, create_graph: bool) -> list[Tensor]:
    rows = []
    for at in range(y.numel()):
        seed = np.zeros(y.shape, y.dtype)
        seed.flat[at] = 1
        rows.append(vjp_or_zeros([y], xs, [wrap(seed)], create_graph))
    blocks = []
    for column, x in enumerate(xs):
        parts = [reshape(row[column], (x.numel(),)) for row in rows]
        flat: Any = cat(0, *parts) if parts else wrap(np.zeros(0, x.dtype))
        blocks.append(reshape(flat, y.shape + x.shape))
    return blocks


@enable_grad
def jacobian(func: Callable[..., Any], inputs: Any, create_graph: bool = False) -> Any:
    """For each output and each input, a tensor of shape `output.shape + input.shape`.

    >>> import glassgrad as gg
    >>> jacobian(lambda x: x * x, gg.tensor([1.0, 2.0]))
    tensor([[2., 0.],
            [0., 4.]])
    """
    xs, out = _run(func, inputs, create_graph)
    return _like(out, [_like(inputs, _blocks(y, xs, create_graph)) for y in _several(out)])


def hessian(func: Callable[..., Tensor], inputs: Any, create_graph: bool = False) -> Any:
    """The second derivatives of one number: a block for each pair of inputs."""

    def gradient(*xs: Tensor) -> Any:
        _, grads = vjp(lambda *ys: _one_number(func(*ys), "hessian"), xs, create_graph=True)
        return _like(inputs, grads)

    return jacobian(gradient, inputs, create_graph)
