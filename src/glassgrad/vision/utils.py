"""Laying a batch of images out as one picture."""

from collections.abc import Sequence
from typing import Any

from glassgrad.imports import attributes_of
from glassgrad.nn.functional import pad
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import as_tensor
from glassgrad.tensors.functions.shaping import stack
from glassgrad.vision.pipeline import picture_of

__all__ = ["make_grid", "save_image"]
__getattr__ = attributes_of(__name__)


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """One (3, H, W) image of a batch, with `nrow` images in each row and `padding` around them.

    `normalize` stretches `value_range` to run from 0 to 1. By default that is the range of the
    batch, or with `scale_each` of each image.

    >>> import glassgrad as gg
    >>> make_grid(gg.zeros(6, 1, 8, 8), nrow=4).shape
    (3, 22, 42)
    """
    x = (stack(tensor) if isinstance(tensor, list | tuple) else as_tensor(tensor)).detach()
    if not 2 <= x.ndim <= 4 or not x.numel() or nrow < 1:
        raise ValueError(
            f"Cannot lay out shape {x.shape} in rows of {nrow}. Give (N, C, H, W) or one image."
        )
    x = x.reshape((1,) * (4 - x.ndim) + x.shape)
    x = x.repeat(1, 3 if x.shape[1] == 1 else 1, 1, 1)
    if normalize:
        dims = (1, 2, 3) if scale_each else (0, 1, 2, 3)
        low, high = map(as_tensor, value_range or (x.amin(dims, True), x.amax(dims, True)))
        x = (x.clamp(low, high) - low) / (high - low).clamp(1e-5)
    if len(x) == 1:
        return x[0].clone()
    columns = min(nrow, len(x))
    cells = pad(x, (padding, 0, padding, 0, 0, 0, 0, -len(x) % columns), value=pad_value)
    grid = cells.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
    return pad(grid, (0, padding, 0, padding), value=pad_value)


def save_image(
    tensor: Tensor | Sequence[Tensor], fp: Any, format: str | None = None, **options: Any
) -> None:
    """Write `make_grid(tensor, **options)` to a path or an open file. 0 is black and 1 white."""
    levels = (make_grid(tensor, **options).float() * 255 + 0.5).nan_to_num().clamp(0, 255)
    picture_of(levels.byte().permute(1, 2, 0).numpy()).save(fp, format)
