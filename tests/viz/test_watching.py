import tracemalloc

import numpy as np
import pytest
from matplotlib import pyplot

import glassgrad as gg
import glassgrad.nn.functional as F
from glassgrad import nn
from tests.viz.reading import sigmoids


def network(unit=nn.ReLU):
    return nn.Sequential(nn.Linear(20, 32), unit(), nn.Linear(32, 32), unit(), nn.Linear(32, 10))


def train(model, optimizer, steps, scale=1, during=lambda step: None):
    rule = gg.randn(20, 10, generator=gg.Generator().manual_seed(1))
    for step in range(steps):
        during(step)
        x = gg.randn(64, 20)
        optimizer.zero_grad()
        F.cross_entropy(model(x * scale), (x @ rule).argmax(1)).backward()
        optimizer.step()


def watched(model, lr=3e-3, kind=gg.optim.Adam, steps=80, **options):
    with gg.watch(model) as record:
        train(model, kind(model.parameters(), lr), steps, **options)
    return record


def test_each_series_is_what_it_says():
    class Net(nn.Module):
        def __init__(self):
            self.last, self.first = nn.Linear(6, 2), nn.Linear(3, 6)
            self.first.bias.data[:2] = -99

        def forward(self, x):
            self.hidden = F.relu(self.first(x))
            return (self.last(self.hidden) * 20).tanh()

    model = Net()
    with gg.watch(model) as record:
        (out := model(gg.randn(50, 3))).sum().backward()
        weight, bias = model.first.weight, model.first.bias
        expected = {
            "gradient": gg.cat([weight.grad.flatten(), bias.grad]).norm().item(),
            "update": (0.1 * weight.grad.norm() / weight.norm()).item(),
            "spread": model.hidden.numpy().std(),
            "dead": 2 / 6,
            "saturated": np.nan,
        }
        gg.optim.SGD(model.parameters(), 0.1).step()
    assert record.layers == ["first (Linear)", "last (Linear)"]
    found = {name: series.item() for name, series in record["first (Linear)"].items()}
    assert found == pytest.approx(expected, rel=1e-4, nan_ok=True)
    assert record["last (Linear)"]["saturated"] == pytest.approx(
        [(out.abs() > 0.97).float().mean().item()]
    )


@pytest.mark.parametrize("unit", [nn.ReLU, nn.Tanh, nn.Sigmoid, nn.GELU])
@pytest.mark.parametrize(("kind", "lr"), [(gg.optim.Adam, 1e-2), (gg.optim.SGD, 0.1)])
def test_a_healthy_run_has_no_findings(unit, kind, lr):
    assert str(watched(network(unit), lr, kind, 300)).endswith("Nothing looks wrong.")


def test_dying_relus_are_named_with_their_layer_and_step():
    model = network()
    (finding,) = watched(
        model, during=lambda step: step == 30 and model[2].bias.data[3:].fill_(-50)
    ).findings
    assert finding.startswith("Dead ReLUs after 2 (Linear), from step 30: 9")


@pytest.mark.parametrize(
    ("build", "options", "start"),
    [
        (lambda: sigmoids([20] * 9), {"kind": gg.optim.SGD}, "Vanishing gradient in"),
        (network, {"lr": 2.0}, "Too high a rate in"),
        (lambda: network(nn.Tanh), {"lr": 10.0, "kind": gg.optim.SGD}, "Too high a rate in"),
        (lambda: network(nn.Tanh), {"scale": 255}, "Saturated units after 0 (Linear), from step 0"),
        (
            network,
            {"kind": lambda params, lr: gg.optim.SGD([*params][2:], lr)},
            "No update in 0 (Linear)",
        ),
    ],
)
def test_faults_are_named(build, options, start):
    assert watched(build(), **options).findings[0].startswith(start)


def test_a_run_that_ends_in_an_error_can_be_read():
    model = network()
    with pytest.raises(FloatingPointError), gg.watch(model) as record:
        train(
            model,
            gg.optim.SGD(model.parameters()),
            9,
            during=lambda step: step == 5 and model[4].weight.data.fill_(np.nan),
        )
    assert "NaN or infinite gradient in 4 (Linear), from step 5" in str(record)


def test_watching_fit_changes_no_result():
    def fitted(watching):
        gg.manual_seed(0)
        model = nn.Sequential(
            nn.Conv2d(1, 8, 3),
            nn.BatchNorm2d(8),
            nn.ReLU(),
            nn.Dropout(),
            nn.Flatten(),
            nn.Linear(1568, 3),
        )
        data, optimizer = (
            (gg.randn(96, 1, 16, 16), gg.arange(96) % 3),
            gg.optim.Adam(model.parameters()),
        )
        with gg.watch(model if watching else nn.Identity()) as record:
            gg.fit(
                model,
                data,
                data,
                loss=F.cross_entropy,
                optimizer=optimizer,
                epochs=2,
                progress=False,
            )
        return record, [value.tolist() for value in model.state_dict().values()]

    record, weights = fitted(True)
    assert record.steps.tolist() == [0, 1, 2, 3]
    assert record.layers == ["0 (Conv2d)", "1 (BatchNorm2d)", "5 (Linear)"]
    assert weights == fitted(False)[1]


def test_a_step_is_a_backward_through_the_model_and_gradients_may_add_up():
    model, other, x = nn.Linear(2, 2), nn.Linear(2, 2), gg.ones(1, 2, requires_grad=True)
    optimizer = gg.optim.SGD(model.parameters(), 0.1)
    with gg.watch(model) as record:
        for step in range(4):
            other(x).sum().backward()
            (slope,) = gg.autograd.grad(model(x).sum(), x, create_graph=True)
            slope.sum().backward()
            if step % 2:
                optimizer.step()
                optimizer.zero_grad()
    assert record.steps.tolist() == [0, 1, 2, 3]
    assert (record["Linear"]["update"][1::2] > 0).all()


def test_memory_is_bounded_and_the_steps_kept_span_the_run():
    def run(count):
        for _ in range(count):
            model(gg.ones(1)).backward()
        return tracemalloc.get_traced_memory()[0]

    model = nn.Linear(1, 1)
    with gg.watch(model) as record:
        tracemalloc.start()
        early, late = run(256), run(3840)
        tracemalloc.stop()
    assert record.steps.tolist() == [*range(0, 4096, 16)]
    assert late < 1.5 * early


def test_the_plot_has_a_line_for_each_layer_under_the_findings(tmp_path):
    pyplot.switch_backend("agg")
    record = watched(sigmoids([20] * 9), kind=gg.optim.SGD, steps=20)
    figure = record.plot(tmp_path / "run.png")
    pyplot.close(figure)
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")
    assert figure.get_suptitle().startswith("Vanishing gradient")
    drawn = [line.get_ydata() for line in figure.axes[0].lines]
    np.testing.assert_array_equal(drawn, [record[layer]["gradient"] for layer in record.layers])


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="Module"), gg.watch(print):
        pass
    with gg.watch(network()) as record, pytest.raises(ValueError, match="No backward"):
        record.plot()


class Functional(nn.Module):
    def __init__(self):
        self.first, self.last = nn.Linear(20, 16), nn.Linear(16, 10)

    def forward(self, x):
        return self.last(F.relu(self.first(x)))


def findings(model, loss_of, rows=32):
    optimizer = gg.optim.SGD(model.parameters(), 0.1)
    with gg.watch(model) as record:
        for _ in range(40):
            optimizer.zero_grad()
            loss_of(gg.randn(rows, 20)).backward()
            optimizer.step()
    return [finding.partition(", from")[0] for finding in record.findings]


@pytest.mark.parametrize(
    ("call", "rows", "trained"),
    [("forward", 32, True), ("__call__", 1, True), ("__call__", 32, False)],
)
def test_dead_units_are_seen_through_forward_in_small_batches_and_in_frozen_layers(
    call, rows, trained
):
    model = Functional()
    model.first.requires_grad_(trained).bias.data[:15] = -100
    found = findings(model, lambda x: F.mse_loss(getattr(model, call)(x), 1.0), rows)
    assert found == ["Dead ReLUs after first (Linear)"]


def test_a_layer_that_never_gets_a_gradient_is_named():
    model = Functional()
    found = findings(model, lambda x: F.mse_loss(model.last(model.first(x).detach()), 1.0))
    assert found == ["No gradient in first (Linear)"]


def test_sparse_updates_weights_that_go_to_zero_and_a_hinge_at_rest_are_no_faults():
    table, line = nn.Embedding(5000, 64), nn.Linear(20, 1)
    assert findings(table, lambda x: table(gg.tensor([5, 7])).square().mean()) == []
    assert findings(line, lambda x: line(x).square().mean()) == []
    assert findings(line, lambda x: (line(x) - 9).relu().mean() + F.mse_loss(line.bias, 1.0)) == []
