import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.nn import init

CASES = [
    ("zeros_",),
    ("ones_",),
    ("constant_", 0.5),
    ("uniform_", -1, 3),
    ("normal_", 1, 2),
    ("trunc_normal_", 1, 2, 0, 1.5),
    ("trunc_normal_", 0, 0.02),
    ("xavier_uniform_",),
    ("xavier_normal_", 3),
    ("kaiming_uniform_",),
    ("kaiming_uniform_", 5**0.5),
    ("kaiming_normal_", 0, "fan_out", "relu"),
    ("kaiming_normal_", 0, "fan_in", "tanh"),
    ("orthogonal_", 2),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
@pytest.mark.parametrize("shape", [(200, 30), (20, 50, 3, 2)])
def test_the_distribution_is_pytorchs(torch, case, shape):
    torch.manual_seed(0)
    ours, theirs = (
        getattr(lib.nn.init, case[0])(lib.nn.Parameter(lib.zeros(shape)), *case[1:])
        .detach()
        .numpy()
        for lib in (gg, torch)
    )
    levels = np.linspace(0.05, 0.95, 7)
    slack = 0.12 * theirs.std()
    np.testing.assert_allclose(np.quantile(ours, levels), np.quantile(theirs, levels), atol=slack)
    assert ours.std() == pytest.approx(theirs.std(), rel=0.04)


@pytest.mark.parametrize("name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu"])
def test_the_gain_is_pytorchs(torch, name):
    assert init.calculate_gain(name) == pytest.approx(torch.nn.init.calculate_gain(name))


@pytest.mark.parametrize("part", [lambda w: w, lambda w: w.data, lambda w: w[:]])
def test_a_parameter_is_filled_outside_no_grad_and_stays_a_leaf(part):
    weight = nn.Linear(3, 2).weight
    init.ones_(part(weight))
    assert weight.tolist() == [[1] * 3] * 2
    assert weight.is_leaf
    assert weight.requires_grad


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (3, 2, 2)])
def test_orthogonal_rows_or_columns_are_orthogonal(shape):
    matrix = init.orthogonal_(gg.zeros(shape), 2).flatten(1).numpy()
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_a_generator_decides_the_values():
    a, b = (init.trunc_normal_(gg.zeros(99), generator=gg.Generator().manual_seed(1)) for _ in "ab")
    assert a.equal(b)
    assert 1 < a.abs().max() <= 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: init.xavier_uniform_(gg.zeros(3)), "For a bias"),
        (lambda: init.kaiming_normal_(gg.zeros(3, 3), mode="in"), "fan_in"),
        (lambda: init.calculate_gain("gelu"), "leaky_relu"),
        (lambda: init.trunc_normal_(gg.zeros(3), 50), "nothing between"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
