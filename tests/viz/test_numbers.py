import numpy as np
import pytest

from glassgrad.viz.numbers import Scale, heat_map, norm, shade


@pytest.mark.parametrize(
    ("size", "dtype"), [(1e-30, "f4"), (1e30, "f4"), (1e-200, "f8"), (1e200, "f8"), (0, "f4")]
)
def test_a_norm_neither_underflows_nor_overflows(size, dtype):
    assert norm(np.full(100, size, dtype)) == pytest.approx(10 * size, rel=1e-6, abs=0)


def test_a_heat_map_shows_where_a_tensor_is_large():
    array = np.zeros((50, 4, 25))
    array[:10, 0, :10], array[40:, 3, 15:] = -4, 2
    expected = np.zeros((5, 10))
    expected[0, 0], expected[4, 9] = 1, 0.5
    np.testing.assert_array_equal(heat_map(array), expected)


def test_the_scale_is_logarithmic_and_ignores_what_it_cannot_place():
    scale = Scale([1e-8, 1, 0, np.nan, np.inf])
    assert [scale.place(size) for size in (1e-9, 1e-6, 1e-4, 1)] == [0, 0.25, 0.5, 1]


def test_larger_gradients_are_always_darker():
    colours = np.array([list(bytes.fromhex(shade(x)[0][1:])) for x in np.linspace(0, 1, 30)])
    luminance = (colours / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]
    assert (np.diff(luminance) < 0).all()
