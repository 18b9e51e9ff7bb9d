"""Kinks, ties, saturation and long sums."""

import math

import numpy as np
import pytest

import glassgrad as gg

F = gg.nn.functional


def run(function, values):
    x = gg.tensor(values, requires_grad=True)
    y = function(x).sum()
    y.backward()
    return y.item(), x.grad.tolist()


CONVENTIONS = {
    "norm": (gg.norm, [0.0, 0.0], [0, 0]),
    "norm 1": (lambda x: x.norm(1), [0.0, 0.0], [0, 0]),
    "norm 3": (lambda x: x.norm(3), [0.0, 0.0], [0, 0]),
    "norm inf": (lambda x: x.norm(math.inf), [0.0, 0.0], [0, 0]),
    "norm of rows": (lambda x: x.norm(dim=1), [[0.0, 0.0], [0.0, 2.0]], [[0, 0], [0, 1]]),
    "std": (gg.std, [2.0, 2.0], [0, 0]),
    "atan2": (lambda x: gg.atan2(x[0], x[1]), [0.0, 0.0], [0, 0]),
    "prod": (gg.prod, [0.0, 2.0, 3.0], [6, 0, 0]),
    "prod of two zeros": (gg.prod, [0.0, 0.0, 3.0], [0, 0, 0]),
    "cumprod": (lambda x: x.cumprod(0), [2.0, 0.0, 3.0], [1, 8, 0]),
    "power 0": (lambda x: x**0, [0.0], [0]),
    "power of 0": (lambda x: 0**x, [2.0], [0]),
    "relu": (gg.relu, [0.0], [0]),
    "abs": (gg.abs, [0.0], [0]),
    "leaky_relu": (lambda x: F.leaky_relu(x, 0.25), [0.0], [0.25]),
    "prelu": (lambda x: F.prelu(x, gg.tensor([0.25])), [0.0], [0.25]),
    "clamp": (lambda x: x.clamp(0, 1), [0.0, 1.0], [1, 1]),
    "amax": (gg.amax, [1.0, 1.0, 0.0], [0.5, 0.5, 0]),
    "amin": (gg.amin, [1.0, 1.0, 2.0], [0.5, 0.5, 0]),
    "max of all": (gg.max, [1.0, 1.0], [0.5, 0.5]),
    "maximum": (lambda x: gg.maximum(x[0], x[1]), [1.0, 1.0], [0.5, 0.5]),
    "minimum": (lambda x: gg.minimum(x[0], x[1]), [1.0, 1.0], [0.5, 0.5]),
    "max along": (lambda x: x.max(0).values, [1.0, 1.0], [1, 0]),
    "min along": (lambda x: x.min(0).values, [1.0, 1.0], [1, 0]),
    "topk": (lambda x: x.topk(2).values, [1.0, 1.0, 1.0], [1, 1, 0]),
    "max_pool2d": (lambda x: F.max_pool2d(x[None], 2), [[1.0, 1], [1, 1]], [[1, 0], [0, 0]]),
    # Smooth functions get no kink from the maximum or the absolute value that computes them.
    "softplus": (F.softplus, [0.0], [0.5]),
    "logsigmoid": (F.logsigmoid, [0.0], [0.5]),
    "logsumexp": (lambda x: x.logsumexp(0), [3.0, 3.0], [0.5, 0.5]),
    "elu": (F.elu, [0.0], [1]),
    "sinh": (gg.sinh, [0.0], [1]),
}


@pytest.mark.parametrize(("function", "values", "gradient"), CONVENTIONS.values(), ids=CONVENTIONS)
def test_gradient_at_a_kink_or_a_tie(function, values, gradient):
    assert run(function, values)[1] == gradient


def test_padding_never_wins_max_pooling():
    value, gradient = run(lambda x: F.max_pool2d(x, 2, padding=1), [[[-1.0, -math.inf]]])
    assert (value, gradient) == (-math.inf, [[[1, 1]]])
    assert F.max_pool2d([[[-1.0, -2.0]]], 2, padding=1).tolist() == [[[-1, -2]]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.max_pool2d(x[None, None], (1, 3)),
        lambda x: x.max(0).values,
        lambda x: x.topk(1).values,
        lambda x: x.clamp(0, 1),
        lambda x: x.maximum(x.flip(0)),
        gg.amax,
        gg.amin,
        gg.median,
        gg.relu,
        gg.norm,
        gg.std,
        F.leaky_relu,
        F.elu,
    ],
)
def test_nan_comes_out(function):
    assert math.isnan(run(function, [1.0, math.nan, 2.0])[0])


@pytest.mark.parametrize(
    "loss",
    [
        lambda x: -x.softmax(0).log()[0],
        lambda x: -x.softmax(0)[0].log(),
        lambda x: -np.log(x.softmax(0))[0],
        lambda x: -x[None].softmax(1).gather(1, gg.tensor([[0]])).log(),
        lambda x: -x[None].softmax(-1)[range(1), [0]].log(),
        lambda x: -x[None].softmax(1).T.clone().flatten()[0].log(),
        lambda x: -(x.softmax(0).log() * gg.tensor([1.0, 0.0])),
        lambda x: -x.log_softmax(0)[0],
        lambda x: x.logsumexp(0) - x[0],
        lambda x: -(x[0] - x[1]).sigmoid().log(),
        lambda x: -(1 - (x[1] - x[0]).sigmoid()).log(),
    ],
)
def test_log_of_a_saturated_probability_is_exact(loss):
    assert run(loss, [0.0, 200.0]) == (200, [-1, 1])


def test_log_of_a_probability_that_was_changed_uses_its_new_values():
    p = gg.tensor([0.0, 0.0]).softmax(0)
    first = p[:1]
    p *= 2
    assert (p.log().tolist(), first.log().tolist()) == ([0, 0], [0])


@pytest.mark.parametrize(
    "function",
    [gg.sigmoid, gg.tanh, gg.erf, gg.atan, F.softplus, F.silu, F.gelu, F.elu, F.logsigmoid],
)
def test_activations_are_finite_far_out(function):
    value, gradient = run(function, [-1e4, -100.0, 100.0, 1e4])
    assert np.isfinite([value, *gradient]).all()


@pytest.mark.parametrize("function", [gg.expm1, gg.log1p, gg.sinh, gg.tan, gg.asin, gg.erf])
def test_functions_keep_their_digits_near_zero(function):
    slope = 2 / math.sqrt(math.pi) if function is gg.erf else 1
    assert function(gg.tensor(1e-12)).item() / 1e-12 == pytest.approx(slope, rel=1e-6)


def test_softmax_ignores_what_was_masked_with_minus_infinity():
    hidden = gg.tensor([False, False, True])
    found = run(lambda x: x.masked_fill(hidden, -math.inf).softmax(0)[0], [1.0, 1.0, 5.0])
    assert found == (0.5, [0.25, -0.25, 0])


MILLION = 1_000_000


def gradient_of_a_bias(x):
    bias = gg.zeros(2, requires_grad=True)
    (x + bias).backward(x)
    return bias.grad / MILLION


def gradient_of_one_row(x):
    table = gg.zeros(1, 2, requires_grad=True)
    table[np.zeros(MILLION, int)].backward(x)
    return table.grad[0] / MILLION


@pytest.mark.parametrize(
    "mean",
    [
        lambda x: x.mean(0),
        lambda x: x.T.mean(1),
        lambda x: x.sum(0) / MILLION,
        lambda x: x.cumsum(0)[-1] / MILLION,
        lambda x: x.norm(dim=0) / math.sqrt(MILLION),
        lambda x: gg.einsum("ij->j", x) / MILLION,
        lambda x: (x * gg.tensor([[1.0], [-1.0]]).repeat(MILLION // 2, 1)).std(0),
        gradient_of_a_bias,
        gradient_of_one_row,
    ],
)
def test_a_million_float32_rows_add_up_precisely(mean):
    found = mean(gg.full((MILLION, 2), 0.1))
    assert found.dtype is gg.float32
    assert found.tolist() == pytest.approx([0.1, 0.1], rel=1e-5)


def test_variance_survives_a_large_mean():
    assert gg.tensor([1e6, 1e6 + 1, 1e6 + 2]).var().item() == 1


@pytest.mark.parametrize("size", [8, 20_000])
@pytest.mark.parametrize("exponent", [-3, -2, -1, -0.5, 0.5, 3, 4, 5, 6, 7])
def test_powers_and_their_slopes_are_numpys_at_every_size(exponent, size):
    values = np.resize(np.float32([0, -1.7, 0.3, 2.5, -40, 1e-4, np.inf, np.nan]), size)
    x = gg.tensor(values, requires_grad=True)
    y = x**exponent
    y.backward(gg.ones_like(y))
    with np.errstate(all="ignore"):
        exact = values.astype(float)
        np.testing.assert_allclose(y.numpy(), exact**exponent, rtol=1e-6)
        np.testing.assert_allclose(x.grad.numpy(), exponent * exact ** (exponent - 1), rtol=1e-6)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("levels", [3, 10**6], ids=["ties", "no ties"])
@pytest.mark.parametrize("spoiled", [0.0, np.nan])
def test_topk_is_the_start_of_a_sort(largest, levels, spoiled):
    values = np.random.default_rng(0).integers(levels, size=(3, 4000, 2)).astype(np.float32)
    values[1, 7, 0] += spoiled
    x = gg.tensor(values)
    assert gg.equal(x.topk(5, 1, largest).indices, x.argsort(1, largest)[:, :5])


@pytest.mark.parametrize("channels", [1, 200])
@pytest.mark.parametrize(
    "resize",
    [lambda x: F.adaptive_avg_pool2d(x, 4), lambda x: F.interpolate(x, 4, mode="bilinear")],
    ids=["adaptive pooling", "bilinear"],
)
def test_resizing_keeps_a_nan_to_the_outputs_that_read_it(resize, channels):
    x = gg.ones(1, channels, 10, 10)
    x[0, 0, 0, 0] = np.nan
    assert resize(x).isnan().nonzero().tolist() == [[0, 0, 0, 0]]
