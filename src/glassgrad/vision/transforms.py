"""torchvision's transforms, of PIL images and of tensors.

Given to a data set of `vision.datasets`, they work on a whole batch at a time.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from glassgrad.data import transforms as batched
from glassgrad.data.images import Size, height_and_width, to_tensor
from glassgrad.data.transforms import Compose, Normalize, Rearrangement, margins, padded
from glassgrad.geometry import Array
from glassgrad.imports import attributes_of
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import as_tensor
from glassgrad.unfolding import channels_first
from glassgrad.vision.pipeline import Transform, described, picture_of, pixels_of
from glassgrad.vision.resampling import InterpolationMode, RandomResizedCrop, RandomRotation, Resize

__all__ = [
    "CenterCrop", "Compose", "Grayscale", "InterpolationMode", "Lambda", "Normalize", "Pad",
    "RandomCrop", "RandomHorizontalFlip", "RandomResizedCrop", "RandomRotation",
    "RandomVerticalFlip", "Resize", "ToPILImage", "ToTensor",
]  # fmt: skip
__getattr__ = attributes_of(__name__)


class ToTensor(Transform):
    """From a PIL image or an (H, W, C) array to (C, H, W). Bytes become floats from 0 to 1."""

    def _on_pixels(self, pixels: Array) -> Tensor:
        if pixels.dtype == np.uint8:
            return to_tensor(pixels)
        return as_tensor(channels_first(pixels), np.float32 if pixels.dtype == bool else None)

    def _on_picture(self, image: Any) -> Tensor:
        return self._on_pixels(pixels_of(image)[None])[0].clone()

    def _on_batch(self, images: Tensor) -> Tensor:
        raise TypeError("ToTensor takes a PIL image or an array, and this is a tensor already.")

    def _on_other(self, image: Any) -> Tensor:
        if isinstance(image, np.ndarray) and image.ndim in (2, 3):
            return self._on_picture(image)
        raise TypeError(
            f"ToTensor takes a PIL image or an (H, W, C) array, not {described(image)}."
        )


class ToPILImage:
    """From a (C, H, W) tensor or an (H, W, C) array. Floats from 0 to 1 become bytes."""

    def __call__(self, image: Tensor | Array) -> Image.Image:
        if not isinstance(image, Tensor | np.ndarray) or image.ndim not in (2, 3):
            raise TypeError(
                f"ToPILImage takes one image as a tensor or an array, not {described(image)}."
            )
        if isinstance(image, Tensor):
            image = image.reshape(-1, *image.shape[-2:]).permute(1, 2, 0).numpy()
        return picture_of(
            (image.clip(0, 1) * 255).astype(np.uint8) if image.dtype.kind == "f" else image
        )


class Lambda:
    """A function of one example. `Compose` takes the function itself just as well."""

    def __init__(self, lambd: Callable[[Any], Any]) -> None:
        self.lambd = lambd

    def __call__(self, image: Any) -> Any:
        return self.lambd(image)


class Grayscale(Transform):
    """The brightness of an image, in one channel or in three alike."""

    def __init__(self, num_output_channels: int = 1) -> None:
        if num_output_channels not in (1, 3):
            raise ValueError(f"num_output_channels must be 1 or 3, not {num_output_channels}.")
        self.num_output_channels = num_output_channels

    def _on_picture(self, image: Image.Image) -> Image.Image:
        return image.convert("L").convert("L" if self.num_output_channels == 1 else "RGB")

    def _on_pixels(self, pixels: Array) -> Array:
        grey = self._on_picture(picture_of(pixels.reshape(-1, *pixels.shape[2:])))
        return pixels_of(grey).reshape(*pixels.shape[:3], -1)

    def _on_batch(self, images: Tensor) -> Tensor:
        if images.shape[-3:-2] not in ((1,), (3,)):
            raise ValueError(f"Grayscale needs one channel or three, not shape {images.shape}.")
        if images.shape[-3] == 3:
            red, green, blue = images.split(1, -3)
            images = (0.2989 * red + 0.587 * green + 0.114 * blue).to(images.dtype)
        return images.repeat_interleave(self.num_output_channels, -3)

    _on_tensor = _on_batch


class RandomHorizontalFlip(Transform, batched.RandomHorizontalFlip):
    """Mirrors an image with probability `p`."""


class RandomVerticalFlip(RandomHorizontalFlip):
    """Turns an image upside down with probability `p`."""

    _axis = 1


class RandomCrop(Transform, batched.RandomCrop):
    """Cuts `size` pixels from a random place, after `padding` the image as `Pad` does."""


class Pad(Transform, Rearrangement):
    """Adds a border of one width, of (across, down) or of (left, top, right, bottom).

    `padding_mode` is "constant", with `fill`, or "edge", "reflect" or "symmetric".
    """

    def __init__(
        self,
        padding: int | Sequence[int],
        fill: float | Sequence[float] = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.padding, self.fill, self.padding_mode = (
            margins(padding, padding_mode),
            fill,
            padding_mode,
        )

    def _move(self, pixels: Array, fill: Array) -> Array:
        return padded(pixels, self.padding, fill, self.padding_mode)


class CenterCrop(Transform, Rearrangement):
    """Cuts `size` pixels from the middle. A smaller image gets a black border."""

    def __init__(self, size: Size) -> None:
        self.size = height_and_width(size)

    def _move(self, pixels: Array, fill: Array) -> Array:
        rows, columns = self.size
        lacking = np.maximum([columns - pixels.shape[2], rows - pixels.shape[1]], 0)
        if lacking.any():
            pixels = padded(pixels, [*(lacking // 2), *(lacking - lacking // 2)], fill)
        top, left = round((pixels.shape[1] - rows) / 2), round((pixels.shape[2] - columns) / 2)
        return pixels[:, top : top + rows, left : left + columns].copy()
