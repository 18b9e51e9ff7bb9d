"""Rows for the layers that pad, shuffle, unpool or standardise feature maps."""

import numpy as np
from hypothesis import strategies as st

from tests.table.inputs import arrays, moderate, one
from tests.table.layers import by_channel, conv2d, layer, standardized
from tests.table.row import Row
from tests.table.sequences import SIDE, SMALL, with_weights

IMAGES = st.tuples(SMALL, SMALL, st.integers(2, 3), st.integers(2, 3))


def padding(name, mode, *more, sides=2):
    def expected(x, widths):
        pairs = np.resize(widths, (sides, 2))[::-1].tolist()
        fill = {"constant_values": more[0]} if more else {}
        return np.pad(x, [(0, 0)] * (4 - sides) + pairs, mode, **fill)

    def call(lib, x, widths):
        return getattr(lib.nn, name)(widths, *more)(x)

    width = st.integers(0, 1)
    return Row(
        name, call, st.tuples(arrays(IMAGES), width | st.tuples(*[width] * 2 * sides)), expected
    )


@st.composite
def grouped(draw):
    groups = draw(SMALL)
    channels = groups * draw(SMALL)
    x = draw(moderate((draw(SMALL), channels, 2, *draw(st.lists(SMALL, max_size=1)))))
    return x, groups, draw(moderate(channels)), draw(moderate(channels))


def group_norm(x, groups, weight, bias):
    out = standardized(x.reshape(len(x), groups, -1), 2).reshape(x.shape)
    return out * by_channel(weight, x) + by_channel(bias, x)


@st.composite
def instances(draw):
    x = draw(moderate(IMAGES))
    return x, draw(moderate(x.shape[1])), draw(moderate(x.shape[1]))


def instance_norm(lib, x, *weights):
    return with_weights(lib, lib.nn.InstanceNorm2d(x.shape[1], 0.01, affine=True), weights, x)


@st.composite
def shuffles(draw):
    factor = draw(SMALL)
    return draw(arrays((draw(SMALL), draw(SMALL) * factor**2, draw(SMALL), draw(SIDE)))), factor


def pixel_shuffle(x, r):
    out = np.zeros((len(x), x.shape[1] // r**2, x.shape[2] * r, x.shape[3] * r))
    for row, column in np.ndindex(r, r):
        out[..., row::r, column::r] = x[:, row * r + column :: r * r]
    return out


def pool_and_back(lib, x):
    peaks, indices = lib.nn.MaxPool2d(2, return_indices=True)(x)
    return lib.nn.MaxUnpool2d(2)(peaks, indices, output_size=x.shape)


def only_peaks(x):
    out = np.zeros_like(x)
    for n, c, row, column in np.ndindex(*x.shape[:2], x.shape[2] // 2, x.shape[3] // 2):
        window = n, c, slice(2 * row, 2 * row + 2), slice(2 * column, 2 * column + 2)
        out[window].flat[x[window].argmax()] = x[window].max()
    return out


def mirrored_convolution(lib, x, weight):
    convolution = lib.nn.Conv2d(
        x.shape[1], 1, (3, 2), 1, "same", bias=False, padding_mode="reflect"
    )
    return with_weights(lib, convolution, [weight.expand(1, x.shape[1], 3, 2)], x)


def mirrored_by_hand(x, weight):
    x = np.pad(x, [(0, 0), (0, 0), (1, 1), (0, 1)], "reflect")
    return conv2d(
        x, np.broadcast_to(weight, (1, x.shape[1], 3, 2)), None, (1, 1), (0, 0), (1, 1), 1
    )


ROWS = [
    padding("ZeroPad2d", "constant"),
    padding("ConstantPad2d", "constant", 1.5),
    padding("ConstantPad1d", "constant", -2.0, sides=1),
    padding("ReflectionPad2d", "reflect"),
    padding("ReplicationPad2d", "edge"),
    layer("group_norm", grouped(), group_norm, eps=0.01),
    Row("InstanceNorm2d", instance_norm, instances(), lambda x, *p: group_norm(x, x.shape[1], *p)),
    layer("pixel_shuffle", shuffles(), pixel_shuffle),
    layer("relu6", one() | st.just((np.array([0.0, 6.0, 5.0]),)), lambda x: x.clip(0, 6)),
    Row(
        "MaxUnpool2d",
        pool_and_back,
        st.tuples(arrays(st.tuples(SMALL, SMALL, *[st.integers(2, 5)] * 2))),
        only_peaks,
    ),
    Row(
        "Conv2d with mirrored edges",
        mirrored_convolution,
        st.tuples(moderate(IMAGES), moderate((3, 2))),
        mirrored_by_hand,
    ),
]
