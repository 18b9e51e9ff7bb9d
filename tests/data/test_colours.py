import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageCms

from glassgrad.data import read_image
from tests.data.image_files import assert_reads_as, chunk, noise, write_png

SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# The same profile, in which the first channel is blue and the last red.
SWAPPED = SRGB.replace(b"rXYZ", b"????").replace(b"bXYZ", b"rXYZ").replace(b"????", b"bXYZ")


def grey_profile(gamma):
    curve = struct.pack(">4s4xIH2x", b"curv", 1, round(gamma * 256))
    body = SRGB[4:16] + b"GRAY" + SRGB[20:128] + struct.pack(">I4sII", 1, b"kTRC", 144, 14) + curve
    return struct.pack(">I", len(body) + 4) + body


def as_srgb(light):
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def embedded(profile):
    return chunk(b"iCCP", b"name\0\0" + zlib.compress(profile))


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_a_colour_profile_is_applied(tmp_path, name):
    Image.new("RGB", (8, 8), (250, 120, 10)).save(tmp_path / name, icc_profile=SWAPPED)
    assert_reads_as(tmp_path / name, np.full((8, 8, 3), (10, 120, 250)) / 255, atol=4 / 255)


def test_a_grey_profile_is_applied(tmp_path):
    ramp = np.arange(256, dtype=np.uint8)[None]
    Image.fromarray(ramp).save(tmp_path / "a.png", icc_profile=grey_profile(2))
    assert_reads_as(tmp_path / "a.png", as_srgb((ramp / 255) ** 2), atol=1 / 255)


@pytest.mark.parametrize("profile", [SRGB, SWAPPED[:100], grey_profile(1)], ids=len)
def test_a_profile_that_is_srgb_or_useless_changes_nothing(tmp_path, profile):
    Image.fromarray(noise(3).astype(np.uint8)).save(tmp_path / "8.png", icc_profile=profile)
    assert_reads_as(tmp_path / "8.png", noise(3).astype(np.uint8) / 255)
    assert_reads_as(write_png(tmp_path / "16.png", noise(3), embedded(profile)), noise(3) / 65535)


def test_deep_colour_keeps_its_detail_under_a_profile(tmp_path):
    path = write_png(tmp_path / "a.png", noise(3), embedded(SWAPPED))
    assert_reads_as(path, noise(3)[..., ::-1] / 65535, atol=1 / 255)
    assert len(np.unique(read_image(path).numpy())) > 1000


def test_deep_grey_keeps_every_level_under_a_profile(tmp_path):
    ramp = np.arange(65536).reshape(256, 256, 1)
    path = write_png(tmp_path / "a.png", ramp, embedded(grey_profile(2.25)))
    assert_reads_as(path, as_srgb((ramp / 65535) ** 2.25), atol=1.5 / 255)
    assert (np.diff(read_image(path, grey=True).numpy().ravel()) > 0).all()
