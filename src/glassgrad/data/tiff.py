"""Reading a TIFF as its tags say."""

from numbers import Real
from typing import IO

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from glassgrad.data.colours import Picture, in_8_bits, on_white, scaled
from glassgrad.data.metadata import Info, check_size, quietly
from glassgrad.data.tiff_storage import (
    BYTE_COMPRESSIONS,
    NUMBERS,
    POINTERS,
    STORAGE,
    Tags,
    load_with_tags,
    read_samples,
)
from glassgrad.geometry import Array

WHITE_IS_ZERO, BLACK_IS_ZERO, RGB, PALETTE, CMYK, YCBCR = 0, 1, 2, 3, 5, 6
CHANNELS = {WHITE_IS_ZERO: 1, BLACK_IS_ZERO: 1, RGB: 3, PALETTE: 1, CMYK: 4}
ASSOCIATED_ALPHA, ALPHA = 1, 2
KINDS = {1: "u", 2: "i", 3: "f", 4: "u"}

# Pillow is shown only the tags that decoding needs, so no other can stop it or turn the picture.
NEEDED = (
    *STORAGE,
    *POINTERS,
    *("BitsPerSample", "SamplesPerPixel", "PhotometricInterpretation", "PlanarConfiguration"),
    *("ExtraSamples", "Predictor", "ColorMap", "T4Options", "T6Options", "JPEGTables", "JPEGProc"),
    *("JPEGInterchangeFormatLength", "JPEGRestartInterval", "YCbCrCoefficients"),
    *("YCbCrSubSampling", "ReferenceBlackWhite"),
)
RANGES = ("SMinSampleValue", "SMaxSampleValue", "MinSampleValue", "MaxSampleValue")
OTHERS = ("SampleFormat", "InkSet", "Orientation", "XMP", "ICCProfile", "NewSubfileType")


def read_tiff(file: IO[bytes]) -> tuple[Picture, Info]:
    tags = _first_page(file)
    if missing := [name for name in ("ImageWidth", "ImageLength") if name not in tags]:
        raise ValueError(f"it is damaged or cut short, and has no {missing[0]} tag")
    check_size(tags["ImageWidth"], tags["ImageLength"])
    if tags.get("SamplesPerPixel", 1) == 1:
        tags.pop("PlanarConfiguration", None)
    xmp = tags.get("XMP")
    info = {"icc_profile": tags.get("ICCProfile"), "xmp": xmp[0] if type(xmp) is tuple else xmp}
    return _picture(file, tags), info | {NUMBERS["Orientation"]: tags.get("Orientation")}


def _first_page(file: IO[bytes]) -> Tags:
    """The tags of the first page that is no thumbnail, if there is one."""
    header = file.read(16)
    directory = ImageFileDirectory_v2(header if 43 in header[2:4] else header[:8])  # 43: BigTIFF
    pages: dict[int, Tags] = {}
    with quietly():
        while (start := directory.next) and start not in pages:
            file.seek(start)
            directory.load(file)
            names = (name for name in (*NEEDED, *RANGES, *OTHERS) if NUMBERS[name] in directory)
            pages[start] = tags = {name: directory[NUMBERS[name]] for name in names}
            if tags and tags.get("NewSubfileType") != 1:
                return tags
    return next(iter(pages.values()), {})


def _picture(file: IO[bytes], tags: Tags) -> Picture:
    bits, kind = _sample_type(tags)
    channels, extras = tags.get("SamplesPerPixel", 1), tags.get("ExtraSamples", ())
    colours = tags.get("PhotometricInterpretation", RGB if channels > 2 else BLACK_IS_ZERO)
    if colours == CMYK and tags.get("InkSet", 1) != 1:
        raise ValueError("its inks are not CMYK")
    if (colours, channels, bits, tags.get("Compression", 1)) == (YCBCR, 3, 8, 1):
        return _uncompressed_ycbcr(file, tags)

    limits = {value for name in tags.keys() & RANGES for value in _declared(tags, name, 0).tolist()}
    shallow = kind == "u" and bits in (1, 2, 4, 8)
    ordinary = shallow and limits <= {0, 2**bits - 1}
    # Pillow reads extra samples rightly only beside RGB, and every palette as one of 16 bits.
    awkward = extras and (colours != RGB or tags.get("PlanarConfiguration") == 2)
    awkward = awkward or (colours == PALETTE and max(tags["ColorMap"]) < 256)
    only_pillow = colours not in CHANNELS or tags.get("Compression", 1) not in BYTE_COMPRESSIONS
    if (ordinary and not awkward) or (shallow and only_pillow):
        return on_white(load_with_tags(file, {name: tags[name] for name in NEEDED if name in tags}))
    if colours not in CHANNELS or channels < CHANNELS[colours]:
        raise ValueError(
            f"its PhotometricInterpretation, {colours}, is not supported for "
            f"{channels} samples of {bits} bits"
        )
    values = _on_white(read_samples(file, tags, bits, kind), tags, bits, colours)
    return in_8_bits(values) if ordinary else values


def _uncompressed_ycbcr(file: IO[bytes], tags: Tags) -> Image.Image:
    """Pillow heeds none of YCbCr's tags here, and some of its versions take the samples for RGB."""
    usual = {"YCbCrSubSampling": (1, 1), "ReferenceBlackWhite": (0, 255, 128, 255, 128, 255)}
    if odd := [name for name, value in usual.items() if tags.get(name, value) != value]:
        raise ValueError(f"its {odd[0]} is not supported without compression")
    size, data = (tags["ImageWidth"], tags["ImageLength"]), read_samples(file, tags, 8, "u")
    return Image.frombytes("YCbCr", size, data.tobytes()).convert("RGB")


def _sample_type(tags: Tags) -> tuple[int, str]:
    """The bits of a sample, and NumPy's letter for its kind."""
    channels = tags.get("SamplesPerPixel")
    depths, formats = tags.get("BitsPerSample", (1,))[:channels], tags.get("SampleFormat", (1,))
    bits, kind = depths[0], KINDS.get(formats[0], "")
    known = (16, 32, 64) if kind == "f" else (*range(1, 17), 32, 64)
    if not kind or bits not in known or len(set(depths)) > 1 or len(set(formats)) > 1:
        raise ValueError(f"BitsPerSample {depths} with SampleFormat {formats} is not supported")
    return bits, kind


def _on_white(samples: Array, tags: Tags, bits: int, colours: int) -> Array:
    count, ink = CHANNELS[colours], colours in (WHITE_IS_ZERO, CMYK)
    if colours == PALETTE:
        palette = np.array(tags["ColorMap"], np.uint16).reshape(3, -1).T
        values = scaled(palette, 0, 255 if palette.max() < 256 else 65535)[samples[..., 0]]
    else:
        values = _levels(samples, range(count), tags, bits)
    # Some writers do not say that a sample after the colours is alpha.
    extras = tags.get("ExtraSamples", (ALPHA,))[: samples.shape[2] - count]
    for channel, extra in enumerate(extras, count):
        if extra in (ASSOCIATED_ALPHA, ALPHA):
            alpha = _levels(samples, range(channel, channel + 1), tags, bits)
            values = values * alpha if extra == ALPHA else values
            values = values if ink else np.minimum(values + (1 - alpha), 1)
            break
    return 1 - values if colours == WHITE_IS_ZERO else values


def _levels(samples: Array, channels: range, tags: Tags, bits: int) -> Array:
    """Those channels from 0 to 1, by the range that the tags declare, or else by their type's."""
    samples, kind = samples[..., channels.start : channels.stop], samples.dtype.kind
    if kind == "f":
        black, white = 0, 1
    else:
        black = -(2 ** (bits - 1)) if tags.get("SampleFormat", (1,))[0] == 2 else 0
        white = black + 2**bits - 1
    for least, most, default in (*RANGES[:2], black), (*RANGES[2:], 0):
        if least in tags or most in tags:
            low = _declared(tags, least, default).take(channels, mode="clip")
            high = _declared(tags, most, white).take(channels, mode="clip")
            if kind == "f":  # The tag may have more digits than the sample that it names.
                with np.errstate(over="ignore", invalid="ignore"):
                    low, high = low.astype(samples.dtype), high.astype(samples.dtype)
                    possible = (low < high) & np.isfinite(high - low.astype(np.float32))
            else:
                possible = (black <= low) & (low < high) & (high <= white)
            # A range that the samples overstep is a leftover, and clipping to it would lose them.
            if possible.all() and (low <= samples).all() and (samples <= high).all():
                return scaled(samples, low, high)
    if kind != "f" and bits > 16 and samples.min() > -(2**24) and samples.max() < 2**24:
        # On their type's scale these are all one shade. Pillow widens 16-bit images in this way.
        black, white = 0, 65535
    return scaled(samples, black, white)


def _declared(tags: Tags, name: str, default: float) -> Array:
    """The numbers in a tag, or the default if it is missing or holds something else."""
    values = np.atleast_1d(np.array(tags.get(name, default), object))
    sound = all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
    return np.array(values if sound else [default], float)
