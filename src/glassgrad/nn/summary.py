"""A table of a model's layers."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from glassgrad.engine import no_grad
from glassgrad.nn.module import Module
from glassgrad.tensors import Tensor
from glassgrad.tensors.core import views
from glassgrad.tensors.core.random import rng
from glassgrad.tensors.functions.creation import zeros


def summary(model: Module, input_shape: Sequence[int], dtype: Any = None) -> None:
    """Print each layer's output shape and number of parameters. The model is left as it was.

    `input_shape` starts with the batch. For a model of tokens pass `dtype=gg.long`.

    >>> from glassgrad import nn
    >>> summary(nn.Sequential(nn.Conv2d(1, 8, 3), nn.Flatten(), nn.Linear(288, 10)), (1, 1, 8, 8))
    Layer        Output shape  Parameters
    0 (Conv2d)   (1, 8, 6, 6)          80
    1 (Flatten)  (1, 288)               0
    2 (Linear)   (1, 10)            2,890
    Total                           2,970
    Trainable                       2,970
    """
    paths = {id(module): path for path, module in model.named_modules()}
    rows = [("Layer", "Output shape", "Parameters")]
    counted: set[Tensor] = set()

    def add_row(module: Module, output: str) -> None:
        own = list(module.parameters(recurse=False))
        new = sum(p.numel() for p in own if p not in counted)
        shared = own and counted.issuperset(own)
        counted.update(own)
        path, kind = paths[id(module)], type(module).__name__
        rows.append(
            (f"{path} ({kind})" if path else kind, output, "shared" if shared else f"{new:,}")
        )

    with _undisturbed(model), ExitStack() as hooks:
        for module in model.modules():
            if not list(module.children()) or list(module.parameters(recurse=False)):
                hook = module.register_forward_hook(lambda m, _, out: add_row(m, _shapes(out)))
                hooks.enter_context(hook)
        try:
            model(zeros(input_shape, dtype=dtype))
        except Exception as error:
            error.add_note(
                f"summary gave the model zeros of shape {input_shape}, whose first size is the "
                f"batch. Pass dtype= if it needs integers. It got this far:\n{_table(rows)}"
            )
            raise
    for module in model.modules():
        if not counted.issuperset(module.parameters(recurse=False)):
            add_row(module, "not called")
    rows.append(("Total", "", f"{sum(p.numel() for p in counted):,}"))
    rows.append(("Trainable", "", f"{sum(p.numel() for p in counted if p.requires_grad):,}"))
    print(_table(rows))


@contextmanager
def _undisturbed(model: Module) -> Iterator[None]:
    """Evaluate, and then put back the modes, the buffers and the random stream."""
    attributes = [(module, dict(vars(module))) for module in model.modules()]
    buffers = [(buffer, buffer._data) for buffer in model.buffers()]
    stream = rng().bit_generator
    position = stream.state
    try:
        for module, _ in attributes:
            module.training = False
        with no_grad():
            yield
    finally:
        stream.state = position
        for module, before in attributes:
            module.training = before.get("training", True)
            vars(module).update(before)
        for buffer, data in buffers:
            if buffer._data is not data:
                views.part_from_storage(buffer, data)


def _shapes(out: Any) -> str:
    if isinstance(out, Mapping):
        out = list(out.values())
    if isinstance(out, list | tuple):
        return ", ".join(map(_shapes, out))
    return str(out.shape) if isinstance(out, Tensor) else type(out).__name__


def _table(rows: Sequence[tuple[str, str, str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"{a:{widths[0]}}  {b:{widths[1]}}  {c:>{widths[2]}}" for a, b, c in rows)
