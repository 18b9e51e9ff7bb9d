"""Checking PyTorch's and JAX's derivatives, and NumPy pairs that keep a cache."""

import numpy as np
import pytest

from glassgrad import tensor
from glassgrad.testing import GradientError, arrays, check_gradients, check_vjp, gradcheck, tensors
from tests.testing.specimens import UNSHRUNK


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
    message = failure(check_gradients, cube(torch, lambda x: 3 * x * x.abs()).apply, order=1)
    assert "the sign is flipped; only where x < 0" in message
    assert fails_again(message)
    assert "second derivative" in failure(
        check_gradients, cube(torch, lambda x: 3 * x * x.detach()), **UNSHRUNK
    )
    assert torch.get_default_dtype() is torch.float32


def test_a_backward_that_changes_what_was_saved_is_a_fault(torch):
    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.slope = torch.full_like(x, 2)
            return 2 * x

        @staticmethod
        def backward(ctx, g):
            return ctx.slope.mul_(g)

    message = failure(gradcheck, Twice, np.ones(2))
    assert "A second backward pass" in message
    assert fails_again(message)


def test_pytorchs_constants_are_in_the_test_to_paste(torch):
    k = torch.tensor([2.0])
    for given in (
        (lambda x: x.detach() * x * k, [np.ones(1)]),
        (lambda x, k: x.detach() * x * k, [np.ones(1), k]),
    ):
        assert fails_again(failure(gradcheck, *given, library="torch"))
    given = np.ones(1), k.to_sparse()
    assert "sparse_coo" in failure(gradcheck, lambda x, k: x.detach() * x, given)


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
        check_vjp(affine, affine_back, cache=True, max_examples=100, **UNSHRUNK)
    with pytest.raises(TypeError, match=r"check_gradients\(fn, tensors"):
        check_gradients(torch.nn.Linear(30, 2))


@pytest.mark.parametrize("name", ["torch", "jax"])
def test_a_network_on_its_kinks_is_undecided_but_a_lone_op_is_not(name):
    library = pytest.importorskip(name)
    relu, w = library.nn.relu if name == "jax" else library.relu, np.array([[1.0, -1.0]])
    zero = np.zeros((1, 1))
    with pytest.raises(GradientError, match="Next to nothing"):
        gradcheck(lambda x, w: relu(x @ w) @ w.T, [zero, tensor(w)], library=name)
    assert "Wrong" in failure(gradcheck, lambda x: relu(x) - relu(-x), zero, library=name)


def test_nothing_need_be_finite_beyond_a_kink_or_a_pole(torch):
    second = {"order": 2, "library": "torch"}
    assert gradcheck(lambda x: x.std(1), np.array([[0.0, 0], [1, 2]]), **second).right
    assert gradcheck(torch.digamma, np.array([-1.0, 1]), **second).right
    assert "actual    nan" in failure(
        gradcheck, lambda x: torch.renorm(x, 2, 0, 1), np.zeros((1, 2)), **second
    )


def test_a_singular_matrix_is_outside_the_domain_but_a_wrong_shape_is_an_error():
    def to_matrix(g, x):
        return g * np.linalg.inv(x).T

    def of_inverse(g, x):
        return -np.linalg.inv(x).T @ g @ np.linalg.inv(x).T

    square, few = arrays((2, 2)), {"max_examples": 10}
    assert check_vjp(lambda x: np.linalg.slogdet(x)[1], to_matrix, square, **few).undecided
    assert check_vjp(np.linalg.inv, of_inverse, square, **few).undecided
    with pytest.raises(np.linalg.LinAlgError, match="square"):
        check_vjp(np.linalg.inv, of_inverse, arrays((2, 3)))


def test_rounding_in_the_gradient_of_an_ill_conditioned_matrix_is_no_fault(torch):
    x = np.array([[0, 0.00322, 0], [-4.31e-07, 0, 0], [0, 2067, 0]])
    assert gradcheck(torch.linalg.pinv, x, library="torch").undecided
    assert "dropped" in failure(gradcheck, torch.linalg.det, np.diag([1.0, 0]), library="torch")


def test_gradcheck_takes_pytorchs_tensors_and_a_missing_keyword_is_named(torch):
    class Doubled(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x: torch.mul(x, 2))
        backward = staticmethod(lambda ctx, g: g * 3)

    x = torch.randn(3, requires_grad=True)
    assert gradcheck(torch.dot, (x, torch.ones(3))).right
    with pytest.raises(GradientError, match=r"factor of 1\.5"):
        gradcheck(Doubled.apply, (x,))
    with pytest.raises(TypeError, match='library="torch"'):
        check_gradients(lambda x: Doubled.apply(x))


def test_gradcheck_takes_jaxs_arrays():
    jnp = pytest.importorskip("jax.numpy")
    assert gradcheck(jnp.sin, jnp.ones(3)).right
