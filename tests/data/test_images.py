import struct
import warnings
import zlib

import numpy as np
import pytest
from PIL import Image

from glassgrad.data import read_image

ORANGE = (250, 120, 10)


def pixels(path, *size, **options):
    return np.rint(read_image(path, *size, **options).numpy().transpose(1, 2, 0) * 255)


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *((name, "RGB") for name in ("a.JPG", "a.png", "a.webp", "a.bmp", "a.tif", "a.ppm")),
        *(("a.png", "P"), ("a.gif", "P"), ("a.png", "RGBA"), ("a.jpg", "CMYK"), ("a.tif", "CMYK")),
    ],
)
def test_colours_come_out_as_they_went_in(tmp_path, name, mode):
    image = Image.new("RGB", (12, 8), ORANGE).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save(tmp_path / name)
    np.testing.assert_allclose(pixels(tmp_path / name), np.full((8, 12, 3), ORANGE), atol=4)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("8.png", np.array([[0, 51, 255]], np.uint8)),
        ("16.png", np.array([[0, 13107, 65535]], np.uint16)),
        ("16.pgm", np.array([[0, 13107, 65535]], np.uint16)),
        ("16.tif", np.array([[0, 13107, 65535]], ">u2")),
        ("float.tif", np.array([[0, 0.2, 1]], np.float32)),
    ],
)
def test_grey_of_any_depth_runs_from_black_to_white(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    assert pixels(tmp_path / name).tolist() == [[[0] * 3, [51] * 3, [255] * 3]]
    assert pixels(tmp_path / name, grey=True).tolist() == [[[0], [51], [255]]]


def test_floats_of_unknown_scale_are_refused(tmp_path):
    Image.fromarray(np.array([[0, 900]], np.float32)).save(tmp_path / "depth.tif")
    with pytest.raises(ValueError, match=r"depth\.tif.*900"):
        read_image(tmp_path / "depth.tif")


@pytest.mark.parametrize(
    ("mode", "colour", "options", "expected"),
    [
        ("RGBA", (0, 0, 0, 0), {}, 255),
        ("RGBA", (0, 0, 0, 102), {}, 153),
        ("LA", (0, 102), {}, 153),
        ("P", 0, {"transparency": 0}, 255),
        ("L", 7, {"transparency": 7}, 255),
        ("I;16", 700, {"transparency": 700}, 255),
    ],
)
def test_transparent_pixels_are_laid_on_white(tmp_path, mode, colour, options, expected):
    Image.new(mode, (2, 2), colour).save(tmp_path / "a.png", **options)
    assert (pixels(tmp_path / "a.png") == expected).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_phone_photo_stands_upright(tmp_path, name, orientation, turns):
    upright = np.zeros((128, 64, 3), np.uint8)
    upright[:64, :32] = 255
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(np.rot90(upright, turns)).save(tmp_path / name, exif=exif)
    assert np.abs(pixels(tmp_path / name) - upright).mean() < 2
    assert np.abs(pixels(tmp_path / name, (8, 4)) - upright[::16, ::16]).mean() < 16


def test_resizing_keeps_the_proportions_and_the_centre(tmp_path):
    wide = np.zeros((20, 100), np.uint8)
    wide[:, 30:70] = 255
    Image.fromarray(wide).save(tmp_path / "a.png")
    assert (pixels(tmp_path / "a.png", 10) == np.full((10, 10, 3), 255)).all()


def test_the_content_decides_the_format_and_not_the_suffix(tmp_path):
    Image.new("RGB", (1, 1), ORANGE).save(tmp_path / "a.jpg", "PNG")
    assert pixels(tmp_path / "a.jpg").tolist() == [[list(ORANGE)]]


@pytest.mark.parametrize("name", ["é 1.jpg", "b.png", "c.webp"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.5])
def test_a_damaged_image_is_named(tmp_path, name, kept):
    path = tmp_path / name
    Image.effect_noise((64, 64), 50).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(ValueError, match=name):
        read_image(path)


def test_postscript_under_an_images_name_is_not_run(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.jpg", "EPS")
    with pytest.raises(ValueError, match="not an image"):
        read_image(tmp_path / "a.jpg")


@pytest.mark.parametrize("action", ["error", "ignore"])
@pytest.mark.parametrize("side", [10_000, 1_000_000])
def test_a_vast_image_is_refused_by_its_header(tmp_path, side, action):
    path = tmp_path / "vast.png"
    Image.new("RGB", (1, 1)).save(path)
    data = bytearray(path.read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    path.write_bytes(data)
    refused = pytest.raises(ValueError, match=r"vast\.png has more than 89,478,485 pixels")
    with warnings.catch_warnings(action=action), refused:
        read_image(path)
