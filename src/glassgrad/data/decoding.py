"""Decoding an image file with Pillow, without losing the bits past the eighth."""

import re
from contextlib import suppress
from io import BytesIO
from typing import IO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from glassgrad.data.colours import Picture, on_white, scaled, srgb_bands
from glassgrad.data.metadata import (
    Info,
    check_size,
    png_chunks,
    quietly,
    upright_turn,
    without_damage,
)
from glassgrad.data.tiff import read_tiff
from glassgrad.geometry import Array

# Pillow knows more, but reads some of them by running another program.
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "HEIF")


def _formats_of(file: IO[bytes]) -> list[str]:
    """The formats that begin as the file does."""
    Image.init()
    start = file.read(16)
    file.seek(0)
    tests = {name: Image.OPEN[name][1] for name in FORMATS if name in Image.OPEN}
    return [name for name, accept in tests.items() if accept and accept(start) is True]


def has_image_header(file: IO[bytes]) -> bool:
    formats = _formats_of(file)
    if formats not in (["BMP"], ["PPM"]):
        return bool(formats)
    # These two are told by two letters, with which a text may begin too.
    with suppress(OSError, ValueError, Image.DecompressionBombError):
        _open(file, formats)
        return True
    return False


def decode(file: IO[bytes], size: tuple[int, int] | None, grey: bool) -> Array:
    """(H, W, C) bytes, or floats for a deep image. Deep grey always has one channel."""
    picture, info = _read(file, size)
    bands = srgb_bands(picture, info.get("icc_profile"), grey)
    if (turn := upright_turn(info)) is not None:
        bands = [band.transpose(turn) for band in bands]
    if size is not None:
        bands = [ImageOps.fit(band, size[::-1], Image.Resampling.BICUBIC) for band in bands]
    if isinstance(picture, Image.Image):
        return np.atleast_3d(np.asarray(bands[0]))
    return np.dstack([np.asarray(band) for band in bands]).clip(0, 1)  # Bicubic overshoots.


def _read(file: IO[bytes], size: tuple[int, int] | None) -> tuple[Picture, Info]:
    if not (formats := _formats_of(file)):
        raise UnidentifiedImageError
    if formats == ["TIFF"]:
        return read_tiff(file)
    try:
        return _load(file, formats, size)
    except Exception:  # Pillow reports damage in many types, whether to picture or metadata.
        if formats[0] not in ("JPEG", "PNG", "AVIF"):
            raise
    data, rescued = without_damage(formats[0], _contents(file))
    picture, info = _load(BytesIO(data), formats, size)
    return picture, info | rescued


def _contents(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read()


def _open(file: IO[bytes], formats: list[str]) -> ImageFile.ImageFile:
    with quietly():
        image = Image.open(file, formats=formats)
    check_size(*image.size)
    return image


def _load(
    file: IO[bytes], formats: list[str], size: tuple[int, int] | None
) -> tuple[Picture, Info]:
    image = _open(file, formats)
    if image.format == "PNG" and ";16" in str(image.tile[0].args):
        return _deep_png(image, file), image.info
    if image.format == "PPM" and (values := _deep_netpbm(image, file)) is not None:
        return values, image.info
    if size is not None:
        # A JPEG can be decoded at a half, a quarter or an eighth of its size, for less.
        image.draft(None, (2 * max(size), 2 * max(size)))
    image.load()
    return on_white(image), image.info


def _deep_png(image: ImageFile.ImageFile, file: IO[bytes]) -> Array:
    def unpacked(image: ImageFile.ImageFile, old: str, new: str) -> Array:
        (tile,) = image.tile
        layout, *others = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        image.tile = [tile._replace(args=(str(layout).replace(old, new), *others))]
        return np.asarray(image)

    if image.mode.startswith("I"):
        samples = np.atleast_3d(np.asarray(image))
    elif "LA" in str(image.tile[0].args):
        samples = unpacked(image, "LA;16B", "RGBA").view(">u2")
    else:
        # Pillow keeps the high bytes. Told the opposite byte order, it keeps the low ones.
        samples = np.asarray(image, np.uint16) << 8
        samples |= unpacked(_open(file, ["PNG"]), ";16B", ";16L")
    values = scaled(samples, 0, _png_white(samples, file))
    if samples.shape[2] in (2, 4):
        return np.asarray(values[..., :-1] * values[..., -1:] + (1 - values[..., -1:]))
    if "transparency" in image.info:
        values[(samples == image.info["transparency"]).all(2)] = 1
    return values


def _png_white(samples: Array, file: IO[bytes]) -> Array | int:
    """Samples of fewer bits are scaled up already, but end short of 65535 if filled with zeros."""
    chunks = png_chunks(_contents(file))
    bits = next((chunk[8:-4] for name, chunk in chunks if name == b"sBIT"), b"")
    if len(bits) != samples.shape[2] or not 1 <= min(bits) <= max(bits) <= 16:
        return 65535
    filling = np.array([2 ** (16 - n) - 1 for n in bits], np.uint16)
    return 65535 if (samples & filling).any() else 65535 - filling


def _deep_netpbm(image: ImageFile.ImageFile, file: IO[bytes]) -> Array | None:
    """None for samples from 0 to 255. Pillow would round any others, one by one in Python."""
    if image.mode == "F":
        return scaled(np.atleast_3d(np.asarray(image)), 0, 1)
    codec, _, start, args = image.tile[0]
    white = args[-1] if isinstance(args, tuple) else 65535 if image.mode == "I" else 255
    if white == 255 or image.mode not in ("L", "I", "RGB"):
        return None
    data, count = _contents(file)[start:], image.height * image.width * len(image.getbands())
    if codec == "ppm_plain":
        samples = np.array(re.sub(rb"#[^\r\n]*", b"", data).split()[:count], np.int32)
    else:
        dtype = np.dtype(">u2" if white > 255 else "u1")
        samples = np.frombuffer(data, dtype, min(count, len(data) // dtype.itemsize))
    if len(samples) < count:
        raise ValueError("it is cut short")
    return scaled(samples.reshape(image.height, image.width, -1), 0, white)
