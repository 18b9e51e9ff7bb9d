import gc
import weakref

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.autograd import Function, grad, jvp
from glassgrad.autograd.function import once_differentiable
from glassgrad.testing import check_gradients, gradcheck


def define(forward, backward, **more):
    methods = {"forward": forward, "backward": backward, **more}
    return type("Custom", (Function,), {k: staticmethod(v) for k, v in methods.items()})


def leaf(values=(0.5, -1.5)):
    return gg.tensor(np.array(values), requires_grad=True)


def keeping(function, saved):
    """A forward that returns `function(x)` and saves `saved(x, out)`."""

    def forward(ctx, x):
        out = function(x)
        ctx.save_for_backward(saved(x, out))
        return out

    return forward


def times_saved(ctx, g):
    return g * ctx.saved_tensors[0]


Exp = define(keeping(gg.exp, lambda x, out: out), times_saved)
HalfSquare = define(keeping(lambda x: x * x / 2, lambda x, out: x), times_saved)


class Polar(Function):
    @staticmethod
    def forward(ctx, angle, radius):
        sin, cos = radius * angle.sin(), radius * angle.cos()
        ctx.both = (sin, cos)
        return sin, angle > 0, "label", cos

    @staticmethod
    def backward(ctx, g_sin, g_mask, g_label, g_cos):
        sin, cos = ctx.both
        return g_sin * cos - g_cos * sin, None


@pytest.mark.parametrize("function", [Exp, HalfSquare, lambda x: Polar.apply(x, 2.0)])
def test_saved_inputs_and_outputs_give_higher_derivatives(function):
    assert gradcheck(function, leaf(), order=3).undecided == 0


def test_several_outputs_keep_their_kinds_and_unused_ones_send_zeros():
    x = leaf()
    sin, mask, label, _ = Polar.apply(x, 2.0)
    assert (mask.tolist(), mask.requires_grad, label) == ([True, False], False, "label")
    sin.sum().backward()
    np.testing.assert_allclose(x.grad.numpy(), 2 * np.cos([0.5, -1.5]))


def test_an_output_can_be_marked_as_having_no_gradient():
    def forward(ctx, x):
        sign = x.sign()
        ctx.mark_non_differentiable(sign)
        return 2 * x, sign

    double, sign = define(forward, lambda ctx, g, zeros: 2 * g + zeros).apply(x := leaf())
    assert not sign.requires_grad
    assert grad(double.sum(), x)[0].tolist() == [2, 2]


def test_setup_context_and_needs_input_grad():
    def setup_context(ctx, inputs, output):
        assert ctx.needs_input_grad == (True, False, False)
        ctx.y, ctx.scale = inputs[1:]

    function = define(
        lambda x, y, scale: x * y * scale,
        lambda ctx, g: (g * ctx.y * ctx.scale, None, None),
        setup_context=setup_context,
    )
    gradcheck(function, [leaf(), leaf().detach(), 0.5], order=2)


def numpy_backward(ctx, g):
    return g * gg.tensor(np.cos(ctx.saved_tensors[0].numpy()))


def unrecorded_backward(ctx, g):
    with gg.no_grad():
        slope = ctx.saved_tensors[0].cos()
    return g * slope


def attribute(convert):
    def forward(ctx, x):
        ctx.slope = convert(x.cos())
        return x.sin()

    return define(forward, lambda ctx, g: g * ctx.slope)


sin_saving_x = keeping(gg.sin, lambda x, out: x)
SINES = {
    "saved intermediate": define(keeping(gg.sin, lambda x, out: x.cos()), times_saved),
    "tensor attribute": attribute(lambda slope: slope),
    "array attribute": attribute(gg.Tensor.numpy),
    "float attribute": attribute(float),
    "numpy": define(sin_saving_x, numpy_backward),
    "no_grad": define(sin_saving_x, unrecorded_backward),
    "detach": define(sin_saving_x, lambda ctx, g: g * (+ctx.saved_tensors[0]).cos().detach()),
    "declared": define(sin_saving_x, once_differentiable(numpy_backward)),
}


@pytest.mark.parametrize("name", SINES)
def test_a_second_derivative_that_would_be_wrong_is_refused(name):
    x = leaf(0.5)
    (slope,) = grad(SINES[name].apply(x) + x * x, x, create_graph=True)
    assert slope.item() == pytest.approx(np.cos(0.5) + 1)
    with pytest.raises(RuntimeError, match="Custom cannot be differentiated twice"):
        slope.backward()


def test_jvp_needs_no_second_derivative_of_a_saved_intermediate():
    _, tangent = jvp(SINES["saved intermediate"].apply, leaf(0.5))
    assert tangent.item() == pytest.approx(np.cos(0.5))


def test_masks_and_settings_do_not_block_second_derivatives():
    def forward(ctx, x):
        ctx.positive, ctx.scale, ctx.shape = x > 0, 1 / 3, x.shape
        return x.relu() * ctx.scale

    function = define(forward, lambda ctx, g: g * ctx.positive * ctx.scale)
    assert check_gradients(function).kink


def test_a_backward_can_be_another_function_written_in_numpy():
    cosine = define(
        keeping(lambda x: np.cos(x.numpy()), lambda x, out: x),
        lambda ctx, g: -g.numpy() * np.sin(ctx.saved_tensors[0].numpy()),
    )
    sine = define(sin_saving_x, lambda ctx, g: g * cosine.apply(*ctx.saved_tensors))
    assert gradcheck(sine, leaf(), order=2).undecided == 0


def test_backward_sees_the_values_that_forward_used():
    def forward(ctx, x, y, z):
        ctx.y, ctx.z = y, z
        return x * y * z

    x, y, z = leaf(), leaf() * 1, np.array([2.0, 2.0])
    out = define(forward, lambda ctx, g: (g * ctx.y * ctx.z, None, None)).apply(x, y, z)
    y *= 10
    z[:] = 0
    assert grad(out.sum(), x)[0].tolist() == [1, -3]


def test_forward_may_write_to_a_buffer_but_not_to_a_differentiated_input():
    function = define(lambda ctx, x, seen: x * seen.add_(1), lambda ctx, g: (g, None))
    function.apply(leaf(), seen := gg.zeros(2))
    assert seen.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="may not change an input"):
        function.apply(leaf(), leaf() * 1)


@pytest.mark.parametrize(
    ("backward", "message"),
    [
        (lambda ctx, g: (g, g), r"returned 2 gradient\(s\) for 1 argument"),
        (lambda ctx, g: (), r"returned 0 gradient\(s\)"),
        (lambda ctx, g: g.T, r"shape \(1, 2\) for argument 0, which has shape \(2, 1\)"),
        (lambda ctx, g: g * g.T, r"shape \(2, 2\) for argument 0"),
    ],
)
def test_a_wrong_number_or_shape_of_gradients_is_an_error(backward, message):
    out = define(lambda ctx, x: x * 1, backward).apply(leaf([[1.0], [2.0]]))
    with pytest.raises(RuntimeError, match=message):
        out.sum().backward()


def test_the_gradient_of_a_broadcast_argument_is_summed():
    gradcheck(define(lambda ctx, x, y: x + y, lambda ctx, g: (g, g)), [leaf(), leaf([[1.0], [2]])])


def test_none_leaves_no_gradient():
    define(lambda ctx, x: x, lambda ctx, g: None).apply(x := leaf()).sum().backward()
    assert x.grad is None


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="inside a list"):
        Exp.apply([leaf()])
    with pytest.raises(TypeError, match="must return a tensor"):
        define(lambda ctx, x: None, None).apply(leaf())
    with pytest.raises(TypeError, match=r"Custom\.apply"):
        Exp()(leaf())


def test_nothing_is_recorded_under_no_grad():
    with gg.no_grad():
        assert not Exp.apply(leaf()).requires_grad


@pytest.mark.parametrize("create_graph", [False, True])
def test_a_graph_is_freed_without_the_garbage_collector(create_graph):
    gc.disable()
    try:
        out = Exp.apply(x := leaf())
        grad(out.sum(), x, retain_graph=True, create_graph=create_graph)
        node = weakref.ref(out._node)
        del out
        assert node() is None
    finally:
        gc.enable()
