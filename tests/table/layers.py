"""Rows for the layers of `nn.functional`. Windows are checked against plain loops."""

import itertools
import math

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.testing import strategies as S
from tests.table.inputs import arrays, extended, integers, moderate, one
from tests.table.row import Row

FLAG = st.booleans()
ERFC = np.vectorize(math.erfc, [float])


def layer(name, arguments, expected, label="", peer=None, **options):
    def call(lib, *values):
        return getattr(lib.nn.functional, name)(*values, **options)

    return Row(name + label, call, arguments, expected, peer)


def by_channel(values, x):
    return np.reshape(values, (-1, *[1] * (x.ndim - 2)))


def reach(size, dilation):
    return (np.array(size) - 1) * dilation + 1


def conv2d(x, weight, bias, stride, padding, dilation, groups):
    spans = reach(weight.shape[2:], dilation)
    if padding == "same":
        pads = [((span - 1) // 2, span // 2) for span in spans]
    else:
        pads = [(pad, pad) for pad in padding]
    x = np.pad(x, [(0, 0), (0, 0), *pads])
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    groups = zip(np.split(windows, groups, 1), np.split(weight, groups), strict=True)
    out = np.concatenate([np.einsum("ncyxij,fcij->nfyx", *group) for group in groups], 1)
    return out if bias is None else out + by_channel(bias, out)


@st.composite
def convolutions(draw, same=False):
    x, weight, bias, stride, padding, dilation, groups = draw(S.plain(S.convolutions()))
    if same:
        stride, padding = (1, 1), "same"
    batch = x[: draw(st.sampled_from([2, 2, 2, 2, 0]))]
    return batch, weight, bias if draw(FLAG) else None, stride, padding, dilation, groups


def padded_by_hand(torch, x, weight, bias, stride, _, dilation, groups):
    # PyTorch's own "same" warns of kernels of even size.
    high, wide = reach(weight.shape[2:], dilation).tolist()
    x = torch.nn.functional.pad(x, ((wide - 1) // 2, wide // 2, (high - 1) // 2, high // 2))
    return torch.nn.functional.conv2d(x, weight, bias, stride, 0, dilation, groups)


def one_row(arguments):
    x, weight, bias, stride, padding, dilation, groups = arguments
    return x[:, :, 0], weight[:, :, 0], bias, stride[1], padding[1], dilation[1], groups


def conv1d(x, weight, bias, stride, padding, dilation, groups):
    flat = x[:, :, None], weight[:, :, None], bias
    return conv2d(*flat, (1, stride), (0, padding), (1, dilation), groups)[:, :, 0]


@st.composite
def transposed(draw):
    _, weight, _, stride, padding, dilation, groups = draw(convolutions())
    x = draw(arrays((draw(st.integers(1, 2)), len(weight), *draw(S.shapes(2, 2, max_side=3)))))
    extra = tuple(draw(st.integers(0, step - 1)) for step in stride)
    sides = reach(x.shape[2:], stride) + reach(weight.shape[2:], dilation) - 1 + extra
    padding = tuple(np.minimum(padding, (sides - 1) // 2).tolist())
    bias = draw(st.none() | arrays(weight.shape[1] * groups))
    return x, weight, bias, stride, padding, extra, groups, dilation


def conv_transpose2d(x, weight, bias, stride, padding, extra, groups, dilation):
    """Each pixel stamps the filters onto the output."""
    (high, wide), filters = reach(weight.shape[2:], dilation), weight.shape[1]
    sides = reach(x.shape[2:], stride) + np.array([high, wide]) - 1 + extra
    out = np.zeros((len(x), filters * groups, *sides))
    for n, channel, row, column in np.ndindex(x.shape):
        first = channel // (len(weight) // groups) * filters
        corner = out[n, first : first + filters, row * stride[0] :, column * stride[1] :]
        stamp = x[n, channel, row, column] * weight[channel]
        corner[:, : high : dilation[0], : wide : dilation[1]] += stamp
    out = out[..., padding[0] : sides[0] - padding[0], padding[1] : sides[1] - padding[1]]
    return out if bias is None else out + by_channel(bias, out)


def places(side, size, stride, pad, dilation, ceil_mode):
    """For each window along one side, the places that it covers, padding included."""
    room = (side + 2 * pad - reach(size, dilation)) / stride
    starts = np.arange((math.ceil(room) if ceil_mode else math.floor(room)) + 1) * stride - pad
    windows = [start + np.arange(size) * dilation for start in starts if start < side]
    return [window[window < side + pad] for window in windows]


def pool(x, combine, rows, columns):
    out = np.zeros((*x.shape[:-2], len(rows), len(columns)))
    for (i, ys), (j, xs) in itertools.product(enumerate(rows), enumerate(columns)):
        real = [
            at[(at >= 0) & (at < side)] for at, side in zip((ys, xs), x.shape[-2:], strict=True)
        ]
        out[..., i, j] = combine(x[..., real[0][:, None], real[1]], len(ys) * len(xs))
    return out


def max_pool2d(x, size, stride, padding, dilation, ceil_mode):
    windows = map(places, x.shape[-2:], size, stride, padding, dilation, [ceil_mode] * 2)
    return pool(x, lambda values, _: values.max((-2, -1)), *windows)


def avg_pool2d(x, size, stride, padding, ceil_mode, count_include_pad):
    def average(values, count):
        return values.sum((-2, -1)) / count if count_include_pad else values.mean((-2, -1))

    return pool(
        x, average, *map(places, x.shape[-2:], size, stride, padding, (1, 1), [ceil_mode] * 2)
    )


@st.composite
def max_poolings(draw):
    x, size, stride, padding = draw(S.plain(S.poolings()))
    dilation = tuple(
        draw(st.integers(1, 2 if side >= 2 * n - 1 else 1))
        for side, n in zip(x.shape[2:], size, strict=True)
    )
    return x if draw(FLAG) else x[0], size, stride, padding, dilation, draw(FLAG)


def adaptive_avg_pool2d(x, counts):
    windows = (
        [np.arange(i * side // count, math.ceil((i + 1) * side / count)) for i in range(count)]
        for side, count in zip(x.shape[-2:], counts, strict=True)
    )
    return pool(x, lambda values, _: values.mean((-2, -1)), *windows)


@st.composite
def dense(draw):
    x = draw(arrays(S.shapes(1, 3, min_side=0)))
    outputs = draw(st.integers(1, 3))
    return x, draw(arrays((outputs, x.shape[-1]))), draw(st.none() | arrays(outputs))


@st.composite
def lookups(draw):
    table = draw(arrays(S.shapes(2, 2)))
    return draw(integers(S.shapes(0, 2, min_side=0), len(table))), table


def look_up(torch, rows, table):
    # PyTorch fails on the second derivative of an embedding of no rows.
    return torch.nn.functional.embedding(rows, table) if rows.numel() else table[rows]


def left_at_zero(name):
    """At 0 glassgrad takes every derivative from the left, and PyTorch only the first."""

    def peer(torch, x, factor):
        nudged = x - 1e-300 * (x == 0).double()
        return getattr(torch.nn.functional, name)(nudged, factor)

    return peer


@st.composite
def slopes(draw):
    x = draw(arrays())
    return x, draw(arrays(x.shape[1] if x.ndim > 1 and x.size and draw(FLAG) else 1))


def prelu(x, slope):
    return np.where(x > 0, x, x * (by_channel(slope, x) if slope.size > 1 else slope[0]))


def standardized(x, axes, mean=None, variance=None):
    mean = x.mean(axes, keepdims=True) if mean is None else mean
    variance = x.var(axes, keepdims=True) if variance is None else variance
    return (x - mean) / np.sqrt(variance + 0.01)


@st.composite
def batches(draw, training):
    x = draw(moderate(S.shapes(2, 4, max_side=3)))
    channels = x.shape[1]
    assume(not training or x.size > channels)
    running = [draw(arrays(channels, 0, 10)).tolist() for _ in range(2)]
    return x, running, *(draw(st.none() | moderate(channels)) for _ in range(2))


def or_ones(torch, weight, bias):
    # PyTorch fails on the second derivative of a norm that has a bias and no weight.
    return torch.ones_like(bias) if weight is None and bias is not None else weight


def normalize_layer(torch, x, last, weight, bias):
    return torch.nn.functional.layer_norm(x, last, or_ones(torch, weight, bias), bias, 0.01)


def batch_norm(training):
    def call(lib, x, running, weight, bias):
        running = [lib.tensor(values, dtype=x.dtype) for values in running]
        return lib.nn.functional.batch_norm(x, *running, weight, bias, training, eps=0.01)

    def expected(x, running, weight, bias):
        known = [] if training else [by_channel(values, x) for values in running]
        out = standardized(x, (0, *range(2, x.ndim)), *known)
        out = out if weight is None else out * by_channel(weight, x)
        return out if bias is None else out + by_channel(bias, x)

    def peer(torch, x, running, weight, bias):
        return call(torch, x, running, or_ones(torch, weight, bias), bias)

    name = "batch_norm in training" if training else "batch_norm in evaluation"
    return Row(name, call, batches(training), expected, peer)


@st.composite
def features(draw):
    last = draw(S.shapes(1, 2))
    x = draw(moderate((*draw(S.shapes(0, 2, min_side=0, max_side=2)), *last)))
    return x, last, *(draw(st.none() | moderate(last)) for _ in range(2))


def layer_norm(x, last, weight, bias):
    out = standardized(x, tuple(range(-len(last), 0)))
    return out * (1 if weight is None else weight) + (0 if bias is None else bias)


def dropping(name, shapes):
    def call(lib, x, p):
        gg.manual_seed(1)
        return getattr(gg.nn.functional, name)(x, p, training=True)

    def factors(x, p):
        """Which elements the seed keeps is glassgrad's own choice; their scale is not."""
        return (call(gg, gg.ones(tuple(x.shape)), p).numpy() != 0) / (1 - p)

    return Row(
        name,
        call,
        st.tuples(arrays(shapes), st.sampled_from([0.5, 0.25, 0.0])),
        lambda x, p: x * factors(x, p),
        lambda torch, x, p: x * torch.tensor(factors(x, p)),
    )


def softplus(x, beta, threshold):
    return np.where(beta * x > threshold, x, np.logaddexp(0, beta * x) / beta)


def tanh_gelu(x):
    return x / (1 + np.exp(-2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


FACTORS = st.sampled_from([1.0, 0.2, 2.0])

ROWS = [
    layer("conv2d", convolutions(), conv2d),
    Row(
        "conv2d with the same size",
        lambda lib, *values: lib.nn.functional.conv2d(*values),
        convolutions(same=True),
        conv2d,
        padded_by_hand,
    ),
    layer("conv1d", convolutions().map(one_row), conv1d),
    layer("conv_transpose2d", transposed(), conv_transpose2d),
    layer("max_pool2d", max_poolings(), max_pool2d),
    layer("avg_pool2d", extended(S.plain(S.poolings()), FLAG, FLAG), avg_pool2d),
    layer(
        "adaptive_avg_pool2d",
        st.tuples(arrays(S.shapes(3, 4)), S.shapes(2, 2)),
        adaptive_avg_pool2d,
    ),
    layer("linear", dense(), lambda x, w, bias: x @ w.T + (0 if bias is None else bias)),
    layer("embedding", lookups(), lambda rows, table: table[rows], peer=look_up),
    batch_norm(training=True),
    batch_norm(training=False),
    layer("layer_norm", features(), layer_norm, peer=normalize_layer, eps=0.01),
    dropping("dropout", S.shapes(0, 4, min_side=0, max_side=3)),
    dropping("dropout2d", S.shapes(4, 4, max_side=3)),
    layer("leaky_relu", extended(one(), FACTORS), lambda x, slope: np.where(x > 0, x, slope * x)),
    layer("prelu", slopes(), prelu, peer=left_at_zero("prelu")),
    layer(
        "elu",
        extended(one(), FACTORS),
        lambda x, a: np.where(x > 0, x, a * np.expm1(x)),
        peer=left_at_zero("elu"),
    ),
    layer("gelu", one(), lambda x: x / 2 * ERFC(-x / math.sqrt(2))),
    layer("gelu", one(), tanh_gelu, " by tanh", approximate="tanh"),
    layer("silu", one(), lambda x: x / (1 + np.exp(-x))),
    layer("softplus", extended(one(), FACTORS, st.sampled_from([20.0, 1.75])), softplus),
    layer("logsigmoid", one(), lambda x: -np.logaddexp(0, -x)),
]
