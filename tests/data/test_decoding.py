import struct

import numpy as np
import pytest
from PIL import Image

from glassgrad.data import read_image
from tests.data.image_files import assert_reads_as, chunk, noise, write_png


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.pgm"])
def test_every_level_of_16_bit_grey_is_kept(tmp_path, name):
    levels = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    Image.fromarray(levels).save(tmp_path / name)
    assert_reads_as(tmp_path / name, levels / 65535)
    assert_reads_as(tmp_path / name, levels / 65535, 256, grey=True)


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_16_bit_colour_and_alpha_keep_their_low_bytes(tmp_path, channels):
    values = noise(channels) / 65535
    if channels != 3:
        values = values[..., :-1] * values[..., -1:] + 1 - values[..., -1:]
    assert_reads_as(write_png(tmp_path / "a.png", noise(channels)), values)


def test_deep_colour_becomes_grey_by_the_weights_of_8_bit_colour(tmp_path):
    path = write_png(tmp_path / "a.png", noise(3))
    assert_reads_as(path, noise(3) / 65535 @ [0.299, 0.587, 0.114], grey=True)


def test_resizing_keeps_fine_levels_and_stays_between_black_and_white(tmp_path):
    ramp = np.broadcast_to(np.arange(64)[:, None], (32, 64, 3))
    centre = np.broadcast_to(np.arange(16.5, 48, 2), (16, 16))
    assert_reads_as(write_png(tmp_path / "ramp.png", np.array(ramp, order="C")), centre / 65535, 16)
    edges = read_image(write_png(tmp_path / "edges.png", noise(1, 1) * 65535), 50)
    assert (edges.min().item(), edges.max().item()) == (0, 1)


def test_a_transparent_colour_is_matched_in_all_16_bits(tmp_path):
    samples = np.array([[[700, 800, 900], [700, 800, 901], [700 << 6, 0, 0]]])
    path = write_png(tmp_path / "a.png", samples, chunk(b"tRNS", struct.pack(">3H", 700, 800, 900)))
    assert_reads_as(path, np.array([[[65535] * 3, *samples[0, 1:]]]) / 65535)


@pytest.mark.parametrize(("factor", "atol"), [(16, 2e-7), (65535 / 4095, 1e-5)])
def test_significant_bits_run_to_white_however_they_were_scaled_up(tmp_path, factor, atol):
    levels = np.arange(4096).reshape(64, 64, 1)
    path = write_png(tmp_path / "a.png", np.rint(levels * factor), chunk(b"sBIT", b"\x0c"))
    assert_reads_as(path, levels / 4095, atol=atol)


@pytest.mark.parametrize("white", [100, 256, 1023, 65535])
@pytest.mark.parametrize(("magic", "channels"), [("P2", 1), ("P3", 3), ("P5", 1), ("P6", 3)])
def test_maxval_is_white(tmp_path, magic, channels, white):
    path, samples = tmp_path / "a.pnm", noise(channels, white)
    data = samples.astype(">u2" if white > 255 else "u1").tobytes()
    if magic < "P5":
        data = " # 7\n".join(map(str, samples.ravel())).encode()
    header = f"{magic}\n# made here\n21 19\n{white}\n".encode()
    path.write_bytes(header + data)
    assert_reads_as(path, samples / white)
    path.write_bytes(header + data[:-41])
    with pytest.raises(ValueError, match="cut short"):
        read_image(path)
