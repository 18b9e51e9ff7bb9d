"""A convolution's results are within 1e-4 of the summed sizes of their own terms."""

from unittest import mock

import numpy as np
import pytest

import glassgrad as gg
import glassgrad.nn.functional as F
from glassgrad import nn
from glassgrad.data import Digits
from glassgrad.kernels.library import mending, winograd
from glassgrad.nn.functional.windows import lay_out
from glassgrad.ops.convolution import conv, conv_to_input, conv_to_weight
from tests.kernels.compare import runs, watching


def images(rng, shape):
    def pixels(share):
        return rng.random((shape[0], 1, *shape[2:])) < share

    def with_outliers(usual, outliers):
        return np.where(pixels(0.03), outliers * 10 ** (5 * rng.random(pixels(1).shape)), usual)

    sparse = rng.random(shape) * (rng.random(shape) < 0.02)
    return {
        "dense": rng.normal(size=shape),
        "sparse": sparse,
        "tiny and sparse": sparse * 1e-25,
        "mask with holes": np.ones(shape) * pixels(0.15),
        "even columns": rng.normal(size=shape) * (np.arange(shape[3]) % 2 == 0),
        "random outliers": with_outliers(rng.normal(size=shape), rng.normal(size=shape)),
        "constant outliers": with_outliers(np.full(shape, 0.7), 1),
        "positive outliers": with_outliers(rng.random(shape), rng.random(shape)),
    }


def filters(rng, shape):
    count, channels, *size = shape
    taps = np.arange(np.prod(size)).reshape(size)
    halves = np.where(np.arange(channels) < channels / 2, 1, -1)[:, None, None]
    return {
        "dense": rng.normal(size=shape),
        "constant": np.ones(shape) * rng.random((count, 1, 1, 1)),
        "causal": np.ones(shape) * (taps < taps.size // 2),
        "sparse": rng.random(shape) * (rng.random(shape) < 0.1),
        "identity": np.eye(count, channels)[..., None, None] * (taps == taps.size // 2),
        "cancelling halves": rng.random((count, 1, *size)) * halves,
    }


def check(product, firsts, seconds):
    for first_name, first in firsts.items():
        for second_name, second in seconds.items():
            a, b = first.astype(np.float32), second.astype(np.float32)
            with mock.patch.multiple(winograd, _pays=lambda *_: True, MOST_MENDED=1):
                found = product(a, b)
            a, b = a.astype(float), b.astype(float)
            allowed = (
                1e-4 * product(abs(a), abs(b)) + np.finfo(np.float32).smallest_subnormal * 2**12
            )
            wrong = abs(found - product(a, b)) > allowed * (product(abs(a), abs(b)) > 0)
            assert not wrong.any(), (first_name, second_name)


layers = pytest.mark.parametrize(
    ("channels", "size", "stride"), [(32, 3, 1), (130, 3, 1), (17, 5, 1), (24, 7, 1), (32, 5, 2)]
)


@layers
@runs("winograd.forward", share=1)
def test_outputs_and_the_gradient_of_the_input(channels, size, stride):
    rng, shape = np.random.default_rng(0), (3, channels, 14, 17)
    windows = lay_out("test", shape[2:], size, stride, size // 2, 1)
    weights = filters(rng, (19, channels, size, size))
    check(lambda x, w: conv(x, w, None, windows, 1), images(rng, shape), weights)
    gradients = images(rng, (3, 19, *windows.grid))
    check(lambda y, w: conv_to_input(y, w, windows, 1, shape), gradients, weights)


def test_copies_of_a_channel_are_found_among_the_phases_of_a_stride():
    sizes = np.tile(np.float32([[9], [6], [5], [4]]), (8, 1))
    before = sizes.copy()
    mending.allow_for_copies(sizes)
    assert (sizes >= 7**2 * before).all()


@layers
@runs("winograd.to_weight")  # It leaves the sparsest to the direct product.
def test_the_gradient_of_the_weights(channels, size, stride):
    rng, windows = np.random.default_rng(0), lay_out("test", (14, 17), size, stride, size // 2, 1)
    inputs, gradients = images(rng, (3, channels, 14, 17)), images(rng, (3, 19, *windows.grid))
    check(lambda x, y: conv_to_weight(x, y, windows, 1), inputs, gradients)


@runs("winograd.forward", "winograd.to_weight", share=1)
def test_dense_data_keeps_the_method_in_every_direction():
    x = gg.randn(16, 32, 16, 16, requires_grad=True)
    F.max_pool2d(nn.Conv2d(32, 64, 3, padding=1)(x.relu()), 2).square().sum().backward()
    assert x.grad.any()


def test_a_few_weights_with_no_terms_are_mended_without_giving_up_the_method():
    x, y = np.random.default_rng(0).normal(size=(2, 8, 64, 16, 16)).astype(np.float32)
    x[:, 3] = 0
    x[5, 3, 0, 0] = 1  # No window has this corner under its last row or column.
    check_found = runs("winograd.to_weight", share=1)(conv_to_weight)
    found = check_found(x, y, lay_out("test", (16, 16), 3, 1, 1, 1), 1)[:, 3]
    assert not found[:, 2].any()
    assert not found[:, :, 2].any()
    np.testing.assert_allclose(found[:, :2, :2], y[5, :, 1::-1, 1::-1], rtol=mending.TOLERANCE)


sizes = pytest.mark.parametrize("batch", [1, 16], ids=["direct", "winograd"])


@sizes
def test_a_hole_in_a_mask_gives_exactly_the_bias(batch):
    mask, bias = gg.ones(batch, 32, 16, 16), gg.randn(32)
    mask[..., 3:10, 5:12] = 0
    assert not F.conv2d(mask, gg.ones(32, 32, 3, 3), padding=1)[..., 4:9, 6:11].any()
    out = F.conv2d(mask, gg.randn(32, 32, 3, 3), bias, padding=1)
    assert (out[..., 4:9, 6:11] == bias[:, None, None]).all()


@sizes
def test_a_causal_filter_sends_no_gradient_to_the_future(batch):
    x, weight = gg.randn(batch, 32, 16, 16, requires_grad=True), gg.randn(32, 32, 3, 3)
    weight.view(32, 32, 9)[..., 4:] = 0
    F.conv2d(x, weight, padding=1)[..., 6, 6].sum().backward()
    assert not x.grad.flatten(2)[..., 6 * 16 + 6 :].any()
    assert x.grad[..., 5, 5:8].all()


@sizes
def test_terms_that_are_not_negative_give_no_negative_sum(batch):
    x, weight = (gg.rand(n) * (gg.rand(n) < 0.05) for n in [(batch, 32, 16, 16), (32, 32, 3, 3)])
    assert not F.conv2d(x, weight, padding=1).sqrt().isnan().any()


def test_zero_biases_get_their_gradient_on_images_with_a_black_background():
    pixels = F.pad(Digits()[:16][0], (10,) * 4)
    layers = [nn.Conv2d(channels, 32, 3, padding=1) for channels in (1, 32, 32)]
    model = nn.Sequential(*[part for layer in layers for part in (layer, nn.ReLU())])
    grads = []
    for dtype in gg.float32, gg.float64:
        model.to(dtype).zero_grad()
        for layer in layers:
            nn.init.zeros_(layer.bias)
        model(pixels).sum().backward()
        grads.append([layer.bias.grad.numpy() for layer in layers])
    np.testing.assert_allclose(*grads, rtol=1e-3)


def test_when_most_outputs_need_mending_the_direct_product_takes_over():
    rng, shape = np.random.default_rng(0), (8, 32, 16, 16)
    x, weight = np.float32(rng.normal(size=shape)), np.float32(rng.normal(size=(32, 32, 3, 3)))
    windows = lay_out("test", shape[2:], 3, 1, 1, 1)
    with watching("winograd.forward") as calls:
        usual, tiny = (conv(x * 2.0**n, weight, None, windows, 1) for n in (0, -100))
    assert calls["winograd.forward"] == [True, False]
    np.testing.assert_allclose(tiny * 2.0**100, usual, atol=1e-3)


@runs("mending._lines_in_use")
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (5, 2)])
def test_the_weights_of_rarely_active_units(size, stride):
    rng, shape = np.random.default_rng(0), (6, 32, 40, 40)
    windows = lay_out("test", shape[2:], size, stride, size // 2, 1)

    def some_rare(shape):
        shares = np.where(np.arange(32) % 8, 0.5, 0.002)[:, None, None]
        return {"rare": rng.normal(size=shape) * (rng.random(shape) < shares)}

    with watching("winograd.to_weight") as calls:
        sides = some_rare(shape), some_rare((6, 32, *windows.grid))
        check(lambda x, y: conv_to_weight(x, y, windows, 1), *sides)
    assert calls["winograd.to_weight"] == [True]
