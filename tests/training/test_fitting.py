import copy

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import DataLoader, TensorDataset
from glassgrad.nn import functional as F
from glassgrad.optim import lr_scheduler

LINE = gg.ones(4, 1), gg.full((4, 1), 10.0)


def fit(model, train, val=None, lr=0.1, **options):
    options.setdefault("optimizer", gg.optim.SGD(model.parameters(), lr=lr))
    return gg.fit(model, train, val, **{"loss": nn.MSELoss(), "epochs": 1, **options})


def from_zero():
    model = nn.Linear(1, 1, bias=False)
    model.weight.data = [[0.0]]
    return model


def test_fit_takes_the_steps_of_the_loop_written_out():
    model = nn.Sequential(nn.Linear(3, 8), nn.Dropout(), nn.Linear(8, 2))
    twin, data = copy.deepcopy(model), TensorDataset(gg.randn(10, 3), gg.randint(0, 2, (10,)))
    gg.manual_seed(1)
    fit(model.eval(), data, data, loss=F.cross_entropy, epochs=2, batch_size=4)
    gg.manual_seed(1)
    optimizer = gg.optim.SGD(twin.parameters(), lr=0.1)
    for _ in range(2):
        for x, y in DataLoader(data, 4, shuffle=True):
            optimizer.zero_grad()
            F.cross_entropy(twin(x), y).backward()
            optimizer.step()
    assert all(a.equal(b) for a, b in zip(model.parameters(), twin.parameters(), strict=True))
    assert not model.training


@pytest.mark.parametrize(
    "loss", [nn.CrossEntropyLoss(), nn.CrossEntropyLoss([1.0, 5.0, 0.5], ignore_index=2)]
)
def test_an_epochs_scores_are_those_of_all_its_examples_at_once(loss):
    model, x, y = nn.Linear(3, 3), gg.randn(9, 3), gg.tensor([0, 1, 1, 1, 2, 2, 2, 2, 0])
    loader = DataLoader(TensorDataset(x, y), 4)
    history = fit(model, loader, loader, lr=0, loss=loss, metrics=["accuracy"])
    right = (model(x).argmax(1) == y).float().mean().item()
    for part in "", "val_":
        assert history[f"{part}loss"] == pytest.approx([loss(model(x), y).item()])
        assert history[f"{part}accuracy"] == pytest.approx([right])


@pytest.mark.parametrize(("epochs", "ran"), [(50, 6), (4, 4)])
def test_early_stopping_restores_the_best_weights(epochs, ran):
    # The weight goes 2, 3.6, 4.88, 5.9 on its way to 10, and validation wants 5.
    model, val = from_zero(), (LINE[0], LINE[1] / 2)
    history = fit(model, LINE, val, epochs=epochs, patience=3)
    assert (history.epochs, history.best_epoch) == (ran, 3)
    assert model.weight.item() == pytest.approx(4.88)


def test_without_patience_the_last_weights_stay():
    model = from_zero()
    fit(model, LINE, (LINE[0], 0 * LINE[1]), epochs=2)
    assert model.weight.item() == pytest.approx(3.6)


def test_a_validation_loss_that_stays_level_or_is_nan_is_not_better():
    assert fit(from_zero(), LINE, LINE, lr=0, epochs=9, patience=2).epochs == 3
    history = fit(from_zero(), LINE, (LINE[0] * np.nan, LINE[1]), epochs=9, patience=2)
    assert (history.epochs, history.best_epoch) == (2, None)


@pytest.mark.parametrize(
    ("make", "rates"),
    [
        (lambda o: lr_scheduler.StepLR(o, 1, gamma=0.5), [0.1, 0.05, 0.025]),
        (lambda o: lr_scheduler.ReduceLROnPlateau(o, factor=0.5, patience=0), [0.1, 0.1, 0.05]),
    ],
)
def test_a_schedule_steps_after_each_epoch(make, rates):
    model = from_zero()
    optimizer = gg.optim.SGD(model.parameters(), lr=0.1)
    options = {"optimizer": optimizer, "scheduler": make(optimizer), "batch_size": 2}
    assert fit(model, LINE, (LINE[0], -LINE[1]), epochs=3, **options)["lr"] == pytest.approx(rates)


def test_one_cycle_steps_after_each_batch():
    model = from_zero()
    optimizer = gg.optim.SGD(model.parameters(), lr=0.1)
    scheduler = lr_scheduler.OneCycleLR(optimizer, 0.1, epochs=3, steps_per_epoch=2)
    fit(model, LINE, epochs=3, batch_size=2, optimizer=optimizer, scheduler=scheduler)
    assert scheduler.last_epoch == 6


def test_a_model_may_take_several_inputs():
    class Sum(nn.Linear):
        def forward(self, a, b):
            return super().forward(a + b)

    model = Sum(1, 1, bias=False)
    fit(model, (LINE[0], *LINE), lr=0.125)  # The rate that solves it in one step.
    assert model.weight.item() == pytest.approx(5)


def test_progress_is_a_line_an_epoch_and_a_bar_on_a_terminal(capsys, monkeypatch):
    fit(from_zero(), LINE, LINE, progress=False)
    assert capsys.readouterr() == ("", "")
    fit(from_zero(), LINE, LINE)
    assert capsys.readouterr() == ("epoch 1/1  loss 100  val_loss 64\n", "")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    fit(from_zero(), LINE)
    assert "0%|" in capsys.readouterr().err


def test_a_history_plots_each_score(tmp_path):
    history = fit(from_zero(), LINE, LINE, epochs=3, metrics={"$error_": F.l1_loss})
    panels = history.plot(tmp_path / "curves.png").axes
    assert [panel.get_ylabel() for panel in panels] == ["loss", "$error_"]
    assert list(panels[1].lines[1].get_ydata()) == history["val_$error_"]
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def other_optimizer():
    return gg.optim.SGD(nn.Linear(1, 1).parameters(), lr=0.1)


def with_classes(*classes):
    data = TensorDataset(*LINE)
    data.classes = classes
    return data


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"patience": 2}, "validation data"),
        ({"patience": 0, "val": LINE}, "patience"),
        ({"epochs": 1.5}, "epochs"),
        ({"loss": nn.MSELoss}, "loss is a function"),
        ({"loss": nn.MSELoss(reduction="sum")}, "must be a mean"),
        ({"loss": lambda out, y: out - y}, "one number"),
        ({"metrics": ["acc"]}, "A metric is"),
        ({"metrics": [lambda *_: 0, lambda *_: 1]}, "repeat"),
        ({"optimizer": other_optimizer()}, "another model's"),
        ({"scheduler": lr_scheduler.StepLR(other_optimizer(), 1)}, "another optimiser's"),
        ({"train": LINE[0]}, "target"),
        ({"train": LINE[0], "val": LINE[1]}, "target"),
        ({"train": list(LINE)}, "target"),
        ({"train": DataLoader(TensorDataset(*LINE), 5, drop_last=True)}, "no batch"),
        ({"train": DataLoader(TensorDataset(*LINE), 2), "batch_size": 4}, "its own batch_size"),
        ({"train": with_classes("a", "b"), "val": with_classes("b")}, "classes=train.classes"),
    ],
)
def test_a_mistake_is_named_before_any_weight_moves(options, message):
    model = from_zero()
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, **{"train": LINE, **options})
    assert model.weight.item() == 0


class Counting(nn.Module):
    """Changes buffers in each way that a user can."""

    def __init__(self):
        for name in "written", "replaced", "grown":
            self.register_buffer(name, gg.zeros(1))
        self.register_buffer("unsaved", gg.zeros(1), persistent=False)

    def forward(self, x):
        self.written[0] += 1
        self.unsaved.add_(1)
        self.replaced = self.replaced + 1
        self.grown.data = gg.zeros(len(self.grown) + 1)
        return x


@pytest.mark.parametrize("width", [3, 4096])
@pytest.mark.parametrize("error", [FloatingPointError, IndexError, KeyboardInterrupt])
def test_a_batch_that_raises_leaves_the_model_as_the_batch_before_left_it(error, width):
    def loss(output, target):
        if error is KeyboardInterrupt and target[0] == 2:
            raise KeyboardInterrupt
        return F.cross_entropy(output, target)

    def values(model):
        return [t.tolist() for t in (*model.parameters(), *model.buffers())]

    model = nn.Sequential(nn.BatchNorm1d(width), Counting(), nn.Linear(width, 3))
    twin, x, y = copy.deepcopy(model), gg.randn(8, width), gg.tensor([0, 1, 0, 1, 2, 0, 1, 0])
    fit(twin, DataLoader(TensorDataset(x[:4], y[:4]), 4), loss=loss)
    x[5, 0] = np.nan if error is FloatingPointError else 0
    y[5] = 7 if error is IndexError else 0
    with pytest.raises(error):
        fit(model, DataLoader(TensorDataset(x, y), 4), loss=loss)
    assert values(model) == values(twin)
