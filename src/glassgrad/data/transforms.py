"""Changes to whole batches of images, shaped (N, C, H, W). One (C, H, W) image works too."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from glassgrad.data.images import Size, height_and_width
from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.random import rng
from glassgrad.tensors.core.tensor import Operand, as_floats, as_tensor, wrap
from glassgrad.tensors.core.views import is_tracked


def _check_images(transform: object, images: Tensor) -> None:
    if images.ndim not in (3, 4):
        raise ValueError(
            f"{type(transform).__name__} expects (N, C, H, W) or (C, H, W), not {images.shape}."
        )


class Compose:
    """Runs transforms one after another."""

    def __init__(self, transforms: Iterable[Callable[[Any], Any]]) -> None:
        self.transforms = list(transforms)

    def __call__(self, images: Any) -> Any:
        for transform in self.transforms:
            images = transform(images)
        return images


class Normalize:
    """`(images - mean) / std`, with one number for all channels or one for each.

    >>> Normalize(0.5, 0.25)([[[0.0, 1.0]]])
    tensor([[[-2.,  2.]]])
    """

    def __init__(self, mean: float | Sequence[float], std: float | Sequence[float]) -> None:
        self.mean, self.std = (np.array(x, np.float32).reshape(-1, 1, 1) for x in (mean, std))
        if not (self.std > 0).all():
            raise ValueError(f"std must be above 0, not {std}.")

    def __call__(self, images: Operand) -> Tensor:
        images = as_floats(images)
        _check_images(self, images)
        if not {len(self.mean), len(self.std)} <= {1, images.shape[-3]}:
            raise ValueError(
                f"Normalize has {len(self.mean)} means and {len(self.std)} stds, but images of "
                f"shape {images.shape} have {images.shape[-3]} channels."
            )
        if is_tracked(images):
            return (images - self.mean) / self.std
        return wrap((images._data - self.mean) / self.std)


class _Augmentation:
    """A random change, drawn anew for each image."""

    def _change(self, pixels: Array) -> Array:
        """A new (N, H, W, C) array from the old."""
        raise NotImplementedError

    def __call__(self, images: Operand) -> Tensor:
        images = as_tensor(images)
        _check_images(self, images)
        if is_tracked(images):
            raise ValueError(f"{type(self).__name__} has no gradient. Call detach() first.")
        batch = images._data.reshape(-1, *images.shape[-3:])
        changed = self._change(batch.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
        return wrap(changed if images.ndim == 4 else changed[0])


class RandomHorizontalFlip(_Augmentation):
    """Mirrors each image with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is a probability from 0 to 1, not {p}.")
        self.p = p

    def _change(self, pixels: Array) -> Array:
        chosen = rng().random(len(pixels)) < self.p
        flipped = pixels.copy()
        flipped[chosen] = pixels[chosen, :, ::-1]
        return flipped


class RandomCrop(_Augmentation):
    """Cuts `size` pixels from a random place in each image, after `padding` it with zeros."""

    def __init__(self, size: Size, padding: int = 0) -> None:
        if not isinstance(padding, int) or padding < 0:
            raise ValueError(f"padding must be a whole number from 0 up, not {padding!r}.")
        self.size, self.padding = height_and_width(size), padding

    def _change(self, pixels: Array) -> Array:
        count, height, width, channels = pixels.shape
        edge = self.padding
        if self.size[0] > height + 2 * edge or self.size[1] > width + 2 * edge:
            raise ValueError(
                f"RandomCrop cannot cut {self.size} from images of {(height, width)} "
                f"with padding {edge}."
            )
        padded = np.zeros((count, height + 2 * edge, width + 2 * edge, channels), pixels.dtype)
        padded[:, edge : edge + height, edge : edge + width] = pixels
        windows = np.lib.stride_tricks.sliding_window_view(padded, (1, *self.size, channels))
        tops, lefts = rng().integers(windows.shape[1:3], size=(count, 2)).T
        crops: Array = windows[np.arange(count), tops, lefts, 0, 0]
        return crops
