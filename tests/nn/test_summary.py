import re

import pytest

import glassgrad as gg
from glassgrad import nn


class Restless(nn.Module):
    """Draws random numbers and changes its buffers whatever its mode."""

    def __init__(self):
        self.register_buffer("calls", gg.zeros(1))
        self.register_buffer("last", gg.zeros(1))

    def forward(self, x):
        self.calls += 1
        self.last = x
        return x + gg.randn_like(x)


def rows(capsys):
    return [re.split(" {2,}", line) for line in capsys.readouterr().out.splitlines()[1:]]


def test_shared_frozen_and_unused_parameters_are_each_counted_once(capsys):
    model, twice = nn.Module(), nn.Linear(4, 4)
    model.body = nn.Sequential(nn.Embedding(500, 4).requires_grad_(False), twice, twice)
    model.spare = nn.Linear(1, 1)
    model.scale = nn.Parameter(gg.ones(3))
    model.forward = lambda x: (model.body(x), x)
    gg.summary(model, (2, 5), dtype=gg.long)
    assert rows(capsys) == [
        ["body.0 (Embedding)", "(2, 5, 4)", "2,000"],
        ["body.1 (Linear)", "(2, 5, 4)", "20"],
        ["body.1 (Linear)", "(2, 5, 4)", "shared"],
        ["Module", "(2, 5, 4), (2, 5)", "3"],
        ["spare (Linear)", "not called", "2"],
        ["Total", "2,025"],
        ["Trainable", "25"],
    ]


def test_modes_buffers_and_the_random_stream_are_left_as_they_were(capsys):
    model = nn.Sequential(Restless(), nn.BatchNorm1d(3), nn.Dropout().eval(), nn.Dropout())
    before = {key: value.tolist() for key, value in model.state_dict().items()}
    gg.manual_seed(1)
    gg.summary(model, (1, 3))
    assert len(rows(capsys)) == 6
    assert gg.rand(3).equal(gg.rand(3, generator=gg.Generator().manual_seed(1)))
    assert [module.training for module in model.modules()] == [True, True, True, False, True]
    assert {key: value.tolist() for key, value in model.state_dict().items()} == before
    assert not any(module._hooks for module in model.modules())


def test_a_failure_shows_the_layers_that_ran():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.Flatten(), nn.Linear(9, 1))
    with pytest.raises(ValueError, match=r"(?s)Use Linear\(8, 1\).*0 \(Conv2d\) +\(1, 2, 2, 2\)"):
        gg.summary(model, (1, 1, 4, 4))
    assert model.training
