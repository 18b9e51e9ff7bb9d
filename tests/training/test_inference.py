import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import DataLoader, TensorDataset
from glassgrad.training import accuracy


def test_dropout_is_off_and_each_layers_mode_comes_back():
    model, x = nn.Sequential(nn.Dropout(), nn.Dropout().eval()), gg.ones(5, 3)
    assert gg.evaluate(model, (x, x), loss=nn.MSELoss()) == {"loss": 0}
    assert gg.predict(model, x).equal(x)
    assert [module.training for module in model.modules()] == [True, True, False]


def test_predictions_are_complete_and_in_order_whatever_the_loader():
    model, x = nn.Linear(3, 2), gg.randn(7, 3)
    data = TensorDataset(x, gg.zeros(7))
    loader = DataLoader(data, 3, shuffle=True, drop_last=True)
    for source in x, x.numpy(), data, loader, list(x):
        out = gg.predict(model, source, batch_size=3)
        assert out.allclose(model(x), atol=1e-6)
        assert not out.requires_grad
    assert loader.shuffle


def test_each_of_several_outputs_is_joined():
    class Both(nn.Module):
        def forward(self, x):
            return x, -x

    a, b = gg.predict(Both(), gg.arange(3), batch_size=2)
    assert (a.tolist(), b.tolist()) == ([0, 1, 2], [0, -1, -2])


def test_a_short_last_batch_counts_for_its_size():
    data = DataLoader(TensorDataset(gg.zeros(3), [0.0, 0.0, 3.0]), 2, drop_last=True)
    scores = gg.evaluate(nn.Identity(), data, loss=nn.MSELoss(), metrics=[nn.functional.l1_loss])
    assert scores == {"loss": 3, "l1_loss": 1}


@pytest.mark.parametrize(
    ("logits", "target"),
    [
        ([[1.0, 0], [0, 1], [0, 1], [0, 1]], [0, 1, 1, 0]),
        ([[1.0, 0], [0, 1], [0, 1], [0, 1]], [[0.9, 0.1], [0, 1], [0, 1], [1, 0]]),
        ([[-1.0], [0.2], [2], [2]], [0.0, 1, 1, 0]),
        ([-1.0, 0.2, 2, 2], [[0], [1], [1], [0]]),
        (gg.tensor([-1.0, 0.2, 2, 2]).sigmoid(), [0, 1, 1, 0]),
        ([[[1.0, 0, 0, 0], [0, 1, 1, 1]]], [[0, 1, 1, 0]]),
    ],
)
def test_accuracy_reads_each_usual_form(logits, target):
    assert accuracy(logits, target) == 0.75


@pytest.mark.parametrize("target", [[0, 2], [0, -100], [0.5, 1], [[0], [1]], [[1, 1], [0, 1]]])
def test_accuracy_refuses_targets_that_are_not_one_class_each(target):
    with pytest.raises(ValueError, match="one class"):
        accuracy(gg.eye(2), target)


def test_a_list_of_rows_of_numbers_is_a_matrix_of_inputs():
    model, rows = nn.Linear(2, 1), [[1.0, 2.0], [3.0, 4.0]]
    assert gg.predict(model, rows).equal(model(gg.tensor(rows)))


def test_outputs_in_lists_and_dicts_are_joined_too():
    class Several(nn.Module):
        def forward(self, x):
            return {"both": [x, -x]}

    out = gg.predict(Several(), gg.arange(4), batch_size=2)
    assert [part.tolist() for part in out["both"]] == [[0, 1, 2, 3], [0, -1, -2, -3]]


def test_examples_whose_inputs_are_lists_are_not_read_transposed():
    examples = [([1.0, 2.0], 0.0), ([3.0, 4.0], 1.0)]
    with pytest.raises(TypeError, match="return a tensor or an array"):
        gg.evaluate(nn.Linear(2, 1), examples, loss=nn.MSELoss())


def test_metrics_need_no_loss():
    assert gg.evaluate(nn.Identity(), (gg.eye(2), [0, 0]), metrics=["accuracy"]) == {
        "accuracy": 0.5
    }
    with pytest.raises(TypeError, match="loss, or metrics"):
        gg.evaluate(nn.Identity(), (gg.eye(2), [0, 0]))


@pytest.mark.parametrize("norm", [nn.Identity(), nn.BatchNorm2d(4)])
def test_one_image_without_a_batch_is_recognised(norm):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), norm, nn.Flatten(), nn.Linear(16, 2))
    with pytest.raises(ValueError, match=r"x\[None\]"):
        gg.predict(model, gg.ones(3, 4, 4))
