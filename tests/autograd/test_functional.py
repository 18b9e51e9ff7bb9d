import numpy as np
import pytest

import glassgrad as gg
from glassgrad.autograd import grad, hessian, jacobian, jvp, value_and_grad, vjp
from glassgrad.testing import gradcheck
from glassgrad.testing.arguments import leaves

X, Y = np.array([0.5, -1.5, 2.0]), np.array([[1.0], [3.0]])


def two(x, y):
    return (x * y).sin(), (x * x).sum()


def one(x, y):
    return (x * y).tanh().sum() * x[0]


CALLS = {
    "jacobian": lambda f, x, y: f.jacobian(two, (x, y)),
    "jacobian of one tensor twice": lambda f, x, y: f.jacobian(two, (x, x)),
    "hessian": lambda f, x, y: f.hessian(one, (x, y)),
    "hessian of a linear function": lambda f, x, y: f.hessian(lambda x: x.sum(), x),
    "vjp": lambda f, x, y: f.vjp(two, (x, y), (x + y, x[0])),
    "vjp of a number": lambda f, x, y: f.vjp(one, (x, y)),
    "jvp": lambda f, x, y: f.jvp(two, (x, y), (x + 1, -y)),
}


@pytest.mark.parametrize("name", CALLS)
def test_results_match_pytorch(torch, name):
    ours, theirs = (
        dict(leaves(CALLS[name](lib.autograd.functional, lib.tensor(X), lib.tensor(Y))))
        for lib in (gg, torch)
    )
    assert list(ours) == list(theirs)
    for key, tensor in ours.items():
        assert not tensor.requires_grad
        np.testing.assert_allclose(tensor.numpy(), theirs[key].numpy(), atol=1e-12, strict=True)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: jacobian(two, (x, y), create_graph=True),
        lambda x, y: hessian(one, (x, y), create_graph=True),
        lambda x, y: jvp(two, (x, y), (x, y), create_graph=True),
        lambda x, y: vjp(one, (x, y), create_graph=True),
        value_and_grad(one, (0, 1)),
    ],
)
def test_results_can_be_differentiated(function):
    assert gradcheck(function, [X, Y]).undecided == 0


def test_value_and_grad_nests_and_sees_through_closures():
    slope = value_and_grad(lambda x: value_and_grad(lambda y: x * y**3)(2.0)[1] * x)
    assert [item.item() for item in slope(5.0)] == [300, 120]


def test_value_and_grad_keeps_no_graph_that_nobody_could_use():
    assert not any(item.requires_grad for item in value_and_grad(one)(X, Y))


def test_they_work_under_no_grad_and_leave_grad_alone():
    x = gg.tensor(X, requires_grad=True)
    with gg.no_grad():
        assert jacobian(lambda x: 2 * x, x).tolist() == (2 * np.eye(3)).tolist()
    assert x.grad is None


def test_bad_arguments_are_explained():
    with pytest.raises(ValueError, match="v must have the shapes of the outputs"):
        vjp(gg.sin, X)
    with pytest.raises(ValueError, match="one number, not shape"):
        hessian(gg.sin, X)
    with pytest.raises(TypeError, match="must return a tensor"):
        jacobian(lambda x: 1.0, X)


def test_grad_names_an_unused_input_unless_that_is_allowed():
    x, y = (gg.tensor(1.0, requires_grad=True, name=name) for name in "xy")
    with pytest.raises(RuntimeError, match="'y' was not used"):
        grad(x * 2, [x, y])
    assert grad(x * 2, [x, y], allow_unused=True)[1] is None


def test_each_output_needs_one_gradient():
    x = gg.ones(2, requires_grad=True)
    with pytest.raises(ValueError, match="2 outputs need as many gradients, not 1"):
        gg.autograd.grad([x * 2, x * 3], x, [gg.ones(2)])
