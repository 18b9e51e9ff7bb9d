"""The metadata of an image file: using what is sound, and getting past what is not."""

import math
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from threading import Lock
from typing import Any

from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

Info = dict[Any, Any]

TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# A JPEG's pixels follow the first of these markers. Those from the second up begin metadata.
JPEG_SCAN, JPEG_METADATA = b"\xff\xda", b"\xff\xe0"
_filters_lock = Lock()


@contextmanager
def quietly() -> Iterator[None]:
    """Hide Pillow's warnings about metadata, which `-W error` would turn into failures."""
    # All threads share the filters, so they must take turns to change and restore them.
    with _filters_lock, warnings.catch_warnings(action="ignore"):
        yield


def check_size(width: int, height: int) -> None:
    if width * height > (Image.MAX_IMAGE_PIXELS or math.inf):
        raise Image.DecompressionBombError


def upright_turn(info: Info) -> Image.Transpose | None:
    """The turn that a TIFF's own tag asks for, or else the EXIF or the XMP."""
    with suppress(Exception):  # Pillow reports damaged metadata in many types.
        if (orientation := info.get(ExifTags.Base.Orientation)) is None:
            holder = Image.Image()
            holder.info = dict(info)
            if info.get("exif"):
                # Pillow gives up on a block that is cut short, even after the orientation.
                holder.info["exif"] += bytes(2**12)
            with quietly():
                orientation = holder.getexif().get(ExifTags.Base.Orientation, 1)
        if isinstance(orientation, tuple | bytes):
            orientation = orientation[0]
        return TURNS.get(int(orientation))
    return None


def png_chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The name of each chunk, and all its bytes."""
    start = 8
    while start + 12 <= len(data):
        length, name = struct.unpack_from(">I4s", data, start)
        yield name, data[start : start + length + 12]
        start += length + 12


def without_damage(kind: str, data: bytes) -> tuple[bytes, Info]:
    """A file less the metadata that stops Pillow, and what is worth keeping of that."""
    if kind == "AVIF":
        # An item of an unknown type is skipped. The orientation is stored outside the EXIF.
        return data.replace(b"\0\0Exif", b"\0\0skip", 1), {}
    if kind == "PNG":
        chunks = list(png_chunks(data))
        head = data[:8] + b"".join(chunk for name, chunk in chunks if name in (b"IHDR", b"PLTE"))
        body = b"".join(chunk for name, chunk in chunks if name in (b"IDAT", b"IEND"))
        useful = (b"tRNS", b"sBIT", b"iCCP", b"eXIf", b"iTXt", b"zTXt", b"tEXt")
        parts = [chunk for name, chunk in chunks if name in useful]
        return _with_sound_parts(PngImageFile, head, parts, body), {}
    segments, start = [], 2
    while data.startswith(b"\xff", start) and not data.startswith(JPEG_SCAN, start):
        segments.append(data[start : start + 2 + int.from_bytes(data[start + 2 : start + 4])])
        start += len(segments[-1])
    parts = [segment for segment in segments if segment >= JPEG_METADATA]
    body = b"".join(segment for segment in segments if segment < JPEG_METADATA) + data[start:]
    exif = next((part[4:] for part in parts if part.startswith(b"Exif\0\0", 4)), None)
    return _with_sound_parts(JpegImageFile, data[:2], parts, body), {"exif": exif}


def _with_sound_parts(
    opener: Callable[[BytesIO], object], head: bytes, parts: list[bytes], body: bytes
) -> bytes:
    with quietly():
        opener(BytesIO(head + body))  # If the picture is at fault, this error says how.
        for part in parts:
            with suppress(Exception):
                opener(BytesIO(head + part + body))
                head += part
    return head + body
