"""Reading an image file as a viewer shows it: upright, on white, in sRGB or grey."""

from contextlib import suppress
from os import PathLike
from pathlib import Path

import numpy as np

from glassgrad.extras import require
from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap
lazy from glassgrad.data.decoding import decode, has_image_header

type Size = int | tuple[int, int]
type Location = str | PathLike[str]

HEIC_STARTS = (b"ftypheic", b"ftypheix", b"ftypmif1")


def height_and_width(size: Size) -> tuple[int, int]:
    sides = np.asarray(size)
    if sides.shape not in ((), (1,), (2,)) or sides.dtype.kind not in "iu" or (sides < 1).any():
        raise ValueError(f"size is a number of pixels or (height, width), not {size!r}.")
    height, width = np.broadcast_to(sides, 2).tolist()
    return height, width


def refuse_transform(transform: object) -> None:
    if transform is not None:
        raise TypeError(
            "Give the transform to the DataLoader, which applies it to whole batches: "
            "DataLoader(dataset, ..., transform=...). Images need no ToTensor. For data sets that "
            "take a transform as torchvision's do, use glassgrad.vision.datasets."
        )


def to_tensor(pixels: Array, white: int = 255) -> Tensor:
    """(..., C, H, W) floats from 0 to 1, from (..., H, W, C) bytes. Memory stays channels-last."""
    return wrap(np.divide(pixels, white, dtype=np.float32).swapaxes(-1, -2).swapaxes(-2, -3))


def read_image(path: Location, size: Size | None = None, *, grey: bool = False) -> Tensor:
    """An image file as (3, H, W) floats from 0 to 1, or (1, H, W) if `grey`.

    With a `size`, the image is scaled until it covers that size, and its centre is kept.
    """
    pixels = read_pixels(path, None if size is None else height_and_width(size), grey)
    return wrap(stack_pixels([pixels], pixels.shape[:2], grey)[0])


def stack_pixels(images: list[Array], size: tuple[int, ...], grey: bool) -> Array:
    """(N, C, H, W) floats from 0 to 1, channels-last in memory, from `read_pixels`."""
    batch = np.empty((len(images), *size, 1 if grey else 3), np.float32)
    for row, image in zip(batch, images, strict=True):
        np.divide(image, 255 if image.dtype == np.uint8 else 1, out=row, dtype=np.float32)
    return batch.transpose(0, 3, 1, 2)


def is_image(path: Path) -> bool:
    """Whether the content of a file is that of an image, whatever its name."""
    require("PIL", "data")
    with suppress(OSError), path.open("rb") as file:
        return has_image_header(file)
    return False


def read_pixels(path: Location, size: tuple[int, int] | None, grey: bool) -> Array:
    """An image file as (H, W, C) bytes, or as floats from 0 to 1 if bytes would lose levels."""
    pillow = require("PIL.Image", "data")
    with Path(path).expanduser().open("rb") as file:
        try:
            return decode(file, size, grey)
        except pillow.DecompressionBombError, pillow.DecompressionBombWarning:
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
