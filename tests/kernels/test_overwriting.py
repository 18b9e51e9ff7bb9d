"""Kernels reuse the memory of arrays that nobody holds. Nothing that is held may change."""

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import kernels, nn
from glassgrad.kernels import memory


def gradients_and_what_was_held(hold):
    gg.manual_seed(0)
    model = nn.Sequential(
        *(nn.Linear(64, 256), nn.ReLU(), nn.Dropout(), nn.Linear(256, 256), nn.BatchNorm1d(256)),
        *(nn.Tanh(), nn.ReLU(), nn.Linear(256, 256)),
    )
    optimizer, held = gg.optim.SGD(model.parameters(), 0.1, momentum=0.5), []
    for layer in model:
        hold(layer, held)
    for _ in range(3):
        optimizer.zero_grad()
        model(gg.randn(64, 64)).square().mean().backward()
        if hold is weights:
            held += [model[3].weight.numpy()[1:], model.state_dict()["0.weight"]]
        optimizer.step()
    arrays = [item if isinstance(item, np.ndarray) else item.numpy() for item in held]
    return np.concatenate([*arrays, *[p.numpy() for p in model.parameters()]], axis=None)


def nothing(layer, held):
    pass


def weights(layer, held):
    pass


def inputs(layer, held):
    layer.register_forward_hook(lambda _, args, out: held.append(args[0].clone()))


def views_of_outputs(layer, held):
    if not isinstance(layer, nn.ReLU | nn.Tanh | nn.Dropout):
        layer.register_forward_hook(lambda _, args, out: held.append(out.numpy()[::2]))


def views_of_gradients(layer, held):
    def watch(_, args, out):
        out.register_hook(lambda g: held.append(g.numpy().T))

    layer.register_forward_hook(watch)


@pytest.mark.parametrize("hold", [nothing, weights, inputs, views_of_outputs, views_of_gradients])
def test_overwriting_changes_no_bit_of_any_result(hold, monkeypatch):
    answers, is_alone = [], memory.is_alone
    monkeypatch.setattr(memory, "is_alone", lambda x: answers.append(is_alone(x)) or answers[-1])
    actual = gradients_and_what_was_held(hold)
    assert any(answers)
    monkeypatch.setattr(memory, "is_alone", lambda _: False)
    np.testing.assert_array_equal(actual, gradients_and_what_was_held(hold))


def test_a_tensor_that_the_caller_holds_is_left_alone():
    x = gg.full((2 * kernels.threshold,), 1.0) - 2
    nn.Sequential(nn.Identity(), nn.ReLU())(x)
    assert x.max() == -1


def test_a_custom_backward_may_use_its_gradient_again_after_a_nested_pass():
    class Residual(gg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.relu() + x

        @staticmethod
        def backward(ctx, g):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with gg.enable_grad():
                return gg.autograd.grad(x.relu(), x, g)[0] + g.relu() * 0 + g

    x = gg.randn(2 * kernels.threshold, requires_grad=True)
    (Residual.apply(x) * -3).sum().backward()
    np.testing.assert_array_equal(x.grad.numpy(), np.where(x.numpy() > 0, -6, -3))
