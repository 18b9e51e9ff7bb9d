"""Getting the stored samples out of a TIFF.

Pillow opens few of TIFF's kinds of samples, and narrows or misreads some of those. But it
decompresses any strip or tile. So it is given a copy of the file that declares plain bytes.
"""

import math
from io import BytesIO
from typing import IO, Any

import numpy as np
from PIL import Image, TiffTags
from PIL.TiffImagePlugin import COMPRESSION_INFO, ImageFileDirectory_v2, TiffImageFile

from glassgrad.data.metadata import quietly
from glassgrad.geometry import Array

Tags = dict[str, Any]

NUMBERS = {tag.name: number for number, tag in TiffTags.TAGS_V2.items()}
POINTERS = ("TileOffsets", "JPEGInterchangeFormat", "JPEGQTables", "JPEGDCTables", "JPEGACTables")
STORAGE = (
    *("ImageWidth", "ImageLength", "Compression", "FillOrder", "RowsPerStrip", "StripOffsets"),
    *("StripByteCounts", "TileWidth", "TileLength", "TileOffsets", "TileByteCounts"),
)
# None, LZW, Deflate under two numbers, PackBits, LZMA and Zstandard know nothing of pixels.
BYTE_COMPRESSIONS = (1, 5, 8, 32946, 32773, 34925, 50000)
PARTS = ("StripOffsets", "StripByteCounts", "TileOffsets", "TileByteCounts")


def load_with_tags(file: IO[bytes], tags: Tags) -> Image.Image:
    """What Pillow reads from the file if it has these tags and no others."""
    directory = ImageFileDirectory_v2()
    for name, value in tags.items():
        if name in (*PARTS, *POINTERS, "ImageWidth", "TileWidth", "RowsPerStrip"):
            directory.tagtype[NUMBERS[name]] = TiffTags.LONG
        directory[NUMBERS[name]] = value
    # The file follows the new directory. Pillow moves the offsets of strips by itself.
    for name in tags.keys() & POINTERS:
        moved = np.atleast_1d(tags[name]) + 8 + len(directory.tobytes(8))
        directory[NUMBERS[name]] = tuple(moved.tolist())
    directory.save(copy := BytesIO())
    file.seek(0)
    copy.write(file.read(_end_of_page(tags)))
    copy.seek(0)
    with quietly():
        image = TiffImageFile(copy)
        image.load_prepare()  # Its warning about size would count bytes as pixels.
    image.load()
    return image


def _end_of_page(tags: Tags) -> int:
    """How much to read of what may be a vast stack of pages, or -1 if only decoding can tell."""
    kind = "Strip" if "StripOffsets" in tags else "Tile"
    offsets, counts = tags.get(f"{kind}Offsets"), tags.get(f"{kind}ByteCounts")
    if not offsets or not counts or tags.get("Compression") == 6:
        return -1
    # Some writers understate the counts, so leave room for 4 bytes a pixel.
    return int(max(offsets) + max(*counts, 4 * tags["ImageWidth"] * tags["ImageLength"]))


def read_samples(file: IO[bytes], tags: Tags, bits: int, kind: str) -> Array:
    """(H, W, C) numbers of NumPy's `kind`, just as they are stored."""
    if (compression := tags.get("Compression", 1)) not in BYTE_COMPRESSIONS:
        name = COMPRESSION_INFO.get(compression, compression)
        raise ValueError(f"its compression, {name}, is not supported for {bits}-bit samples")
    width, channels = int(tags["ImageWidth"]), tags.get("SamplesPerPixel", 1)
    planes = channels if tags.get("PlanarConfiguration") == 2 else 1
    tile_width = tags.get("TileWidth", width)
    shape = tags["ImageLength"], math.ceil(width / tile_width), tile_width, channels // planes
    predictor = tags.get("Predictor", 1) if compression != 1 else 1
    file.seek(0)
    order = "<" if file.read(2) == b"II" else ">"
    row_bytes = math.ceil(shape[2] * shape[3] * bits / 8)
    found = []
    for plane in range(planes):
        stored = {name: tags[name] for name in STORAGE if name in tags}
        for name in stored.keys() & PARTS:
            stored[name] = tuple(np.reshape(stored[name], (planes, -1))[plane].tolist())
        rows = _read_bytes(file, stored, shape[1], row_bytes)
        samples = _as_numbers(rows, shape, bits, kind, order, predictor)
        found.append(samples.reshape(shape[0], -1, shape[3])[:, :width])
    return np.dstack(found)


def _read_bytes(file: IO[bytes], tags: Tags, across: int, row_bytes: int) -> Array:
    """(H, tiles across, bytes in a tile's row). A strip is a tile as wide as the image."""
    # As many bytes to a pixel as fit, or Pillow's limit on pixels would stop large images.
    sizes = (1,) if tags.get("FillOrder") == 2 else (4, 3, 1)
    size = next(size for size in sizes if row_bytes % size == 0)
    tags = tags | {
        "ImageWidth": across * row_bytes // size,
        "BitsPerSample": (8,) * size,
        "SamplesPerPixel": size,
        "PhotometricInterpretation": {1: 1, 3: 2, 4: 5}[size],
    }
    if "TileWidth" in tags:
        tags["TileWidth"] = row_bytes // size
    return np.asarray(load_with_tags(file, tags)).reshape(-1, across, row_bytes)


def _as_numbers(
    rows: Array, shape: tuple[int, ...], bits: int, kind: str, order: str, predictor: int
) -> Array:
    size = bits // 8
    if bits in (8, 16, 32, 64) and predictor in (1, 2):
        words = rows.view(f"{order}u{size}").astype(f"u{size}", copy=False).reshape(shape)
        if predictor == 2:  # Each sample is stored as the step from the pixel before it.
            words = words.cumsum(2, words.dtype)
        return words.view(f"{kind}{size}")
    if kind == "f" and predictor == 3:  # Steps of bytes, with all the highest bytes first.
        planes = rows.reshape(*shape[:2], -1, shape[3]).cumsum(2, np.uint8)
        together = planes.reshape(*shape[:2], size, -1).swapaxes(2, 3).copy()
        return together.view(f">f{size}").reshape(shape)
    if predictor != 1:
        raise ValueError(f"its predictor, {predictor}, is not supported for {bits}-bit samples")
    digits = np.unpackbits(rows, 2, shape[2] * shape[3] * bits).reshape(*shape, bits)
    weights = 2 ** np.arange(bits, dtype=np.int16)[::-1]
    if kind == "i":
        weights[0] *= -1
    return np.asarray(np.einsum("...b,b", digits, weights))
