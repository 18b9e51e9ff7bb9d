"""Checking PyTorch's and JAX's derivatives, and NumPy pairs that keep a cache."""

import numpy as np
import pytest

from glassgrad.testing import GradientError, arrays, check_gradients, check_vjp, gradcheck, tensors


@pytest.fixture(scope="module")
def jax():
    return pytest.importorskip("jax")


def failure(check, *args, **options):
    with pytest.raises(GradientError) as error:
        check(*args, **options)
    return str(error.value)


def fails_again(message):
    names = {}
    exec(message.partition("A test that repeats it:")[2], names)
    (test,) = [value for name, value in names.items() if name.startswith("test_")]
    return failure(test).splitlines()[0] == message.splitlines()[0]


def cube(torch, slope):
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, g):
            return g * slope(*ctx.saved_tensors)

    return Cube


def test_a_pytorch_function_is_checked_to_second_order_and_its_test_has_no_blank(torch):
    assert check_gradients(cube(torch, lambda x: 3 * x**2)).right
    message = failure(check_gradients, cube(torch, lambda x: 3 * x * x.abs()).apply)
    assert "the sign is flipped; only where x < 0" in message
    assert fails_again(message)
    assert "second derivative" in failure(
        check_gradients, cube(torch, lambda x: 3 * x * x.detach())
    )
    assert torch.get_default_dtype() is torch.float32


def test_a_pytorch_module_is_checked_with_its_parameters_and_left_as_it_was(torch):
    nn = torch.nn
    model = nn.Sequential(
        nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 2)
    )
    before, stream = {k: v.tolist() for k, v in model.state_dict().items()}, torch.get_rng_state()
    assert check_gradients(model, tensors((5, 3)), max_examples=8).right
    assert {key: value.tolist() for key, value in model.state_dict().items()} == before
    assert torch.get_rng_state().equal(stream)

    class Forgetful(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + self.bias.detach()

    assert "with respect to bias" in failure(check_gradients, Forgetful(3, 2), tensors((2, 3)))


def test_pytorchs_draws_are_held_and_varied(torch):
    def skipping(x):
        return x if torch.rand(()) < 0.8 else 2 * x.detach()

    assert "draws=" in failure(check_gradients, skipping, library="torch")


def test_several_outputs_constants_and_memory_order_cross_to_pytorch(torch):
    def several(x, rows, scale):
        seen.add(x.stride())
        return {"rows": x[rows] * scale, "top": x.max(1), "total": x.exp().sum()}

    seen, x = set(), np.linspace(0, 1, 12).reshape(2, 6)[:, ::2]
    assert gradcheck(several, [x, np.array([1, 1]), 0.5], order=2, library="torch").undecided == 0
    assert seen == {(6, 2)}


def test_jax_is_checked_in_float64_for_the_check_alone(jax):
    def sine(slope):
        function = jax.custom_vjp(jax.numpy.sin)
        function.defvjp(lambda x: (jax.numpy.sin(x), x), lambda x, g: (g * slope(x),))
        return function

    cosine, at_one_input = jax.numpy.cos, {"inputs": np.ones(1), "order": 2, "library": "jax"}
    assert check_gradients(sine(cosine), tensors((3,)), library="jax", max_examples=3).right
    assert "1.0001" in failure(gradcheck, sine(lambda x: 1.0001 * cosine(x)), **at_one_input)
    assert "second" in failure(
        gradcheck, sine(lambda x: jax.lax.stop_gradient(cosine(x))), **at_one_input
    )
    assert jax.numpy.ones(1).dtype == np.float32


def affine(x, w):
    return x @ w, (x, w)


def affine_back(g, cache):
    x, w = cache
    return g @ w.T, x.T @ g


def test_a_pair_with_a_cache_is_checked():
    shapes = arrays((2, 3)), arrays((3, 3))
    assert check_vjp(affine, affine_back, *shapes, cache=True).right
    message = failure(check_vjp, affine, lambda g, kept: (g @ kept[1], None), *shapes, cache=True)
    assert fails_again(message)


def test_a_function_passed_the_wrong_way_is_told_the_right_one(torch, jax):
    shapes = arrays((2, 3)), arrays((3, 3))
    for call, advice in [
        (lambda: check_vjp(affine, affine_back, *shapes), "cache=True"),
        (lambda: check_vjp(affine, lambda g, kept: g, *shapes), "cache=True"),
        (lambda: check_vjp(np.sin, affine_back, cache=True), "leave cache=True out"),
        (lambda: check_gradients(lambda x: torch.sin(x)), 'library="torch"'),
        (lambda: check_vjp(torch.sin, lambda g, x: g), 'library="torch"'),
        (lambda: check_gradients(jax.nn.softplus), 'library="jax"'),
        (lambda: check_vjp(torch.nn.Tanh(), lambda g, x: g), "check_gradients"),
    ]:
        with pytest.raises(TypeError, match=advice):
            call()


def test_a_function_that_rejects_the_made_up_shapes_is_asked_for_strategies(torch):
    with pytest.raises(
        TypeError, match=r"check_vjp\(f, vjp, arrays\(\(2, 3\)\), arrays\(\(3, 4\)\)\)"
    ):
        check_vjp(affine, affine_back, cache=True)
    with pytest.raises(TypeError, match=r"check_gradients\(fn, tensors"):
        check_gradients(torch.nn.Linear(30, 2))
