import numpy as np
import pytest
import tifffile
from PIL import Image

from glassgrad.data import read_image
from tests.data.image_files import assert_reads_as, noise

MIN, MAX, SMIN, SMAX = 280, 281, 340, 341


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def overwrite(path, **tags):
    with tifffile.TiffFile(path, mode="r+") as file:
        for name, value in tags.items():
            file.pages[0].tags[name].overwrite(value)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
def test_grey_runs_between_the_ends_of_its_type(path, dtype, order, photometric):
    low, high = (0, 1) if "f" in dtype else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    samples = np.linspace(low, high, 35).reshape(5, 7).astype(dtype)
    tifffile.imwrite(path, samples, byteorder=order, photometric=photometric, compression="zlib")
    values = (samples.astype(float) - low) / (high - low)
    assert_reads_as(path, values if photometric == "minisblack" else 1 - values)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 4}, {"tile": (16, 16)}, {"bigtiff": True}])
@pytest.mark.parametrize("packing", [{}, {"compression": "zlib", "predictor": True}])
def test_deep_colour_is_read_however_it_is_laid_out(path, planar, layout, packing):
    samples = np.moveaxis(noise(3), 2, 0) if planar else noise(3)
    planes = "separate" if planar else "contig"
    tifffile.imwrite(path, samples, photometric="rgb", planarconfig=planes, **layout, **packing)
    assert_reads_as(path, noise(3) / 65535)


def test_floats_are_read_through_their_own_predictor(path):
    values = noise(1)[..., 0] / np.float32(65535)
    Image.fromarray(values).save(path, compression="tiff_lzw", tiffinfo={317: 3})
    assert_reads_as(path, values)


@pytest.mark.parametrize("bits", [6, 10, 12, 14])
@pytest.mark.parametrize("order", "<>")
def test_packed_samples_run_to_white(path, bits, order):
    samples = np.array([[0, 1, 2**bits - 1], [37, 2**bits - 2, 5]])
    rows = [[int(digit) for value in row for digit in f"{value:0{bits}b}"] for row in samples]
    tifffile.imwrite(path, np.packbits(rows, 1), byteorder=order, photometric="minisblack")
    overwrite(path, ImageWidth=3, BitsPerSample=bits)
    assert_reads_as(path, samples / (2**bits - 1))


@pytest.mark.parametrize(
    ("dtype", "samples", "tags", "black", "white"),
    [
        ("u2", [0, 1, 4000], {MAX: ("H", 4095)}, 0, 4095),
        ("u2", [100, 101, 900], {MIN: ("H", 100), MAX: ("H", 1100)}, 100, 1100),
        ("u1", [0, 1, 100], {MAX: ("H", 100)}, 0, 100),
        ("i2", [0, 1, 4000], {MAX: ("H", 4095)}, 0, 4095),
        ("i2", [-1024, 0, 3000], {SMIN: ("h", -1024), SMAX: ("h", 3071)}, -1024, 3071),
        ("f4", [-5, 0, 900.2], {SMIN: ("d", -5), SMAX: ("d", 900.2)}, -5, 900.2),
        ("i4", [0, 1, 65535], {}, 0, 65535),
        # These tags cannot be true, so they do not count.
        ("u2", [0, 1, 4000], {MAX: ("H", 255)}, 0, 65535),
        ("u2", [7, 7, 7], {MIN: ("H", 7), MAX: ("H", 7)}, 0, 65535),
        ("u2", [0, 1, 4000], {MAX: ("s", "bright")}, 0, 65535),
        ("u1", [0, 1, 255], {MAX: ("H", 65535)}, 0, 255),
        ("f4", [0, 0.3, 1], {SMIN: ("d", -3.4e38), SMAX: ("d", 3.4e38)}, 0, 1),
    ],
)
def test_a_declared_range_says_what_is_black_and_white(path, dtype, samples, tags, black, white):
    extra = [(number, kind, 1, value) for number, (kind, value) in tags.items()]
    tifffile.imwrite(path, np.array([samples], dtype), photometric="minisblack", extratags=extra)
    assert_reads_as(path, (np.array([samples]) - black) / (white - black))


@pytest.mark.parametrize("extra", ["assocalpha", "unassalpha", "unspecified"])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite", "rgb"])
@pytest.mark.parametrize(("dtype", "atol"), [("u2", 2e-7), ("u1", 1 / 255)])
def test_an_extra_sample_is_what_its_tag_says(path, extra, photometric, dtype, atol):
    white = np.iinfo(dtype).max
    samples = np.sort(noise(4 if photometric == "rgb" else 2, white).astype(dtype))
    tifffile.imwrite(path, samples, photometric=photometric, extrasamples=[extra])
    colour, alpha = np.split(samples / white, [-1], 2)
    colour = colour / alpha if extra == "assocalpha" else colour
    colour = 1 - colour if photometric == "miniswhite" else colour
    expected = colour if extra == "unspecified" else colour * alpha + 1 - alpha
    assert_reads_as(path, expected, atol=atol)


def test_deep_inks_take_light_away(path):
    tifffile.imwrite(path, noise(4), photometric="separated")
    left = 1 - noise(4) / 65535
    assert_reads_as(path, left[..., :3] * left[..., 3:])


@pytest.mark.parametrize(("dtype", "white"), [("u2", 65535), ("u1", 255)])
def test_a_palette_may_have_16_bits_or_8(path, dtype, white):
    palette = np.random.default_rng(1).integers(0, white + 1, (3, white + 1), np.uint16)
    samples = noise(1, white)[..., 0].astype(dtype)
    tifffile.imwrite(path, samples, photometric="palette", colormap=palette)
    assert_reads_as(path, palette.T[samples] / white)


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw", "jpeg"])
def test_ycbcr_becomes_rgb(path, compression):
    Image.new("RGB", (8, 8), (250, 120, 10)).convert("YCbCr").save(path, compression=compression)
    assert_reads_as(path, np.full((8, 8, 3), (250, 120, 10)) / 255, atol=4 / 255)


def test_the_first_page_that_is_no_thumbnail_is_read(path):
    with tifffile.TiffWriter(path) as file:
        file.write(np.zeros((2, 2), np.uint8), subfiletype=1)
        file.write(noise(3))
        file.write(noise(3) // 2)
    assert_reads_as(path, noise(3) / 65535)


@pytest.mark.parametrize(
    ("samples", "tags", "cause"),
    [
        (np.array([[0, np.nan]], "f4"), {}, "NaN"),
        (np.array([[-1000, 3000]], "i4"), {}, "-1000 to 3000"),
        (np.array([[0, 1j]], "c8"), {}, r"SampleFormat \(6,\)"),
        (noise(3), {"PhotometricInterpretation": 8}, "PhotometricInterpretation, 8"),
        (noise(3), {"Compression": 7}, "compression, jpeg"),
        (noise(3), {"BitsPerSample": (5, 6, 5)}, r"BitsPerSample \(5, 6, 5\)"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_with_its_cause(path, samples, tags, cause):
    tifffile.imwrite(path, samples)
    overwrite(path, **tags)
    with pytest.raises(ValueError, match=cause):
        read_image(path)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("kept", [20, -10])
def test_a_file_that_is_cut_short_is_refused(path, dtype, kept):
    tifffile.imwrite(path, noise(3).astype(dtype))
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match=r"truncated|cut short"):
        read_image(path)


def test_the_limit_on_pixels_counts_pixels_and_not_bytes(path, monkeypatch):
    tifffile.imwrite(path, noise(3))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 19 * 21)
    assert_reads_as(path, noise(3) / 65535)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 19 * 21 - 1)
    with pytest.raises(ValueError, match="more than 398 pixels"):
        read_image(path)
