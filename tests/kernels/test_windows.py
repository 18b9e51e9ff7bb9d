from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glassgrad.kernels.library import winograd
from glassgrad.nn.functional.windows import lay_out
from glassgrad.ops import convolution, pooling
from tests.kernels.compare import arrays, assert_same, dtypes, runs, widths

often = settings(max_examples=4 * settings.default.max_examples)

CONVOLUTIONS = [f"convolution.{name}" for name in ("forward", "to_input", "to_weight")]
POOLINGS = [
    f"pooling.{name}" for name in ("max_pool", "to_winners", "at_winners", "avg_pool", "avg_unpool")
]


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def layouts(draw, ceil_mode=False):
    size, stride, dilation = draw(pairs(1, 5)), draw(pairs(1, 3)), draw(pairs(1, 2))
    padding = tuple(draw(st.integers(0, n // 2 if ceil_mode else n)) for n in size)
    least = [
        max(1, (n - 1) * d + 1 - 2 * p) for n, d, p in zip(size, dilation, padding, strict=True)
    ]
    image = tuple(side + draw(st.integers(0, 12)) for side in least)
    ceil_mode = ceil_mode and draw(st.booleans())
    return image, lay_out("test", image, size, stride, padding, dilation, ceil_mode)


def check_convolution(both_ways, data, image, windows, batch, channels, filters, groups, dtype):
    x = data.draw(arrays((batch, channels * groups, *image), dtype))
    y = data.draw(arrays((batch, filters * groups, *windows.grid), dtype))
    weight = data.draw(arrays((filters * groups, channels, *windows.size), dtype))
    bias = data.draw(st.none() | arrays((filters * groups,), dtype))
    for function in (
        lambda: convolution.conv(x, weight, bias, windows, groups),
        lambda: convolution.conv_to_input(y, weight, windows, groups, x.shape),
        lambda: convolution.conv_to_weight(x, y, windows, groups),
    ):
        assert_same(*both_ways(function), roundings=64)


@runs(*CONVOLUTIONS)
@often
@given(st.data(), layouts(), st.integers(0, 5), widths, widths, st.integers(1, 3), dtypes)
def test_convolution_and_its_transposes(both_ways, data, layout, batch, c, f, groups, dtype):
    check_convolution(both_ways, data, *layout, batch, c, f, groups, dtype)


@runs(*CONVOLUTIONS)
@given(st.data(), layouts(), st.integers(1, 5), widths, st.integers(1, 2), dtypes)
def test_depthwise_convolution(both_ways, data, layout, batch, groups, filters, dtype):
    check_convolution(both_ways, data, *layout, batch, 1, filters, groups, dtype)


@runs(*CONVOLUTIONS)
@given(st.data(), layouts(), st.integers(1, 3), st.integers(1, 4), st.integers(1, 8), dtypes)
def test_convolution_with_few_filters(both_ways, data, layout, batch, channels, filters, dtype):
    check_convolution(both_ways, data, *layout, batch, channels, filters, 1, dtype)


@runs("convolution.widen", share=0.5)
@given(st.data(), pairs(2, 5), st.integers(1, 4), st.integers(1, 2))
def test_neighbouring_pixels_share_a_vector(both_ways, data, size, channels, filters):
    windows = lay_out("test", (9, 12), size, 1, "same", 1)
    check_convolution(both_ways, data, (9, 12), windows, 2, channels, filters, 1, np.float32)


@runs(*CONVOLUTIONS)
@given(st.data(), pairs(1, 4), st.integers(100, 130), st.integers(150, 200), dtypes)
def test_convolution_of_a_few_pixels_with_many_weights(both_ways, data, image, c, f, dtype):
    check_convolution(both_ways, data, image, lay_out("test", image, 3, 1, 1, 1), 1, c, f, 1, dtype)


@pytest.mark.parametrize(
    ("size", "stride"),
    [(2, 1), (3, 1), (5, 1), ((3, 5), 1), (7, 1), (4, 2), (5, 2), (7, 3), ((6, 8), (1, 2))],
    ids=str,
)
@runs("winograd.forward", "winograd.to_weight", share=0.3)
@given(st.data(), pairs(8, 21), pairs(0, 3), st.integers(1, 16), pairs(14, 70))
def test_winograd_convolution(both_ways, size, stride, data, image, padding, batch, sides):
    windows = lay_out("test", image, size, stride, padding, 1)
    assert winograd.suits(np.empty((64, 32), np.float32), 32, windows._replace(grid=(60, 60)), 1)
    with mock.patch.object(winograd, "_pays", return_value=True):
        check_convolution(both_ways, data, image, windows, batch, *sides, 1, np.float32)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@runs("convolution.forward")
def test_winograd_spreads_no_nan_beyond_the_windows_that_read_it(both_ways, bad):
    x, weight = np.ones((8, 32, 16, 16), np.float32), np.ones((32, 32, 3, 3), np.float32)
    windows = lay_out("test", (16, 16), 3, 1, 1, 1)
    assert winograd.suits(x, 32, windows, 1)
    x[3, 5, 6, 6] = bad
    _, out = both_ways(lambda: convolution.conv(x, weight, None, windows, 1))
    assert np.count_nonzero(~np.isfinite(out)) == 32 * 3 * 3


square = pairs(2, 15).map(lambda image: (image, lay_out("test", image, 2, 2, 0, 1)))


@runs(*POOLINGS)
@often
@given(
    st.data(), layouts(ceil_mode=True) | square, st.integers(0, 3), widths, dtypes, st.booleans()
)
def test_pooling_and_its_adjoints(both_ways, data, layout, batch, channels, dtype, ties):
    image, windows = layout
    x = data.draw(arrays((batch, channels, *image), dtype, ties=ties))
    y = data.draw(arrays((batch, channels, *windows.grid), dtype))
    values = data.draw(arrays(x.shape, dtype))
    divisors = abs(data.draw(arrays(windows.grid, dtype, special=False))) + 1
    peaks, compiled = both_ways(lambda: pooling.max_pool(x, windows))
    assert_same(peaks, compiled, roundings=0)
    for function in (
        lambda: pooling.to_winners(y, x, peaks, windows),
        lambda: pooling.at_winners(values, x, peaks, windows),
        lambda: pooling.avg_pool(x, windows, divisors),
        lambda: pooling.avg_unpool(y, windows, divisors, x.shape),
    ):
        assert_same(*both_ways(function))
