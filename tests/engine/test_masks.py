"""What a mask or an index drops sends no NaN back, and every other NaN still comes through."""

import numpy as np
import pytest

import glassgrad as gg


def gradient(function, values, create_graph=False):
    x = gg.tensor(values, requires_grad=True)
    return gg.autograd.grad(function(x).sum(), x, create_graph=create_graph)[0].tolist()


def overwritten(y, x):
    y = y.clone()
    y[0] = 0
    return y


DROPS = {
    "where": lambda y, x: gg.where(x > 0, y, 0),
    "np.where": lambda y, x: np.where(x <= 0, 0, y),
    "masked_fill": lambda y, x: y.masked_fill(x <= 0, 0),
    "mask": lambda y, x: y[x > 0],
    "slice": lambda y, x: y[1:],
    "integers": lambda y, x: y[[1]],
    "gather": lambda y, x: y.gather(0, gg.tensor([1])),
    "assignment": overwritten,
    "nan_to_num": lambda y, x: y.nan_to_num(),
    "tril": lambda y, x: y.flip(0)[None].tril(),
    "after moves": lambda y, x: gg.cat([y, y]).reshape(2, 2).T.mean(1)[1],
}
SINGULAR = {
    "sqrt": (gg.sqrt, -1.0, 0.25),
    "log": (gg.log, 0.0, 0.25),
    "reciprocal": (lambda x: 16 / x, 0.0, -1),
    "power": (lambda x: x**1.5, -1.0, 3),
    "chain": (lambda x: (x.sqrt() * 2).square().log().exp(), -1.0, 4),
    "quotient": (lambda x: x.square() / x, 0.0, 1),
}


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("drop", DROPS)
@pytest.mark.parametrize("name", SINGULAR)
def test_dropped_element_gets_gradient_zero(name, drop, create_graph):
    function, bad, slope = SINGULAR[name]
    found = gradient(lambda x: DROPS[drop](function(x), x), [bad, 4.0], create_graph)
    assert found == pytest.approx([0, slope])


def test_the_other_branch_of_where_keeps_its_gradient():
    assert gradient(lambda x: gg.where(x > 0, x.sqrt(), x), [-1.0, 4.0]) == [1, 0.25]


def test_entropy_with_a_zero_probability_has_a_finite_gradient():
    with np.errstate(invalid="ignore"):
        found = gradient(lambda p: gg.where(p > 0, p * p.log(), 0), [0.0, 1.0])
    assert found == [0, 1]


def test_overflow_in_a_dropped_branch_does_no_harm():
    found = gradient(lambda x: gg.where(x < 20, x.exp().log1p(), x), [1000.0, 0.0])
    assert found == [1, 0.5]


def test_broadcast_weight_sums_only_what_was_kept():
    data = gg.tensor([np.nan, 2.0, 3.0])
    assert gradient(lambda w: (w * data)[~data.isnan()], 1.0) == 5


def test_second_derivative_is_repaired_too():
    x = gg.tensor([-1.0, 4.0], requires_grad=True)
    (slope,) = gg.autograd.grad(gg.where(x > 0, x.sqrt(), x * x).sum(), x, create_graph=True)
    slope.sum().backward()
    assert x.grad.tolist() == [2, -1 / 32]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: gg.where(x < 9, x.sqrt(), x),
        lambda x: x.sqrt()[0],
        lambda x: x.sqrt() * 0,
        lambda x: (y := x.sqrt())[1:].sum() + y.sum(),
    ],
)
def test_nan_of_an_element_that_is_used_comes_through(function):
    assert np.isnan(gradient(function, [-1.0, 4.0])[0])
