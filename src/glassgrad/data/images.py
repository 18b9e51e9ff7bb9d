"""Reading an image file as a viewer shows it: upright, on white, in RGB or grey."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from glassgrad.arrays import Array
from glassgrad.extras import require
from glassgrad.tensors import Tensor
from glassgrad.tensors.convert import wrap

if TYPE_CHECKING:
    from PIL.Image import Image

Size: TypeAlias = int | tuple[int, int]
Location: TypeAlias = str | PathLike[str]

# Pillow knows more, but reads some of them by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")
HEIC_STARTS = (b"ftypheic", b"ftypheix", b"ftypmif1")


def height_and_width(size: Size) -> tuple[int, int]:
    sides = np.asarray(size)
    if sides.shape not in ((), (2,)) or sides.dtype.kind not in "iu" or (sides < 1).any():
        raise ValueError(f"size is a number of pixels or (height, width), not {size!r}.")
    height, width = np.broadcast_to(sides, 2).tolist()
    return height, width


def refuse_transform(transform: object) -> None:
    if transform is not None:
        raise TypeError(
            "Give the transform to the DataLoader, which applies it to whole batches: "
            "DataLoader(dataset, ..., transform=...). Images need no ToTensor."
        )


def to_tensor(pixels: Array, white: int = 255) -> Tensor:
    """(..., C, H, W) floats from 0 to 1, from (..., H, W, C) bytes. Memory stays channels-last."""
    return wrap(np.divide(pixels, white, dtype=np.float32).swapaxes(-1, -2).swapaxes(-2, -3))


def read_image(path: Location, size: Size | None = None, *, grey: bool = False) -> Tensor:
    """An image file as (3, H, W) floats from 0 to 1, or (1, H, W) if `grey`.

    With a `size`, the image is scaled until it covers that size, and its centre is kept.
    """
    return to_tensor(read_pixels(path, None if size is None else height_and_width(size), grey))


def read_pixels(path: Location, size: tuple[int, int] | None, grey: bool) -> Array:
    """An image file as (H, W, C) bytes."""
    pillow, operations = require("PIL.Image", "data"), require("PIL.ImageOps", "data")
    installed = pillow.registered_extensions().values()
    with Path(path).expanduser().open("rb") as file:
        try:
            image = pillow.open(file, formats=[name for name in FORMATS if name in installed])
            if image.width * image.height > (pillow.MAX_IMAGE_PIXELS or np.inf):
                raise pillow.DecompressionBombError
            if size is not None:
                # A JPEG can be decoded at a half, a quarter or an eighth of its size, for less.
                image.draft(None, (2 * max(size), 2 * max(size)))
            image.load()
            image = _on_white(_in_8_bits(operations.exif_transpose(image)))
        except (pillow.DecompressionBombError, pillow.DecompressionBombWarning):
            raise ValueError(
                f"{path} has more than {pillow.MAX_IMAGE_PIXELS:,} pixels. "
                "Shrink it, or raise PIL.Image.MAX_IMAGE_PIXELS."
            ) from None
        except pillow.UnidentifiedImageError:
            file.seek(4)
            if file.read(8) in HEIC_STARTS:
                raise ValueError(
                    f"{path} is a HEIC image, which is not supported. Export it as JPEG."
                ) from None
            raise ValueError(
                f"{path} is damaged, or is not an image that Pillow can read. "
                "Save it again as JPEG or PNG, or remove it."
            ) from None
        except Exception as error:  # Pillow's decoders report damage in many types.
            raise ValueError(f"{path} cannot be read: {error}. Replace or remove it.") from error
    image = image.convert("L" if grey else "RGB")
    if size is not None:
        image = operations.fit(image, size[::-1], pillow.Resampling.BICUBIC)
    return np.atleast_3d(np.asarray(image))


def _in_8_bits(image: Image) -> Image:
    """Scale deep grey images down. Pillow's own conversion clips them to white."""
    if image.mode[0] not in "IF":
        return image
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values run from {values.min()} to {values.max()}, not 0 to {white}")
    grey = np.rint(values * np.float32(255 / white)).astype(np.uint8)
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    result: Image = require("PIL.Image", "data").fromarray(grey)
    return result


def _on_white(image: Image) -> Image:
    """Lay the image on white. Dropping alpha instead would show what it hides."""
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    page: Image = require("PIL.Image", "data").new("RGB", image.size, "white")
    page.paste(image, mask=image)
    return page
