"""Every row of the table of ops on zeros, constants, sparse data, extreme sizes and infinities.

A result may be off by a few roundings of itself, and by as much as a few roundings of the inputs
would move it. Float16 and float32 are held against float64, and float64 against long double.
"""

import sys
from functools import cache, partial
from importlib.util import find_spec
from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import glassgrad as gg
from glassgrad.kernels import dispatch
from tests.table import TABLE
from tests.table.row import as_tensors

pytestmark = pytest.mark.slow

HAS_KERNELS = bool(find_spec("numba"))
ROUNDINGS = 64
NEAR_THE_LIMIT = "huge", "squares overflow", "tiny"

# These rows string several functions together, so what they hand on must fit the dtype as well.
CHAINS = {
    "with numbers", "one tensor twice", "add with alpha", "nan_to_num", "log of sigmoid", "to",
    "log of softmax", "linalg.norm", "roll", "split", "chunk", "unbind", "write through a view",
    "parts of a table", "RNNCell", "GRUCell", "LSTMCell", "RNN", "GRU", "LSTM",
    "MultiheadAttention", "TransformerEncoderLayer", "TransformerDecoderLayer",
    "Conv2d with mirrored edges", "scaled_dot_product_attention",
}  # fmt: skip
# Where a result nears 1 in size, the slope is 1 less that or its square: right to a rounding of g.
SATURATING = {
    "tanh", "sigmoid", "softmax", "log_softmax", "binary_cross_entropy_of_sigmoid",
    "cosine_similarity_loss", "normalize", "cosine_similarity", "batch_norm in training",
    "layer_norm", "group_norm", "InstanceNorm2d",
}  # fmt: skip
# Each term of these sums must fit the dtype, also if the terms would cancel.
SUMS_OF_PRODUCTS = {
    "matmul", "mm", "bmm", "mv", "dot", "einsum", "linear", "conv1d", "conv2d", "conv_transpose2d",
    "conv2d with the same size", "batch_norm in training", "batch_norm in evaluation", "layer_norm",
    "addcmul", "addcdiv", "scatter_add", "mape_loss", "group_norm", "InstanceNorm2d",
}  # fmt: skip
# So must each example's loss in float64, which has no wider dtype to turn to.
LOSSES = {row.name for row in TABLE if "loss" in row.name or "entropy" in row.name}
# An infinity makes these inf - inf, inf / inf or 0 * inf, which is NaN.
INDETERMINATE = {
    "batch_norm in training", "layer_norm", "std", "var with no correction", "softmax",
    "log_softmax", "mape_loss", "prelu", "conv1d", "conv2d", "conv2d with the same size",
    "conv_transpose2d", "group_norm", "InstanceNorm2d",
}  # fmt: skip


def is_float(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def patterns(dtype):
    """Functions from an argument of the row, whose signs they keep, to other values."""
    info = np.finfo(dtype)
    most, least = float(info.max), float(info.tiny)

    def sized(size):
        return lambda x, rng: np.where(x < 0, -size, size) * rng.uniform(0.3, 1, x.shape)

    def some(change):
        return lambda x, rng: np.where(rng.random(x.shape) < 0.4, change(x, rng), x)

    return {
        "as drawn": lambda x, rng: x,
        "zeros": lambda x, rng: 0 * x,
        "constant": lambda x, rng: 0 * x + 0.1,
        "large constant": lambda x, rng: 0 * x + 1234.567,
        "sparse": some(lambda x, rng: 0 * x),
        "saturating": sized(30),
        "squares overflow": sized(4 * most**0.5),
        "squares underflow": sized(least**0.5 * float(info.eps) ** 0.6),
        "huge": sized(most),
        "tiny": sized(8 * least),
        "some huge": some(sized(most**0.7)),
        "some tiny": some(sized(least**0.7)),
    }


def changed(arguments, change, dtype):
    rng = np.random.default_rng(0)
    return [
        np.asarray(change(x, rng), dtype).astype(np.float64) if is_float(x) else x
        for x in arguments
    ]


def nudged(arguments, seed, size):
    if not size:
        return arguments
    rng = np.random.default_rng(seed)
    return [
        np.asarray(x * (1 - size * rng.integers(0, 3, x.shape))) if is_float(x) else x
        for x in arguments
    ]


@cache
def upstream(shape):
    return np.random.default_rng(0).integers(4, 9, shape) / 8


def results(row, arguments, dtype, seed=0, nudge=0):
    """The value and the gradients, in float64."""
    inputs = as_tensors(gg, nudged(arguments, seed, nudge), dtype)
    out = row.call(gg, *inputs)
    assert out.dtype == dtype
    if out.requires_grad:
        out.backward(*nudged([np.asarray(upstream(out.shape))], seed + 99, nudge))
    grads = [x.grad for x in inputs if gg.is_tensor(x) and x.grad is not None]
    return [each.numpy().astype(np.float64) for each in (out, *grads)]


def in_domain(row, arguments):
    try:
        return results(row, arguments, np.float64)
    except ValueError:
        return None


def check_close(found, exact, slack, dtype, where, loud=False):
    """Where the exact result is in the dtype's range. With `loud`, NaN or an infinity will do.

    `slack()` is what more is allowed. It is costly to find, and most results need none of it.
    """
    info = np.finfo(dtype)
    own = ROUNDINGS * max(np.finfo(np.float32).eps, info.eps / 16) if info.bits < 64 else 1e-12
    floor = info.smallest_subnormal if info.bits == 16 else 1024 * info.tiny

    def wrong(more):
        allowed = float(own) * abs(exact) + more + float(floor)
        beyond = (abs(exact) + allowed < float(info.max)) & ~(abs(found - exact) <= allowed)
        return beyond & (np.isfinite(found) | (not loud))

    if wrong(0).any():
        at = wrong(slack())
        assert not at.any(), f"{where}: {found[at][:3]} for {exact[at][:3]}"


def examples(row, check):
    @settings(max_examples=settings.default.max_examples // 5, phases=[Phase.generate])
    @given(row.arguments)
    def run(arguments):
        with np.errstate(all="ignore"):
            check(arguments)

    run()


def in_every_pattern(row, dtype, check):
    def run(drawn):
        for name, change in patterns(dtype).items():
            check(changed(drawn, change, dtype), name)

    examples(row, run)


def results_both_ways(row, arguments, dtype):
    """As small arrays are computed, and then as large ones are."""
    for threshold in [sys.maxsize, 0][: 1 + HAS_KERNELS]:
        with mock.patch.object(dispatch, "threshold", threshold):
            found = results(row, arguments, dtype)
        yield found


@pytest.fixture(autouse=True)
def _references_take_no_kernels(monkeypatch):
    monkeypatch.setattr(dispatch, "threshold", sys.maxsize)


every_row = pytest.mark.parametrize(
    "row", [row for row in TABLE if row.name not in CHAINS], ids=lambda row: row.name
)


@every_row
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_values_and_gradients_are_those_of_float64(row, dtype):
    nudge = ROUNDINGS * float(np.finfo(np.float32).eps)

    def check(arguments, pattern):
        if not (exact := in_domain(row, arguments)):
            return

        @cache
        def near():
            return [results(row, arguments, np.float64, seed, nudge) for seed in range(6)]

        def slack(at):
            moved = 4 * np.max([abs(other[at] - exact[at]) for other in near()], 0)
            if at and row.name in SATURATING:
                moved += nudge * np.max(abs(exact[at]), initial=1)
            return moved

        loud = row.name in SUMS_OF_PRODUCTS and pattern in NEAR_THE_LIMIT and dtype != np.float16
        in_range = np.all(abs(exact[0]) < np.finfo(dtype).max)  # If not, no gradient is defined.
        for found in results_both_ways(row, arguments, dtype):
            for at in range(len(found) if in_range else 1):
                where = pattern, at, arguments
                check_close(found[at], exact[at], partial(slack, at), dtype, where, loud)

    in_every_pattern(row, dtype, check)


@every_row
@pytest.mark.skipif(np.finfo(np.longdouble).maxexp < 2**14, reason="needs a wider float")
def test_float64_has_the_range_of_a_wider_float(row):
    def exactly(arguments):
        wide = [x.astype(np.longdouble) if is_float(x) else x for x in arguments]
        return np.asarray(row.expected(*wide), np.longdouble)

    def check(arguments, pattern):
        if not in_domain(row, arguments):
            return
        if row.name == "binary_cross_entropy" and np.min(arguments[0]) < np.exp(-100):
            return  # By its definition its logarithm stops at -100.
        exact = exactly(arguments)

        def slack():
            near = [exactly(nudged(arguments, seed, 1e-13)) for seed in range(6)]
            return 4 * np.max(abs(near - exact), 0)

        loud = row.name in SUMS_OF_PRODUCTS | LOSSES and pattern in NEAR_THE_LIMIT
        for found in results_both_ways(row, arguments, np.float64):
            check_close(found[0], exact, slack, np.float64, (pattern, arguments), loud)

    in_every_pattern(row, np.float64, check)


@every_row
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_an_infinity_gives_the_limit_where_there_is_one(row, dtype):
    def check(drawn, at, sign):
        def with_value(value):
            arguments = changed(drawn, lambda x, rng: x + rng.uniform(0.01, 0.04, x.shape), dtype)
            arguments[at].flat[0] = sign * value
            return arguments

        far, farther = (in_domain(row, with_value(value)) for value in (1e100, 1e150))
        arguments = with_value(np.inf)
        if not (far and farther and in_domain(row, arguments)):
            return
        for found in results_both_ways(row, arguments, dtype):
            for result, (value, first, second) in enumerate(zip(found, far, farther, strict=True)):
                settled = abs(first - second) <= 1e-9 * abs(second) + 1e-40
                limit = np.where(settled, second, np.nan)
                loud = row.name in INDETERMINATE or (result and not np.isfinite(found[0]).all())
                slack = partial(np.multiply, 1e-3, 1 + abs(limit))
                check_close(value, limit, slack, dtype, (result, arguments), loud)

    def in_every_place(drawn):
        for at, x in enumerate(drawn):
            if is_float(x) and x.size:
                check(drawn, at, 1)
                check(drawn, at, -1)

    examples(row, in_every_place)
