"""Random functions: one set of draws within an example, and others in the next."""

import random

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.autograd import Function
from glassgrad.testing import GradientError, arrays, check_gradients, check_vjp, gradcheck
from tests.testing.specimens import UNSHRUNK

# ruff: noqa: NPY002

COINS = {
    "NumPy": lambda: np.random.rand(),
    "Python": lambda: random.random(),
    "glassgrad": lambda: gg.rand(()).item(),
}


def masked(x):
    return x * (np.random.rand(*x.shape) > 0.5)


def unmasked(g, x):
    return g


def stochastic_depth(coin, remembers):
    class Skipped(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.kept = coin() > 0.2
            return x * ctx.kept

        @staticmethod
        def backward(ctx, g):
            return g * ctx.kept if remembers else g

    return Skipped


def test_a_forgotten_mask_is_caught_and_the_test_to_paste_has_its_draws():
    check_vjp(masked, lambda g, x: masked(g), arrays((4,)))
    with pytest.raises(GradientError, match=r"draws=\d+\)") as error:
        check_vjp(masked, unmasked, arrays((4,)), **UNSHRUNK)
    names = {}
    exec(str(error.value).partition("A test that repeats it:")[2], names)
    with pytest.raises(GradientError):
        names["test_masked_gradient"]()
    check_vjp(masked, unmasked, arrays((4,)), draws=0)  # That seed keeps all four.


@pytest.mark.parametrize("coin", COINS.values(), ids=COINS)
@pytest.mark.parametrize(
    "check", [lambda fn: check_gradients(fn, **UNSHRUNK), lambda fn: gradcheck(fn, np.ones(2))]
)
@pytest.mark.slow
def test_stochastic_depth_is_checked_both_ways(coin, check):
    assert check(stochastic_depth(coin, True)).right
    with pytest.raises(GradientError, match="Wrong gradient"):
        check(stochastic_depth(coin, False))


def test_the_programs_own_streams_are_left_alone():
    def draws(checking):
        gg.manual_seed(1), np.random.seed(1), random.seed(1)
        if checking:
            gradcheck(lambda x: x * sum(coin() for coin in COINS.values()), np.ones(2))
        return [coin() for coin in COINS.values()]

    assert draws(True) == draws(False)
