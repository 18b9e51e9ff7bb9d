import copy
import math

import pytest

import glassgrad as gg
from glassgrad import nn, optim

every_optimiser = pytest.mark.parametrize(
    "kind", [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop]
)


def network():
    return nn.Sequential(nn.Linear(2, 40), nn.Tanh(), nn.Linear(40, 40))


def backward(model):
    model(gg.ones(1, 2)).square().sum().backward()


def stepped(kind):
    model = network()
    optimizer = kind(model.parameters())
    backward(model)
    optimizer.step()
    return model, optimizer


def frozen(value):
    if isinstance(value, dict):
        return {key: frozen(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, gg.Tensor) else value


@every_optimiser
def test_a_forgotten_zero_grad_is_caught(kind):
    model, optimizer = stepped(kind)
    backward(model)
    with pytest.raises(RuntimeError, match=r"'0\.weight'.*zero_grad"):
        optimizer.step()


@pytest.mark.parametrize(
    "clear",
    [
        lambda model, optimizer: optimizer.zero_grad(),
        lambda model, optimizer: optimizer.zero_grad(set_to_none=False),
        lambda model, optimizer: model.zero_grad(),
        lambda model, optimizer: model.zero_grad(set_to_none=False),
        lambda model, optimizer: [p.grad.zero_() for p in model.parameters()],
        lambda model, optimizer: [p.grad.data.zero_() for p in model.parameters()],
    ],
)
def test_gradients_may_be_cleared_in_any_way_and_then_accumulated(clear):
    model, optimizer = stepped(optim.SGD)
    clear(model, optimizer)
    backward(model)
    expected = model[0].bias - 2e-3 * model[0].bias.grad
    backward(model)
    optimizer.step()
    assert model[0].bias.allclose(expected, atol=1e-6)


@every_optimiser
def test_a_step_with_no_gradient_is_refused_only_after_a_backward_pass(kind):
    backward(network())
    model = network()
    optimizer, before = kind(model.parameters()), frozen(model.state_dict())
    for _ in range(2):
        optimizer.zero_grad()
        optimizer.step()
    assert frozen(model.state_dict()) == before
    backward(network())
    with pytest.raises(RuntimeError, match="no parameter has a gradient"):
        optimizer.step()
    model.requires_grad_(False)
    optimizer.step()


@every_optimiser
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("name", ["2.weight", "2.bias"])
def test_a_gradient_that_is_not_finite_is_named_and_changes_nothing(kind, bad, name):
    model, optimizer = stepped(kind)
    before = frozen(model.state_dict()), frozen(optimizer.state_dict())
    optimizer.zero_grad()
    backward(model)
    dict(model.named_parameters())[name].grad[-1] = bad
    with pytest.raises(FloatingPointError, match=name):
        optimizer.step()
    assert (frozen(model.state_dict()), frozen(optimizer.state_dict())) == before


def test_a_parameter_is_named_when_it_came_from_named_parameters():
    model = network()
    optimizer = optim.SGD([p for _, p in model.named_parameters()])
    backward(model)
    model[2].bias.grad[0] = math.nan
    with pytest.raises(FloatingPointError, match=r"2\.bias"):
        optimizer.step()


@every_optimiser
def test_a_state_dict_is_a_snapshot(kind):
    _, optimizer = stepped(kind)
    state = optimizer.state_dict()
    before = copy.deepcopy(frozen(state))
    optimizer.param_groups[0]["lr"] = 0.5
    optimizer.step()
    assert frozen(state) == before != frozen(optimizer.state_dict())


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: stepped(optim.SGD)[1].state_dict(), "not of Adam"),
        (lambda: optim.Adam(nn.Linear(1, 1).parameters()).state_dict(), r"groups of \[2\]"),
        (lambda: network().state_dict(), "not of Adam"),
        (
            lambda: stepped(optim.Adam)[1].state_dict() | {"state": {3: {"exp_avg": gg.ones(7)}}},
            r"2\.bias.*\(7,\)",
        ),
    ],
)
def test_a_state_that_does_not_fit_is_refused_and_changes_nothing(other, message):
    _, optimizer = stepped(optim.Adam)
    before = frozen(optimizer.state_dict())
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(other())
    assert frozen(optimizer.state_dict()) == before


def test_a_model_and_its_optimiser_can_be_copied_together():
    model, optimizer = stepped(optim.Adam)
    twin, twins_optimizer = copy.deepcopy((model, optimizer))
    for ours, theirs in zip(twin.parameters(), model.parameters(), strict=True):
        ours.grad = theirs.grad.clone()
    optimizer.step()
    twins_optimizer.step()
    assert frozen(twin.state_dict()) == frozen(model.state_dict())


def test_a_subclass_can_write_its_own_step_as_in_pytorch():
    class Adagrad(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @gg.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    self.state[p].setdefault("sum", gg.zeros_like(p)).add_(p.grad**2)
                    p.add_(p.grad / self.state[p]["sum"].sqrt(), alpha=-group["lr"])

    p = gg.zeros(1, requires_grad=True)
    optimizer = Adagrad([p], 1.0)
    for slope in 3, 4:
        optimizer.zero_grad()
        (p * slope).backward()
        optimizer.step()
    assert p.item() == pytest.approx(-1 - 4 / 5)
    assert frozen(optimizer.state_dict()["state"]) == {0: {"sum": [25]}}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda p: optim.SGD([]), "no parameters"),
        (lambda p: optim.SGD(p), "list of tensors"),
        (lambda p: optim.SGD(network()), "takes tensors"),
        (lambda p: optim.SGD([p * 2]), "result of an op"),
        (lambda p: optim.SGD([p, p]), "twice"),
        (lambda p: optim.SGD([p], lr=-1), "lr must be"),
        (lambda p: optim.SGD([p], nesterov=True), "needs a momentum"),
        (lambda p: optim.Adam([{"params": p, "betas": (0.9, 1)}]), "betas"),
        (lambda p: optim.RMSprop([p], alpha=1.5), "alpha"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(gg.ones(1, requires_grad=True))
