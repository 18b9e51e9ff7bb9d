"""Transforms that resample an image. Pillow's filters define the result."""

import enum
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from glassgrad.data.images import Size, height_and_width
from glassgrad.geometry import Array, Pair, Terms
from glassgrad.nn.functional import interpolate, pad
from glassgrad.ops.blending import blend
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.random import rng
from glassgrad.tensors.core.tensor import as_floats, as_tensor
from glassgrad.tensors.functions.shaping import cat
from glassgrad.vision.pipeline import Transform, picture_of, pixels_of


class InterpolationMode(enum.IntEnum):
    """The filters, under Pillow's numbers."""

    NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING = range(6)


@functools.lru_cache(256)
def _filter(side: int, count: int, mode: InterpolationMode) -> Terms:
    """What Pillow makes of each pixel alone. Pixels further apart than its reach share a row."""
    period = min(side, 2 * math.ceil(3 * max(side / count, 1)) + 3)
    combs = np.arange(side) % period == np.arange(period)[:, None]
    weights = np.asarray(Image.fromarray(combs.astype(np.float32)).resize((count, period), mode))
    rows, targets = weights.nonzero()
    centres = (targets + 0.5) * side / count - 0.5
    teeth = np.round((centres - rows) / period).clip(0, (side - 1 - rows) // period).astype(int)
    return Terms(rows + teeth * period, targets, weights[rows, targets], side, count)


class _Resampling(Transform):
    def __init__(self, interpolation: int, antialias: bool | None) -> None:
        self.interpolation, self.antialias = InterpolationMode(interpolation), antialias

    def _resized(self, images: Tensor, size: Pair) -> Tensor:
        mode, x = self.interpolation, as_floats(images)
        if mode is InterpolationMode.NEAREST:
            return interpolate(images, size)
        if self.antialias:
            for axis, count in (3, size[1]), (2, size[0]):
                x = blend(x, axis, _filter(x.shape[axis], count, mode))
        else:
            x = interpolate(x, size, mode=mode.name.lower())
        if images.dtype.kind in "iu":
            x = x.round().clamp(np.iinfo(images.dtype).min, np.iinfo(images.dtype).max)
        return x.to(images.dtype)


class Resize(_Resampling):
    """Scales an image to (height, width), or until its shorter side has `size` pixels."""

    def __init__(
        self,
        size: Size,
        interpolation: int = InterpolationMode.BILINEAR,
        *,
        antialias: bool | None = True,
    ) -> None:
        height_and_width(size)
        self.size = size
        super().__init__(interpolation, antialias)

    def _sides(self, height: int, width: int) -> Pair:
        rows, columns = height_and_width(self.size)
        if np.size(self.size) == 2:
            return rows, columns
        return rows * height // min(height, width), columns * width // min(height, width)

    def _on_picture(self, image: Image.Image) -> Image.Image:
        return image.resize(self._sides(image.height, image.width)[::-1], self.interpolation)

    def _on_pixels(self, pixels: Array) -> Array:
        # Pillow resizes rows and then columns, so each pass can take all the images as one.
        count, height, width, channels = pixels.shape
        rows, columns = self._sides(height, width)
        tall = picture_of(pixels.reshape(-1, width, channels))
        pixels = pixels_of(tall.resize((columns, tall.height), self.interpolation))
        wide = picture_of(pixels.reshape(count, height, -1).swapaxes(0, 1).reshape(height, -1, 1))
        pixels = pixels_of(wide.resize((wide.width, rows), self.interpolation))
        return np.ascontiguousarray(pixels.reshape(rows, count, columns, channels).swapaxes(0, 1))

    def _on_batch(self, images: Tensor) -> Tensor:
        return self._resized(images, self._sides(*images.shape[2:]))


class RandomResizedCrop(_Resampling):
    """Cuts a box of a random share of the area and aspect ratio, and scales it to `size`."""

    def __init__(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: int = InterpolationMode.BILINEAR,
        antialias: bool | None = True,
    ) -> None:
        self.size, self.scale, self.ratio = height_and_width(size), scale, ratio
        super().__init__(interpolation, antialias)

    def _boxes(self, count: int, height: int, width: int) -> list[list[int]]:
        """(left, top, right, bottom): the first of ten draws that fits, or else a central box."""
        areas = height * width * rng().uniform(*self.scale, (count, 10))
        aspects = np.exp(
            rng().uniform(math.log(self.ratio[0]), math.log(self.ratio[1]), (count, 10))
        )
        draws = np.sqrt([areas * aspects, areas / aspects]).round().astype(int)
        whole, aspect = np.array([[width], [height]]), np.clip(width / height, *self.ratio)
        fits = ((draws > 0) & (draws <= whole[..., None])).all(0)
        central = np.minimum(whole, np.round([[height * aspect], [width / aspect]]).astype(int))
        sides = np.where(fits.any(1), draws[:, np.arange(count), fits.argmax(1)], central.clip(1))
        corners = np.where(fits.any(1), rng().integers(whole - sides + 1), (whole - sides) // 2)
        return np.concatenate([corners, corners + sides]).T.tolist()  # type: ignore[no-any-return]

    def _on_picture(self, image: Image.Image) -> Image.Image:
        ((left, top, right, bottom),) = self._boxes(1, image.height, image.width)
        return image.crop((left, top, right, bottom)).resize(self.size[::-1], self.interpolation)

    def _on_pixels(self, pixels: Array) -> Array:
        count, height, width, channels = pixels.shape
        tall, out = picture_of(pixels.reshape(-1, width, channels)), []
        for at, (left, top, right, bottom) in enumerate(self._boxes(count, height, width)):
            part = tall.crop((left, at * height + top, right, at * height + bottom))
            out.append(part.resize(self.size[::-1], self.interpolation).tobytes())
        return np.frombuffer(b"".join(out), np.uint8).reshape(count, *self.size, channels)

    def _on_batch(self, images: Tensor) -> Tensor:
        boxes = enumerate(self._boxes(len(images), *images.shape[2:]))
        parts = (
            images[at : at + 1, :, top:bottom, left:right]
            for at, (left, top, right, bottom) in boxes
        )
        return cat([self._resized(part, self.size) for part in parts])


class RandomRotation(Transform):
    """Turns an image by a random angle from `degrees`, a range or the limit either way."""

    def __init__(
        self,
        degrees: float | tuple[float, float],
        interpolation: int = InterpolationMode.NEAREST,
        *,
        fill: float | Sequence[float] = 0,
    ) -> None:
        low, high = degrees if isinstance(degrees, Sequence) else (-degrees, degrees)
        self.degrees = low, high
        self.interpolation, self.fill = InterpolationMode(interpolation), fill

    def _turned(self, image: Image.Image, angle: float, fill: Any) -> Image.Image:
        return image.rotate(angle, Image.Resampling(self.interpolation), fillcolor=fill)

    def _on_picture(self, image: Image.Image) -> Image.Image:
        fill = tuple(
            np.full(len(image.getbands()), self.fill, float if image.mode == "F" else int).tolist()
        )
        return self._turned(image, rng().uniform(*self.degrees), fill if fill[1:] else fill[0])

    def _on_pixels(self, pixels: Array) -> Array:
        return np.stack([pixels_of(self._on_picture(picture_of(image))) for image in pixels])

    def _on_batch(self, images: Tensor) -> Tensor:
        # Pillow turns the pixels' positions, which gives an index. The last is that of `fill`.
        if self.interpolation is not InterpolationMode.NEAREST or np.size(self.fill) > 1:
            raise ValueError(
                "RandomRotation turns a tensor by nearest pixels, with one fill. "
                "Put it before ToTensor."
            )
        count, _, height, width = images.shape
        places = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
        angles = rng().uniform(*self.degrees, count)
        turned = np.stack([np.asarray(self._turned(places, a, height * width)) for a in angles])
        flat = pad(images.flatten(2), (0, 1), value=np.ravel(self.fill).item())
        return flat.gather(
            2, as_tensor(turned).view(count, 1, -1).expand(-1, flat.shape[1], -1)
        ).view_as(images)
