import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn


def seen_by_hooks(lib, tracked):
    class Mixer(lib.nn.Module):
        def forward(self, x, label, y):
            return x * y.sum() * scale, label, (x.sum() * y * scale).tanh()

    def listed(grads):
        return [g if g is None else g.tolist() for g in grads]

    def before(module, grad_output):
        return grad_output[0] * 2, *grad_output[1:]

    def after(module, grad_input, grad_output):
        # For an input that needs no gradient, PyTorch makes up zeros if another input needs one.
        needed = grad_input if lib is gg or tracked[0] else (None, *grad_input[1:])
        seen.append([listed(needed), listed(grad_output)])
        return tuple(g if g is None else g.clamp(max=1.5) for g in grad_input)

    seen, module, scale = [], Mixer(), lib.tensor(0.5, requires_grad=True)
    module.register_full_backward_pre_hook(before)
    handle = module.register_full_backward_hook(after)
    x = lib.tensor([1.0, -1.0], requires_grad=tracked[0])
    y = lib.tensor([[2.0], [0.0], [1.0]], requires_grad=tracked[1])
    for _ in range(2):
        first, _, second = module(x, "label", y)
        (first.sum() + 3 * second.sum()).backward()
        handle.remove()
    return seen, listed([x.grad, y.grad, scale.grad])


@pytest.mark.filterwarnings("ignore:Full backward hook")
@pytest.mark.parametrize("tracked", [(True, True), (False, True), (False, False)])
def test_hooks_see_and_change_what_they_do_in_pytorch(torch, tracked):
    assert seen_by_hooks(gg, tracked) == seen_by_hooks(torch, tracked)


def test_a_hook_sees_only_the_gradient_that_goes_through_its_module():
    x, layer, seen = gg.tensor([1.0, -1.0], requires_grad=True), nn.ReLU(), []
    layer.register_full_backward_hook(lambda _, grad_input, __: seen.append(grad_input[0].tolist()))
    (layer(x) * 2 + x * 10).sum().backward()
    assert (seen, x.grad.tolist()) == ([[2, 0]], [12, 10])


def test_a_hooked_module_may_write_to_its_input():
    x, layer = gg.tensor([1.0, -1.0], requires_grad=True), nn.ReLU(inplace=True)
    layer.register_full_backward_hook(lambda *_: None)
    hidden = x * 3
    (layer(hidden) + hidden).sum().backward()
    assert (hidden.tolist(), x.grad.tolist()) == ([3, 0], [6, 0])


def test_second_derivatives_pass_a_hook():
    x, layer = gg.tensor([0.5], requires_grad=True), nn.Tanh()
    layer.register_full_backward_hook(lambda _, grad_input, __: (grad_input[0] * 2,))
    (slope,) = gg.autograd.grad(layer(x), x, create_graph=True)
    assert slope.item() == pytest.approx(2 / np.cosh(0.5) ** 2)
    assert gg.autograd.grad(slope, x)[0].isfinite()


@pytest.mark.parametrize("result", [gg.ones(2), (gg.ones(3),), (None,)])
def test_a_hook_that_returns_something_else_is_refused(result):
    layer = nn.Tanh()
    layer.register_full_backward_hook(lambda *_: result)
    with pytest.raises((TypeError, ValueError), match="hook"):
        layer(gg.ones(2, requires_grad=True)).sum().backward()
