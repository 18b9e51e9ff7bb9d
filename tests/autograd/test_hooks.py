import pytest

import glassgrad as gg
from glassgrad.autograd import grad


def test_a_hook_sees_the_whole_gradient_once_and_can_replace_it():
    x, seen = gg.tensor(3.0, requires_grad=True), []
    y = x * 1
    y.register_hook(lambda g: seen.append(g.item()))
    y.register_hook(lambda g: g * 10)
    (y * y).backward()
    assert (seen, x.grad.item()) == ([6], 60)


def test_a_hook_on_a_leaf_outlives_updates_until_it_is_removed():
    x = gg.tensor(3.0, requires_grad=True)
    with x.register_hook(lambda g: -g):
        x.data -= 1
        assert grad(x * x, x)[0].item() == -4
    assert grad(x * x, x)[0].item() == 4


def test_a_hook_is_part_of_the_second_derivative():
    x = gg.tensor(3.0, requires_grad=True)
    with x.register_hook(lambda g: g * g):
        (slope,) = grad(x * x, x, create_graph=True)
    assert grad(slope, x)[0].item() == 24


def test_a_hook_may_not_change_the_shape():
    x = gg.ones(2, requires_grad=True)
    x.register_hook(lambda g: g.sum())
    with pytest.raises(ValueError, match="hook turned"):
        x.sum().backward()
