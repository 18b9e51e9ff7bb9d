import linecache
import re
import sys
from types import ModuleType

import numpy as np
import pytest
from hypothesis import given, settings

import glassgrad as gg
from glassgrad import nn
from glassgrad.testing import GradientError, check_gradients, check_vjp, gradcheck, tensors
from tests.testing.specimens import BUGS, UNSHRUNK, as_function

Doubled = as_function(np.sin, lambda g, x: 2 * g * np.cos(x))


def expit(x):
    return (1 + np.tanh(x / 2)) / 2


def failure(check, *args, **options):
    with pytest.raises(GradientError) as caught:
        check(*args, **options)
    return caught.value


def test_the_error_gives_the_shrunk_input_the_element_and_both_values():
    error = failure(check_vjp, lambda x, y: x * y, lambda g, x, y: (g * y, g), *[tensors(2)] * 2)
    assert [x.tolist() for x in error.inputs] == [[0, 0], [0, 0]]
    assert (error.argument, len(error.index), error.actual) == ("y", 1, 1)
    assert error.expected == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("sin", "off by a factor of 1.0001"),
        ("abs forgets the sign", "the sign is flipped; only where x < 0"),
        ("maximum gives both all", "off by a factor of 2; only at ties"),
        ("leaky ReLU has slope 0 at 0", "between 0.1 and 1 (a kink)"),
        ("take assigns", "only when an index repeats"),
        ("exp leaves g out", "the upstream gradient is ignored"),
        ("flatten is undone in memory order", "only when an input is transposed or strided"),
        ("scaling reads g in memory order", "only when the upstream gradient is transposed"),
        ("add returns g for both", "has shape"),
        ("cube has none", "Wrong second derivative"),
    ],
)
@pytest.mark.slow
def test_the_error_names_the_pattern(name, pattern):
    bug = next(bug for bug in BUGS if bug.name == name)
    assert pattern in str(failure(bug.check, max_examples=100))


@pytest.mark.parametrize(
    ("f", "slope", "threshold"),
    [
        (np.tanh, lambda x: 1 - np.tanh(x), False),
        (lambda x: x * expit(x), lambda x: expit(x) * (2 - expit(x)), False),
        (np.sin, lambda x: np.cos(x) + (x < 10), True),
        (np.sin, lambda x: np.cos(x) + np.maximum(x - 1, 0), True),
    ],
)
def test_a_threshold_is_suggested_only_where_there_is_one(f, slope, threshold):
    error = failure(check_vjp, f, lambda g, x: g * slope(x), tensors(()), max_examples=25)
    assert ("right at" in str(error)) == threshold


def test_a_function_checked_by_itself_is_traced_to_its_backward():
    origin = failure(check_gradients, Doubled, **UNSHRUNK).blamed.note.origin
    assert re.search(r"specimens\.py:\d+: Wrapped\.backward$", origin)


def test_the_op_to_blame_is_found_inside_a_composite():
    def composite(x):
        inner = Doubled.apply(x.exp())
        return (inner * x).softmax(0)

    error = failure(gradcheck, composite, np.array([0.1, 0.2]))
    assert error.blamed.op.name == "Wrapped"
    assert "inner = Doubled.apply(x.exp())" in str(error)
    assert error.output.grad_fn.name == "softmax"
    error.output[0].backward()


class Scale(nn.Module):
    """Its gradient for x leaves the weight out, which a fresh weight of 1 hides."""

    def __init__(self):
        self.weight = nn.Parameter(gg.ones(2))

    def forward(self, x):
        return as_function(np.multiply, lambda g, x, w: (g, g * x)).apply(x, self.weight)


def forgetful(g, x):
    return g


class Slopes:
    def of(self, x):
        return x

    def vjp(self, g, x):
        return g


FACTORS, SLOPES = (2.0, np.array([3.0])), Slopes()
slope = SLOPES.of


def cut(x):
    return x.detach() * x


@pytest.mark.parametrize(
    ("check", "args", "blank"),
    [
        (check_gradients, [cut], None),
        (check_gradients, [Doubled], None),
        (check_gradients, [module := Scale(), tensors(2)], module),
        (check_vjp, [np.sin, forgetful], None),
        (check_vjp, [np.sin, lambda g, x: g], None),
        (check_vjp, (lambda: [lambda x: x * x, lambda g, x: g * x])(), None),
        (check_vjp, [np.sin, lambda g, x: g * FACTORS[0] * FACTORS[1][0]], None),
        (check_vjp, [np.sin, lambda g, x: g * slope(x)], SLOPES),
        (check_vjp, [np.sin, SLOPES.vjp], SLOPES),
    ],
)
def test_the_test_to_paste_repeats_the_failure_and_marks_what_to_fill_in(check, args, blank):
    test = str(failure(check, *args, **UNSHRUNK)).partition("A test that repeats it:")[2]
    assert test.count("= ...  # Fill in") == (blank is not None)
    names = {"blank": blank}
    exec(test.replace("= ...", "= blank"), names)
    with pytest.raises(GradientError, match="Wrong gradient"):
        names[next(name for name in names if name.startswith("test_"))]()


def test_a_class_from_a_notebook_is_quoted(monkeypatch):
    """A cell's lines are in `linecache` alone, and its module has no file."""
    source = """class Doubled(gg.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1

    @staticmethod
    def backward(ctx, g):
        return 2 * g
"""
    lines = f"import glassgrad as gg\n{source}after = 1\n".splitlines(keepends=True)
    monkeypatch.setitem(linecache.cache, "cell", (0, None, lines, "cell"))
    monkeypatch.setitem(sys.modules, "__main__", notebook := ModuleType("__main__"))
    exec(compile("".join(lines), "cell", "exec"), vars(notebook))
    message = str(failure(check_gradients, notebook.Doubled, **UNSHRUNK))
    assert all(line in message for line in source.splitlines())
    assert "Fill in" not in message
    assert "after" not in message


@pytest.mark.parametrize("wrapped", [False, True])
def test_dropout_and_batch_norm_are_held_fixed_and_the_model_is_left_as_it_was(wrapped):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.5))
    before = model.state_dict()
    gg.manual_seed(1)
    report = check_gradients((lambda x: model(x)) if wrapped else model, tensors((4, 3)))
    assert report.right > report.undecided
    assert gg.rand(3).tolist() == gg.rand(3, generator=gg.Generator().manual_seed(1)).tolist()
    for key, value in model.state_dict().items():
        assert (value.dtype, value.tolist()) == (before[key].dtype, before[key].tolist())
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_wrong_gradient_of_a_parameter_is_found():
    class Cut(Scale):
        def forward(self, x):
            return x * self.weight.detach()

    assert failure(check_gradients, Cut(), tensors(2), **UNSHRUNK).argument == "weight"


def test_a_function_that_changes_its_input_is_caught():
    assert "changes its input" in str(failure(check_gradients, lambda x: x.relu_()))
    error = failure(check_vjp, lambda x: np.add(x, 1, out=x), forgetful)
    assert "f writes to x" in str(error)
    error = failure(check_vjp, lambda x: 2 * x, lambda g, x: np.multiply(g, 2, out=g))
    assert "vjp writes to g" in str(error)


def test_a_function_that_never_repeats_itself_is_caught():
    rng = np.random.default_rng(0)
    assert "different results" in str(failure(check_vjp, lambda x: x + rng.random(), forgetful))


def test_a_function_with_first_derivatives_only_is_told_to_lower_the_order():
    sine = as_function(np.sin, lambda g, x: g * np.cos(x))
    assert "pass order=1" in str(failure(check_gradients, sine))
    assert check_gradients(sine, order=1).right


def test_a_wrong_gradient_is_reported_before_a_missing_second_derivative():
    sine = as_function(np.sin, lambda g, x: g * np.cos(x) * (x.ndim < 2))
    assert str(failure(check_gradients, sine, **UNSHRUNK)).startswith("Wrong gradient")


def test_a_constant_can_be_given_among_the_strategies():
    class Scaled(gg.autograd.Function):
        @staticmethod
        def forward(ctx, x, slope):
            ctx.slope = slope
            return x * slope

        @staticmethod
        def backward(ctx, g):
            return g * ctx.slope, None

    assert "if slope is a constant" in str(failure(check_gradients, Scaled, order=1, **UNSHRUNK))
    assert check_gradients(Scaled, tensors(), 0.1).right


def test_none_leaves_an_argument_unchecked_and_a_missing_gradient_does_not():
    def loss(guess, truth):
        return ((guess - truth) ** 2).sum()

    check_vjp(loss, lambda g, x, y: (2 * g * (x - y), None), tensors(3), tensors(3))
    assert "1 gradient(s) for 2" in str(failure(check_vjp, loss, lambda g, x, y: 2 * g * (x - y)))


def test_lists_of_tensors_and_several_outputs_are_checked():
    assert gradcheck(lambda xs: gg.cat(xs).exp().split(2), [[np.ones(2), np.ones(1)]]).right
    assert check_vjp(lambda x: (2 * x, x * x), lambda g, x: 2 * g[0] + 2 * x * g[1]).right


def test_hypothesis_settings_are_taken():
    seen = set()

    def f(x):
        seen.add(x.shape)
        return x * 2

    assert check_gradients(f, order=1, settings=settings(max_examples=1)).right == 1
    assert len(seen) == 1


@settings(max_examples=3)
@given(tensors())
def test_gradcheck_runs_inside_a_property_test(x):
    assert gradcheck(gg.sin, x).right


def test_gradcheck_in_pytorchs_place_points_to_its_own():
    from glassgrad.autograd import gradcheck

    with pytest.raises(NotImplementedError, match=r"glassgrad\.testing\.gradcheck"):
        gradcheck(gg.sin, gg.ones(2))
    assert not hasattr(gg.autograd, "nothing")


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="use gradcheck"):
        check_gradients(gg.sin, gg.ones(2))
    with pytest.raises(TypeError, match="nothing to check"):
        gradcheck(gg.sin, gg.ones(2))
    with pytest.raises(TypeError, match="no float tensor"):
        check_gradients(lambda x: x > 0)
    with pytest.raises(ValueError, match="order"):
        check_gradients(gg.sin, order=0)
    with pytest.raises(TypeError, match=r"(?s)Linear expects 30 features.*a strategy for each"):
        check_gradients(nn.Linear(30, 2))
