import struct

import numpy as np
import pytest
import tifffile
from PIL import Image, features

from glassgrad.data import read_image
from tests.data.image_files import assert_reads_as, chunk, write_png

UPRIGHT = np.kron([[0, 50], [100, 150], [200, 250]], np.ones((16, 16))).astype(np.uint8)
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: UPRIGHT[::-1, ::-1],
    4: UPRIGHT[::-1],
    5: UPRIGHT.T,
    6: np.rot90(UPRIGHT),
    7: UPRIGHT[::-1, ::-1].T,
    8: np.rot90(UPRIGHT, -1),
}
LOSSY = 10 / 255
needs_avif = pytest.mark.skipif(
    "avif" not in features.get_supported_modules(), reason="this Pillow has no AVIF"
)


def exif(*entries):
    """A block of (tag, type, count, four bytes at most)."""
    table = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(entries)) + table + bytes(4)


def turned(orientation):
    return 274, 3, 1, bytes([orientation])


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *((name, "RGB", {}) for name in ("a.jpg", "a.png", "a.tif")),
        ("a.webp", "RGB", {"lossless": True}),
        ("a.tif", "L", {"compression": "tiff_lzw"}),
        ("a.tif", "YCbCr", {"compression": "tiff_lzw"}),
        pytest.param("a.avif", "RGB", {}, marks=needs_avif),
    ],
)
def test_every_orientation_comes_out_upright(tmp_path, orientation, name, mode, options):
    image = Image.fromarray(STORED[orientation]).convert(mode)
    image.save(tmp_path / name, exif=exif(turned(orientation)), **options)
    assert_reads_as(tmp_path / name, UPRIGHT / 255, atol=LOSSY)


@pytest.mark.parametrize("orientation", STORED)
def test_deep_images_come_out_upright(tmp_path, orientation):
    samples = np.dstack([STORED[orientation]] * 3).astype(np.uint16, order="C")
    write_png(tmp_path / "a.png", samples, chunk(b"eXIf", exif(turned(orientation))[6:]))
    tifffile.imwrite(tmp_path / "a.tif", samples, extratags=[(274, "H", 1, orientation)])
    for name in "a.png", "a.tif":
        assert_reads_as(tmp_path / name, UPRIGHT / 65535)
        assert_reads_as(tmp_path / name, UPRIGHT[8:40] / 65535, 32)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp"])
@pytest.mark.parametrize(
    ("block", "orientation"),
    [
        (exif(turned(6), (282, 2, 3, b"72"), (296, 3, 1, b"\3")), 6),
        (exif(turned(6), (282, 2, 2, b"7"), (296, 3, 1, b"\2")), 6),
        (exif(turned(6), (305, 2, 99, b"\0\0\0\7"), (34665, 2, 3, b"no")), 6),
        (exif(turned(6), (282, 3, 1, b"H"))[:-9], 6),
        (exif((274, 2, 2, b"6")), 6),
        (exif((274, 1, 1, b"\6")), 6),
        (exif((274, 3, 2, b"\6\0\6")), 6),
        (exif((274, 11, 1, struct.pack("<f", 6))), 6),
        (exif((274, 2, 4, b"top")), 1),
        (exif(turned(0)), 1),
        (exif(turned(9)), 1),
        (exif(turned(6))[:11], 1),
        (b"Exif\0\0not a table", 1),
    ],
)
def test_odd_exif_neither_stops_nor_topples_a_picture(tmp_path, name, block, orientation):
    Image.fromarray(STORED[orientation]).save(tmp_path / name, exif=block, lossless=True)
    assert_reads_as(tmp_path / name, UPRIGHT / 255, atol=LOSSY)


@pytest.mark.parametrize("segment", [b"\xe0\0\7JFIF\0", b"\xee\0\7Adobe", b"\xe2\0\7MPF\0?"])
def test_a_damaged_segment_of_a_jpeg_is_left_out(tmp_path, segment):
    path = tmp_path / "a.jpg"
    Image.fromarray(STORED[6]).save(path, exif=exif(turned(6)))
    path.write_bytes(b"\xff\xd8\xff" + segment + path.read_bytes()[2:])
    assert_reads_as(path, UPRIGHT / 255, atol=LOSSY)


@pytest.mark.parametrize("before", [b"IDAT", b"IEND"])
@pytest.mark.parametrize(
    "damaged",
    [chunk(b"pHYs", b"\1"), chunk(b"zTXt", b"a\0\7b"), chunk(b"tEXt", b"a\0b")[:-4] + bytes(4)],
)
def test_a_damaged_chunk_of_a_png_is_left_out(tmp_path, before, damaged):
    path = tmp_path / "a.png"
    Image.fromarray(STORED[6]).save(path, exif=exif(turned(6)), transparency=50)
    data = path.read_bytes()
    at = data.index(before) - 4
    path.write_bytes(data[:at] + damaged + data[at:])
    assert_reads_as(path, np.where(UPRIGHT == 50, 255, UPRIGHT) / 255)


@needs_avif
def test_an_avif_with_damaged_exif_is_upright(tmp_path):
    path = tmp_path / "a.avif"
    Image.fromarray(STORED[6]).save(path, exif=exif(turned(6), (305, 2, 2, b"a")))
    data = path.read_bytes()
    assert data.count(b"II*\0") == 1
    path.write_bytes(data.replace(b"II*\0", b"????"))
    assert_reads_as(path, UPRIGHT / 255, atol=LOSSY)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("orientation", [("H", 1, 6), ("s", 2, "6"), ("H", 2, (6, 6))])
def test_odd_tags_do_not_stop_a_tiff(tmp_path, compression, orientation):
    path, tags = tmp_path / "a.tif", [(274, *orientation), (700, "H", 1, 5), (34675, "H", 1, 5)]
    tifffile.imwrite(path, STORED[6], compression=compression, extratags=tags)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["XResolution"].overwrite("72", dtype="s")
        file.pages[0].tags["ResolutionUnit"].overwrite(3)
    assert_reads_as(path, UPRIGHT / 255)


def test_a_12_bit_jpeg_is_refused_with_its_cause(tmp_path):
    path = tmp_path / "a.jpg"
    Image.fromarray(UPRIGHT).save(path)
    path.write_bytes(path.read_bytes().replace(b"\xff\xc0\0\x0b\x08", b"\xff\xc1\0\x0b\x0c"))
    with pytest.raises(ValueError, match="12-bit"):
        read_image(path)
