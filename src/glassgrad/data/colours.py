"""From the colours that an image file stores to sRGB on white.

A picture is a Pillow image if it has 8 bits, and otherwise (H, W, C) floats from 0 to 1, since
Pillow has no mode for deep colour. Its 1, 3 or 4 channels are grey, RGB or CMYK.
"""

from functools import lru_cache
from io import BytesIO

import numpy as np
from PIL import Image, ImageCms

from glassgrad.geometry import Array

Picture = Image.Image | Array

MODES = {1: "L", 3: "RGB", 4: "CMYK"}
LUMA = np.array([0.299, 0.587, 0.114])


def scaled(samples: Array, black: Array | float, white: Array | float) -> Array:
    """Floats in which `black` is 0 and `white` is 1."""
    low, high = samples.min(), samples.max()
    if np.isnan(low):
        raise ValueError("some of its values are NaN")
    if low < np.min(black) or high > np.max(white):
        raise ValueError(f"its values run from {low} to {high}, not {black} to {white}")
    exact = np.result_type(samples, np.float32)
    values = np.subtract(samples, black, dtype=exact)
    values /= np.subtract(white, black, dtype=exact)
    return np.asarray(values, np.float32)


def in_8_bits(values: Array) -> Image.Image:
    height, width, channels = values.shape
    codes = np.rint(values * 255).astype(np.uint8)
    return Image.frombytes(MODES[channels], (width, height), codes.tobytes())


def on_white(image: Image.Image) -> Image.Image:
    """Lay the image on white. Dropping alpha instead would show what it hides."""
    mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}.get(image.mode, "RGB")
    if image.has_transparency_data:
        layer, image = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    return image if image.mode == mode else image.convert(mode)


def srgb_bands(picture: Picture, profile: object, grey: bool) -> list[Image.Image]:
    """Images that Pillow can turn and resize: one of 8 bits, or one of floats for each channel."""
    mode = picture.mode if isinstance(picture, Image.Image) else MODES[picture.shape[2]]
    transform = _to_srgb(profile, mode) if isinstance(profile, bytes) else None
    if isinstance(picture, Image.Image):
        if transform and mode == "L":
            picture = picture.point(_grey_curve(transform).tolist())
        elif transform:
            picture = transform.apply(picture)
        return [picture.convert("L" if grey else "RGB")]
    values = _deep_srgb(picture, transform)
    if grey and mode != "L":
        values = np.einsum("hwc,c->hw", values, LUMA).astype(np.float32)[..., None]
    return [Image.fromarray(values[..., channel]) for channel in range(values.shape[2])]


@lru_cache(16)
def _to_srgb(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None if the profile is damaged, is for another mode, or is one of the many copies of sRGB."""
    # The fast way is coarse in dark greys, and grey needs only a table of 256 values anyway.
    flags = ImageCms.Flags.NOOPTIMIZE if mode == "L" else ImageCms.Flags.NONE
    try:
        source, srgb = ImageCms.ImageCmsProfile(BytesIO(profile)), ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(source, srgb, mode, "RGB", flags=flags)
    except OSError, ImageCms.PyCMSError:
        return None
    # Squared, to look closely at dark colours, where profiles that are near sRGB differ from it.
    grid = (np.indices([8] * Image.getmodebands(mode)) / 7) ** 2
    probe = in_8_bits(grid.reshape(len(grid), -1).T[None])
    change = np.asarray(transform.apply(probe), int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(change).max() > 2 else None


def _grey_curve(transform: ImageCms.ImageCmsTransform) -> Array:
    ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
    return np.asarray(transform.apply(ramp))[0, :, 1]


def _deep_srgb(values: Array, transform: ImageCms.ImageCmsTransform | None) -> Array:
    """Pillow applies a profile in 8 bits only, so the finer levels must be carried past it."""
    if transform is None:
        return _without_inks(values)
    if values.shape[2] == 1:
        # One point for each level of the curve, so that no part of it is flat.
        levels, starts = np.unique(_grey_curve(transform), return_index=True)
        return np.asarray(np.interp(values, [*starts[:-1] / 255, 1], levels / 255), np.float32)
    rounded = in_8_bits(values)
    detail = _without_inks(values) - _without_inks(np.asarray(rounded, np.float32) / 255)
    return np.asarray(np.asarray(transform.apply(rounded), np.float32) / 255 + detail)


def _without_inks(values: Array) -> Array:
    return (1 - values[..., :3]) * (1 - values[..., 3:]) if values.shape[2] == 4 else values
