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
from glassgrad.tensors.functions.shaping import cat
from glassgrad.unfolding import channels_first, channels_last

_PADDING_MODES = "constant", "edge", "reflect", "symmetric"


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

    def __init__(
        self, mean: float | Sequence[float], std: float | Sequence[float], inplace: bool = False
    ) -> None:
        self.mean, self.std = (np.array(x, np.float32).reshape(-1, 1, 1) for x in (mean, std))
        self.inplace = inplace
        if not (self.std > 0).all():
            raise ValueError(f"std must be above 0, not {std}.")

    def __call__(self, images: Operand) -> Tensor:
        if hasattr(images, "getpixel"):
            raise TypeError("Normalize takes a tensor, not a PIL image. Put ToTensor() before it.")
        images = as_floats(images)
        _check_images(self, images)
        if not {len(self.mean), len(self.std)} <= {1, images.shape[-3]}:
            raise ValueError(
                f"Normalize has {len(self.mean)} means and {len(self.std)} stds, but images of "
                f"shape {images.shape} have {images.shape[-3]} channels."
            )
        if is_tracked(images):
            out = (images - self.mean) / self.std
        else:
            out = wrap((images._data - self.mean) / self.std)
        return images.copy_(out) if self.inplace else out


class Rearrangement:
    """A transform that only moves pixels and adds a border. A random one draws for each image."""

    fill: float | Sequence[float] = 0

    def _move(self, pixels: Array, fill: Array) -> Array:
        """A new (N, H, W, C) array from the old. `fill` has the border's value for each channel."""
        raise NotImplementedError

    def _on_pixels(self, pixels: Array) -> Array:
        return self._move(pixels, np.full(pixels.shape[-1], self.fill, pixels.dtype))

    def _on_batch(self, images: Tensor) -> Tensor:
        if not is_tracked(images):
            return wrap(channels_first(self._on_pixels(channels_last(images._data))))
        # Moving the pixels' positions instead gives an index, which has a gradient.
        count, channels = images.numel(), images.shape[1]
        places = channels_last(np.arange(count).reshape(images.shape))
        sources = cat([images.flatten(), np.full(channels, self.fill, images.dtype)])
        return sources[channels_first(self._move(places, count + np.arange(channels)))]

    def __call__(self, images: Operand) -> Tensor:
        images = as_tensor(images)
        _check_images(self, images)
        return self._on_batch(images) if images.ndim == 4 else self._on_batch(images[None])[0]


def margins(padding: int | Sequence[int], mode: str) -> tuple[int, ...]:
    """(left, top, right, bottom), from one width, or two, or those four."""
    widths = np.atleast_1d(padding)
    if widths.shape not in ((1,), (2,), (4,)) or widths.dtype.kind not in "iu" or widths.min() < 0:
        raise ValueError(
            f"padding must be one, two or four whole numbers from 0 up, not {padding!r}."
        )
    if mode not in _PADDING_MODES:
        raise ValueError(f"padding_mode must be one of {_PADDING_MODES}, not {mode!r}.")
    return tuple(np.resize(widths, 4).tolist())


def padded(pixels: Array, widths: Sequence[int], fill: Array, mode: Any = "constant") -> Array:
    (left, top, right, bottom), (count, height, width, channels) = widths, pixels.shape
    if mode != "constant":
        return np.pad(pixels, [(0, 0), (top, bottom), (left, right), (0, 0)], mode)
    out = np.empty((count, top + height + bottom, left + width + right, channels), pixels.dtype)
    out[...] = np.tile(fill, (out.shape[2], 1))  # Whole rows are much quicker to copy than pixels.
    out[:, top : top + height, left : left + width] = pixels
    return out


class RandomHorizontalFlip(Rearrangement):
    """Mirrors each image with probability `p`."""

    _axis = 2

    def __init__(self, p: float = 0.5) -> None:
        if not 0 <= p <= 1:
            raise ValueError(f"p is a probability from 0 to 1, not {p}.")
        self.p = p

    def _move(self, pixels: Array, fill: Array) -> Array:
        chosen = rng().random(len(pixels)) < self.p
        flipped = pixels.copy()
        flipped[chosen] = pixels[chosen].take(np.arange(pixels.shape[self._axis])[::-1], self._axis)
        return flipped


class RandomCrop(Rearrangement):
    """Cuts `size` pixels from a random place in each image, after `padding` it with `fill`."""

    def __init__(
        self,
        size: Size,
        padding: int | Sequence[int] | None = 0,
        *,
        fill: float | Sequence[float] = 0,
        padding_mode: str = "constant",
    ) -> None:
        self.size, self.padding = height_and_width(size), 0 if padding is None else padding
        self.fill, self.padding_mode = fill, padding_mode
        margins(self.padding, padding_mode)

    def _move(self, pixels: Array, fill: Array) -> Array:
        whole = padded(pixels, margins(self.padding, self.padding_mode), fill, self.padding_mode)
        count, height, width, channels = whole.shape
        if self.size[0] > height or self.size[1] > width:
            raise ValueError(
                f"RandomCrop cannot cut {self.size} from images of {pixels.shape[1:3]} "
                f"with padding {self.padding}."
            )
        windows = np.lib.stride_tricks.sliding_window_view(whole, (1, *self.size, channels))
        tops, lefts = rng().integers(windows.shape[1:3], size=(count, 2)).T
        crops: Array = windows[np.arange(count), tops, lefts, 0, 0]
        return crops
