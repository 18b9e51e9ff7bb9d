"""Writing the images that Pillow cannot write, and reading them back."""

import struct
import zlib

import numpy as np

from glassgrad.data import read_image


def assert_reads_as(path, expected, *size, atol=2e-7, **options):
    """`expected` is (H, W, C), or (H, W) for grey."""
    got = read_image(path, *size, **options).numpy().transpose(1, 2, 0)
    expected = np.atleast_3d(expected)
    assert (got.dtype, got.shape[:2]) == (np.float32, expected.shape[:2])
    np.testing.assert_allclose(got, np.broadcast_to(expected, got.shape), rtol=0, atol=atol)


def noise(channels, white=65535):
    return np.random.default_rng(0).integers(0, white + 1, (19, 21, channels), np.uint16)


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def write_png(path, samples, *chunks):
    """A 16-bit PNG whose bytes are stored as steps from the pixel before."""
    height, width, channels = samples.shape
    header = struct.pack(">IIBB3x", width, height, 16, {1: 0, 2: 4, 3: 2, 4: 6}[channels])
    steps = np.diff(samples.astype(">u2").view(np.uint8), axis=1, prepend=np.uint8(0))
    data = zlib.compress(b"".join(b"\1" + row.tobytes() for row in steps))
    parts = chunk(b"IHDR", header), *chunks, chunk(b"IDAT", data), chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    return path
