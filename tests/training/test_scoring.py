import functools

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import DataLoader, TensorDataset
from glassgrad.nn import functional as F
from glassgrad.training import accuracy

# As probabilities all four are right, and as logits half.
UNIT, LABELS = gg.tensor([[0.1], [0.3], [0.7], [0.9]]), gg.tensor([[0.0], [0], [1], [1]])


def passing_through(*after):
    model = nn.Sequential(nn.Linear(1, 1), *after)
    model.load_state_dict({"0.weight": gg.ones(1, 1), "0.bias": gg.zeros(1)})
    return model


def written_out(p, y):
    return -(y * p.log() + (1 - y) * (1 - p).log()).mean()


@pytest.mark.parametrize(
    "lose", [gg.Tensor.detach, gg.Tensor.numpy, gg.Tensor.tolist, lambda p: p.clamp(0.01, 0.99)]
)
def test_outputs_that_may_be_logits_or_probabilities_are_refused_with_a_remedy(lose):
    p = passing_through(nn.Sigmoid())(UNIT * 4 - 2)
    assert accuracy(p, LABELS) == accuracy(p > 0.5, LABELS) == 1
    with pytest.raises(ValueError, match=r"output > 0\.5"):
        accuracy(lose(p), LABELS)


def test_outputs_that_choose_alike_either_way_are_not_refused():
    assert accuracy([0.0, 0.6, 1.0, 1.0], LABELS) == 0.75


def test_a_linear_layers_outputs_are_logits_though_they_lie_between_0_and_1():
    assert accuracy(passing_through()(UNIT).squeeze(1), LABELS) == 0.5
    assert gg.evaluate(passing_through(), (UNIT, LABELS), metrics=["accuracy"]) == {"accuracy": 0.5}


@pytest.mark.parametrize("metric", ["accuracy", lambda output, y: accuracy(output.detach(), y)])
@pytest.mark.parametrize(
    ("loss", "right"),
    [
        (nn.BCELoss(), 1),
        (nn.MSELoss(), 1),
        (written_out, 1),
        (lambda p, y: written_out(p.clamp(1e-6, 1 - 1e-6), y), 1),
        (nn.BCEWithLogitsLoss(pos_weight=[3.0]), 0.5),
        (lambda z, y: F.binary_cross_entropy(z.sigmoid(), y), 0.5),
        (lambda z, y: (1 - z * (2 * y - 1)).relu().mean(), 0.5),
    ],
)
def test_the_loss_tells_fit_and_evaluate_what_a_single_output_is(loss, right, metric):
    model, data = passing_through(), (UNIT, LABELS)
    options = {"loss": loss, "metrics": {"right": metric}, "batch_size": 3}
    assert gg.evaluate(model, data, **options)["right"] == right
    optimizer = gg.optim.SGD(model.parameters(), 0)
    history = gg.fit(model, data, data, optimizer=optimizer, epochs=1, **options)
    assert history["right"] == history["val_right"] == [right]


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0]])
def test_one_logit_outside_0_and_1_decides_for_every_batch_of_the_pass(order):
    data = gg.cat([UNIT, [[-1.0]]])[order], gg.cat([LABELS, [[0.0]]])[order]
    assert gg.evaluate(nn.Identity(), data, metrics=["accuracy"], batch_size=2) == {"accuracy": 0.6}


def test_outputs_that_are_trained_towards_the_labels_choose_the_nearer_one():
    data = gg.tensor([[-0.2], [0.3], [0.7], [1.2]]), LABELS
    assert gg.evaluate(nn.Identity(), data, loss=F.mse_loss, metrics=["accuracy"])["accuracy"] == 1


def test_evaluate_without_a_loss_knows_a_sigmoid_and_otherwise_asks():
    assert gg.evaluate(nn.Sigmoid(), (UNIT - 0.5, LABELS), metrics=["accuracy"]) == {"accuracy": 1}
    with pytest.raises(ValueError, match="give the loss"):
        gg.evaluate(nn.Identity(), (UNIT, LABELS), metrics=["accuracy"])


@pytest.mark.parametrize("output", [[np.nan, -1.0], [[np.nan, 0], [1, 0]]])
def test_an_output_with_a_nan_chooses_no_class(output):
    assert accuracy(output, [0, 0]) == 0.5


def test_accuracy_counts_each_step_of_sequences_of_different_lengths():
    examples = [(gg.eye(2)[:, [0]], gg.tensor([1])), (gg.eye(2)[:, [0, 0, 0]], gg.tensor([0] * 3))]
    assert (
        gg.evaluate(nn.Identity(), DataLoader(examples), metrics=["accuracy"])["accuracy"] == 0.75
    )


@pytest.mark.parametrize(
    ("loss", "one_hot"),
    [
        (functools.partial(F.cross_entropy, weight=[1.0, 5.0, 0.5], ignore_index=2), False),
        (nn.CrossEntropyLoss([1.0, 5.0, 0.5]), True),
        (nn.CrossEntropyLoss(np.array([4e4, 5e4, 6e4], np.float16)), False),
    ],
)
def test_batches_count_for_what_the_loss_divided_by(loss, one_hot):
    x, y = gg.randn(9, 3), gg.tensor([0, 1, 1, 1, 2, 2, 2, 2, 0])
    y = F.one_hot(y) if one_hot else y
    scores = gg.evaluate(nn.Identity(), DataLoader(TensorDataset(x, y), 4), loss=loss)
    assert scores["loss"] == pytest.approx(loss(x, y).item())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": functools.partial(F.mse_loss, reduction="sum")}, "must be a mean"),
        ({"metrics": {"val_loss": F.l1_loss}}, "repeat"),
    ],
)
def test_scores_that_would_be_misreported_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gg.evaluate(nn.Identity(), (UNIT, LABELS), **options)


@pytest.mark.parametrize("pick", [lambda out: out[:, 0], lambda out: out[[0, 1], [0, 0]]])
def test_a_column_of_a_linear_layers_output_is_read_as_logits(pick):
    weight = gg.tensor([[0.25]], requires_grad=True)
    output = pick(gg.tensor([[1.0], [3.0]]) @ weight)
    assert accuracy(output, [1, 1]) == 1
