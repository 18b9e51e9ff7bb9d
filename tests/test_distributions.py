import numpy as np
import pytest

import glassgrad as gg
from glassgrad.distributions import Categorical, Normal

VALUES = np.random.default_rng(0).uniform(0.2, 2, (2, 3))
CASES = {
    "probs": (lambda d, x: d.Categorical(x), [[0, 2], [1, 1], [2, 0]]),
    "logits": (lambda d, x: d.Categorical(logits=x), 1),
    "softmax": (lambda d, x: d.Categorical(x.softmax(1)), [2.0, 0.0]),
    "normal": (lambda d, x: d.Normal(x[0], x[1]), [[0.5], [-3.0]]),
    "normal with a number": (lambda d, x: d.Normal(x, 0.3), 1.0),
}


@pytest.mark.parametrize("name", CASES)
def test_log_probabilities_entropies_and_their_gradients_are_pytorchs(torch, name):
    def results(lib):
        x = lib.tensor(VALUES, requires_grad=True)
        law = CASES[name][0](lib.distributions, x)
        parts = law.log_prob(lib.tensor(CASES[name][1])), law.entropy()
        sum(part.sum() for part in parts).backward()
        return [t.detach().numpy() for t in (*parts, x.grad, law.sample((4, 5)) * 0)]

    for found, expected in zip(results(gg), results(torch), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-7, strict=True)


def test_samples_follow_their_distributions():
    classes = Categorical(gg.tensor([[1.0, 0, 3], [0, 1, 0]])).sample((4000,))
    shares = gg.nn.functional.one_hot(classes).float().mean(0)
    assert shares.allclose(gg.tensor([[0.25, 0, 0.75], [0, 1, 0]]), atol=0.03)
    loc, scale = gg.tensor([5.0, 2.0], requires_grad=True)
    draws = Normal(loc, scale).rsample((4000,))
    assert (draws.mean().item(), draws.std().item()) == pytest.approx((5, 2), abs=0.15)
    assert gg.autograd.grad(draws.mean(), loc)[0].item() == pytest.approx(1, abs=1e-4)
    assert not Normal(loc, scale).sample().requires_grad


@pytest.mark.parametrize(
    ("make", "values"),
    [
        (Categorical, [0.5, 0.5, 0.0]),
        (lambda x: Categorical(logits=x), [1.0, 1.0, -np.inf]),
        (lambda x: Categorical(x.softmax(0)), [1.0, 1.0, -200.0]),
    ],
)
def test_an_impossible_class_spoils_no_gradient(make, values):
    x = gg.tensor(values, requires_grad=True)
    law = make(x)
    assert law.entropy().item() == pytest.approx(np.log(2))
    (law.entropy() + law.log_prob(0)).backward()
    assert x.grad.isfinite().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Categorical(), "either"),
        (lambda: Categorical([-1.0, 2.0]), "logits="),
        (lambda: Categorical([-1.0, -2.0]), "logits="),
        (lambda: Categorical([0.0, 0.0]), "no possible class"),
        (lambda: Categorical([1.0, 2.0]).log_prob(-1), "from 0 to 1"),
        (lambda: Categorical([1.0, 2.0]).log_prob(0.5), "whole numbers"),
        (lambda: Normal(0, -1), "above 0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
