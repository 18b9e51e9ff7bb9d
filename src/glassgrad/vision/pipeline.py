"""Running a data set's transform on a batch. Ours take it whole, a user's one example at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from PIL import Image

from glassgrad.data.datasets import default_collate
from glassgrad.data.transforms import Compose, Normalize
from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap
from glassgrad.tensors.core.views import is_tracked

# (N, H, W, C) bytes that stand for N PIL images, (N, C, H, W) for N tensors, or any N examples.
type Batch = Array | Tensor | list[Any]


def pixels_of(image: Image.Image) -> Array:
    """(H, W, C)."""
    return np.atleast_3d(np.asarray(image))


def picture_of(pixels: Array, like: Image.Image | None = None) -> Image.Image:
    """From (H, W, C), in the mode and with the palette of `like`."""
    if like is None or like.mode == "1":
        return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    image = Image.frombytes(like.mode, pixels.shape[1::-1], pixels.tobytes())
    if like.palette is not None:
        image.putpalette(like.palette)
    return image


def described(value: Any) -> str:
    shape = f" of shape {value.shape}" if hasattr(value, "shape") else ""
    return f"this {type(value).__name__}{shape}"


class Transform:
    """Takes a PIL image or a tensor (..., H, W). All of one tensor is changed alike."""

    _on_pixels: Callable[..., Any]  # of a `Batch` that is an array
    _on_batch: Callable[..., Any]  # of one that is a tensor

    def _on_picture(self, image: Image.Image) -> Any:
        return picture_of(self._on_pixels(pixels_of(image)[None])[0], image)

    def _on_tensor(self, images: Tensor) -> Any:
        out = self._on_batch(images.reshape(1, -1, *images.shape[-2:]))
        return out.reshape(*images.shape[:-2], *out.shape[2:])

    def _on_other(self, image: Any) -> Any:
        raise TypeError(
            f"{type(self).__name__} takes a PIL image or a tensor (..., H, W), not "
            f"{described(image)}. Put ToPILImage() or ToTensor() before it."
        )

    def __call__(self, image: Any) -> Any:
        if isinstance(image, Image.Image):
            return self._on_picture(image)
        if isinstance(image, Tensor) and image.ndim > 1:
            return self._on_tensor(image)
        return self._on_other(image)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in vars(self).items())})"


def _steps(transform: Any) -> Iterator[Any]:
    if type(transform) is Compose:
        for inner in transform.transforms:
            yield from _steps(inner)
    elif transform is not None:
        yield transform


def _apart(batch: Batch) -> list[Any]:
    if isinstance(batch, np.ndarray):
        return [*map(picture_of, batch)]
    if isinstance(batch, Tensor):
        return [*batch] if is_tracked(batch) else [*map(wrap, batch._data)]
    return batch


def _together(examples: list[Any]) -> Batch:
    """As one array or tensor, if they are alike."""
    if all(isinstance(x, Image.Image) and x.mode in ("L", "RGB") for x in examples):
        if len({(x.mode, x.size) for x in examples}) == 1:
            return np.stack([*map(pixels_of, examples)])
    elif (
        all(isinstance(x, Tensor) and x.ndim == 3 for x in examples)
        and len({(x.shape, x.dtype) for x in examples}) == 1
    ):
        return default_collate(examples)  # type: ignore[no-any-return]
    return examples


def transformed(batch: Batch, transform: Any) -> Any:
    """What collating `transform(example)` of each example would give."""
    for step in _steps(transform):
        call = type(step).__call__  # A subclass with its own wants to see each example.
        if isinstance(batch, list) and call in (Transform.__call__, Normalize.__call__):
            batch = _together(batch)
        if call is Transform.__call__ and not isinstance(batch, list):
            batch = step._on_batch(batch) if isinstance(batch, Tensor) else step._on_pixels(batch)
        elif call is Normalize.__call__ and isinstance(batch, Tensor):
            batch = step(batch)
        else:
            batch = [*map(step, _apart(batch))]
    if isinstance(batch, Tensor):
        return batch
    if isinstance(batch, np.ndarray) or isinstance(batch[0], Image.Image):
        raise TypeError(
            "PIL images do not make a batch. End the data set's transform with ToTensor(), or give "
            "the DataLoader a collate_fn."
        )
    return default_collate(batch)
