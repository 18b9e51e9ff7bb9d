"""Random tensors."""

import numpy as np
import pytest

import glassgrad as gg

N = 20_000
# Each with its mean and standard deviation.
DRAWS = {
    "rand": (lambda **given: gg.rand(N, **given), 0.5, 12**-0.5),
    "randn": (lambda **given: gg.randn(size=(N,), **given), 0, 1),
    "randn_like": (lambda **given: gg.randn_like(gg.ones(N), **given), 0, 1),
    "randint": (lambda **given: gg.randint(2, 4, (N,), **given), 2.5, 0.5),
    "randint by name": (lambda **given: gg.randint(low=2, high=4, size=(N,), **given), 2.5, 0.5),
    "randint_like": (lambda **given: gg.randint_like(gg.ones(N), 2, **given), 0.5, 0.5),
    "randperm": (lambda **given: gg.randperm(N, **given) / N, 0.5, 12**-0.5),
    "normal": (lambda **given: gg.normal(3, 0.5, (N,), **given), 3, 0.5),
    "normal of tensors": (lambda **given: gg.normal(gg.ones(N), 0.5, **given), 1, 0.5),
    "bernoulli": (lambda **given: gg.bernoulli(gg.full((N,), 0.2), **given), 0.2, 0.4),
    "bernoulli_": (lambda **given: gg.empty(N).bernoulli_(0.2, **given), 0.2, 0.4),
    "uniform_": (lambda **given: gg.empty(N).uniform_(-1, 1, **given), 0, 3**-0.5),
    "normal_": (lambda **given: gg.empty(N).normal_(3, 0.5, **given), 3, 0.5),
    "multinomial": (lambda **given: gg.multinomial([0, 8, 2, 0], N, True, **given), 1.2, 0.4),
    "multinomial of rows": (
        lambda **given: gg.tensor([0.0, 8, 2, 0]).expand(N, 4).multinomial(2, **given)[:, 0],
        1.2,
        0.4,
    ),
}


@pytest.mark.parametrize(("draw", "mean", "std"), DRAWS.values(), ids=DRAWS)
def test_draws_have_their_distribution_and_follow_their_seed(draw, mean, std):
    x = draw()
    assert x.dtype in (gg.float32, gg.int64)
    assert [x.mean().item(), x.std().item()] == pytest.approx([mean, std], abs=4 * std / N**0.5)
    assert not gg.equal(draw(), x)
    gg.manual_seed(0)
    assert gg.equal(draw(generator=gg.Generator().manual_seed(0)), x)
    assert gg.equal(draw(), x)


def test_multinomial_without_replacement_repeats_nothing():
    drawn = gg.multinomial(gg.tensor([1e-30, 0, 5, 1]).expand(100, 4), 3)
    assert drawn.sort().values.tolist() == [[0, 2, 3]] * 100


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: gg.multinomial([-1.0, 2.0], 1), "softmax"),
        (lambda: gg.multinomial([np.nan, 2.0], 1), "finite"),
        (lambda: gg.multinomial([0.0, 2.0], 2), "above 0"),
        (lambda: gg.bernoulli([1.5]), "0 to 1"),
        (lambda: gg.rand_like(gg.arange(2)), "dtype"),
        (lambda: gg.randint(3, 4), "size"),
    ],
)
def test_impossible_draws_raise(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw()


def test_a_lower_bound_alone_is_not_taken_for_the_upper():
    with pytest.raises(TypeError, match="randint"):
        gg.randint(low=3, size=(2,))


def test_a_draw_around_a_learned_mean_has_no_gradient():
    assert not gg.normal(gg.ones(2, requires_grad=True), 1).requires_grad
