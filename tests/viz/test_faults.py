import re

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from tests.viz.reading import card, cards, classify, leaf, legend, mlp, sigmoids


def faulty(drawing, word):
    return [text for text in cards(drawing) if word in text]


@pytest.mark.parametrize("size", [3, 300])
@pytest.mark.parametrize(("value", "flaw"), [(-1.0, "NaN"), (0.0, "Infinity")])
def test_the_op_where_a_bad_value_began_is_shown_with_its_line(size, value, flaw):
    x = leaf(np.full(size, value), "x")
    with gg.capture():
        logs = (x * 2).log()
        loss = (logs * logs).sum()
    loss.backward()
    (text,) = faulty(gg.draw(loss), "began")
    assert text.startswith("log(")
    assert f"{flaw} began in log test_faults.py:" in text
    assert text.endswith("logs = (x * 2).log()")


def test_without_capture_no_origin_is_claimed_that_is_not_known():
    loss = (leaf(-np.ones(300)).log() * 2).sum()
    (text,) = faulty(gg.draw(loss), "began")
    assert "here or earlier" in text
    assert "gg.capture()" in text


def test_a_nan_in_the_data_is_blamed_on_the_data():
    loss = (leaf(1.0) * gg.tensor([1.0, np.nan], name="batch")).sum()
    assert faulty(gg.draw(loss), "NaN entered mul in batch")


def test_a_nan_in_a_folded_block_names_its_parameter():
    model = sigmoids([32] * 21)
    model[14].weight.data[0, 0] = np.nan
    with gg.capture():
        loss = classify(model, 8, 32)
    assert "14.weight: NaN began" in card(gg.draw(loss), "20 x")


def test_a_masked_nan_is_no_fault():
    x = leaf([-1.0, 4.0])
    loss = gg.where(x > 0, x.sqrt(), x).sum()
    loss.backward()
    assert not faulty(gg.draw(loss), "began")


def test_a_gradient_that_goes_bad_is_blamed_on_its_rule():
    loss = (leaf(0.0, "x") * 2).sqrt() + 1
    loss.backward()
    (text,) = faulty(gg.draw(loss), "began")
    assert text.startswith("sqrt(")
    assert "Infinity began in the gradient of sqrt" in text


@pytest.mark.parametrize("captured", [False, True])
@pytest.mark.parametrize("dead", [0, 24, 32])
def test_dead_relus_are_counted(captured, dead):
    model = mlp()
    model[0].bias.data[:dead] = -100
    with gg.capture() if captured else gg.enable_grad():
        text = card(gg.draw(classify(model, 64, 20)), "1 ReLU")
    assert f"Dead ReLU: {dead} of 32 units" in text if dead else "Dead" not in text


@pytest.mark.parametrize("culprit", [0, 2])
def test_only_the_relu_that_died_is_blamed(culprit):
    model = nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 20), nn.ReLU(), *mlp()[:1])
    model[2].bias.data = 1 + 0 * model[2].bias.data
    model[culprit].bias.data -= 100
    (text,) = faulty(gg.draw(classify(model, 64, 20)), "Dead")
    assert text.startswith(f"{culprit + 1} ReLU")


def test_zeroed_gradients_are_not_taken_for_dead_relus():
    model = mlp()
    loss = classify(model, 64, 20)
    model.zero_grad(set_to_none=False)
    assert not faulty(gg.draw(loss), "Dead")


def test_parameters_outside_the_graph_are_listed_unless_frozen():
    model = nn.Module()
    model.used, model.spare = mlp(), nn.Linear(2, 2)
    model.spare.bias.requires_grad = False
    drawing = gg.draw(classify(model.used, 8, 20), model)
    assert card(drawing, "No gradient") == "No gradient: 1 parameter not in the graph spare.weight"


def test_the_op_that_the_checker_blames_is_marked():
    class WrongSquare(gg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    with pytest.raises(gg.testing.GradientError) as caught:
        gg.testing.gradcheck(lambda x: WrongSquare.apply(x.sin()).exp(), [leaf(np.ones(2))])
    (text,) = faulty(gg.draw(caught.value), "checker blames")
    assert text.startswith("WrongSquare")
    assert re.search("Wrong gradient.*expected.*actual", legend(gg.draw(caught.value)))
