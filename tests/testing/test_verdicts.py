"""`benchmarks.checker` runs the specimens on many more seeds."""

import numpy as np
import pytest
from hypothesis.strategies import just

from glassgrad.testing import GradientError, check_gradients, check_vjp, gradcheck, tensors
from tests.testing.specimens import AWKWARD, BUGS, UNSHRUNK


def title(specimen):
    return f"{specimen.kind}: {specimen.name}"


@pytest.mark.parametrize("bug", BUGS, ids=title)
@pytest.mark.slow
def test_a_planted_bug_is_caught(bug):
    with pytest.raises(GradientError, match=r"^(Wrong|Fault)"):
        bug.check(seed=0, max_examples=100, **UNSHRUNK)


@pytest.mark.parametrize("function", AWKWARD, ids=title)
def test_an_awkward_function_raises_no_alarm(function):
    assert function.check().right


def test_a_kink_is_judged_and_a_jump_is_not():
    assert gradcheck(lambda x: x.relu(), np.array(0.0)).kink
    with pytest.raises(GradientError, match="Next to nothing was decided"):
        gradcheck(lambda x: x.floor(), np.array(1.0))


@pytest.mark.parametrize("f", [lambda x: np.log(-1 - x * x), lambda x: 1e30 + x])
def test_a_run_that_decides_nothing_fails(f):
    with pytest.raises(GradientError, match="Next to nothing was decided"):
        check_vjp(f, lambda g, x: g)


def test_a_gradient_dropped_in_float32_is_caught():
    with pytest.raises(GradientError, match="the gradient is dropped"):
        check_vjp(lambda x: np.float32(x * x), lambda g, x: 0 * g, just(np.array(1.3)))


def test_a_kink_that_only_the_formula_has_is_a_fault():
    with pytest.raises(GradientError, match="x == 0, and not beside it"):
        check_gradients(lambda x: x.relu() - (-x).relu())


def test_a_network_that_sits_on_its_kinks_is_not_a_fault():
    w = np.array([[1.0, -1.0]])
    check_gradients(lambda x: (x @ w).relu() @ w.T, tensors((2, 1)))


def test_a_large_input_takes_few_calls_and_one_wrong_element_is_found():
    x, calls = np.random.default_rng(0).normal(size=5_000), []
    check_vjp(lambda x: calls.append(1) or np.sin(x), lambda g, x: g * np.cos(x), just(x))
    assert len(calls) < 300
    wrong = 1 + 0.01 * (np.arange(len(x)) == 4_321)
    with pytest.raises(GradientError) as caught:
        check_vjp(np.sin, lambda g, x: g * np.cos(x) * wrong, just(x), **UNSHRUNK)
    assert caught.value.index == (4_321,)
