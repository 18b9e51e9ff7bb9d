"""A compiled and a plain program side by side, while everything around their step is changed."""

import contextlib
import io
import random
import warnings
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

import glassgrad as gg
from glassgrad import nn
from glassgrad.replay import compiled
from tests.replay.replays import assert_close, counting

SCALE = 1.0
OPTIMIZERS = {
    "SGD": {"momentum": 0.5, "weight_decay": 0.01},
    "Adam": {"eps": 1e-3},
    "RMSprop": {"eps": 1e-3},
}


class Net(nn.Module):
    def __init__(self):
        self.layers = [nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.25)]
        self.head, self.temperature, self.calls = nn.Linear(6, 3), 1.0, 0

    def forward(self, x):
        self.calls += 1
        for layer in self.layers:
            x = layer(x)
        return self.head(x) / self.temperature


class Program:
    def __init__(self, prepare):
        gg.manual_seed(0)
        self.model = Net().double()
        self.optimizer = gg.optim.SGD(self.model.parameters(), 0.05)
        self.habits = {"shift": 0.0}
        self.weights = np.ones(5)
        self.noise = np.random.default_rng(0)
        self.losses, self.held, self.handles, self.total = [], [], [], 0.0
        self.step = prepare(self.plain_step)

    def plain_step(self, x, labels):
        habits = self.habits
        if "accumulates" not in habits:
            self.optimizer.zero_grad()
        x = x * gg.tensor(self.weights) + habits["shift"]
        if "draws from Python" in habits:
            x = x * random.uniform(0.5, 1)
        if "draws from NumPy" in habits:
            x = x * np.random.uniform(0.5, 1)  # noqa: NPY002
        if "draws from a generator" in habits:
            x = x + gg.tensor(self.noise.normal(size=5))
        out = self.model(x)
        loss = nn.functional.cross_entropy(out, labels) * SCALE
        if "branches" in habits and loss.item() > 1.2:
            loss = loss * 0.5
        if "selects" in habits:
            loss = loss + out[out > 0].sum() * 0.01
        loss.backward()
        if "clips" in habits:
            nn.utils.clip_grad_norm_(self.model.parameters(), 0.5)
        if "accumulates" not in habits:
            self.optimizer.step()
        if "logs" in habits:
            self.losses.append(loss.item())
            self.total += float(loss)
        if "prints" in habits:
            print(f"{loss.item():.3f}")
        return loss, out.detach()[:, 0]

    def run(self, seed, size, fault):
        """All that can be seen of one step."""
        rng = np.random.default_rng(seed)
        x, labels = rng.normal(size=(size, 5)), rng.integers(3, size=size)
        if fault == "label":
            labels[0] = 3
        elif fault == "NaN":
            x[0, 0] = np.nan
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        gg.manual_seed(seed)
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            try:
                loss, out = self.step(gg.tensor(x), gg.tensor(labels))
                self.held += [loss, out, self.model.head.weight.grad]
                said = printed.getvalue(), loss.requires_grad, out.is_contiguous()
            except (IndexError, FloatingPointError, RuntimeError) as error:
                said = repr(error)
        self.held = [x for x in self.held[-12:] if x is not None]
        grads = [p.grad for p in self.model.parameters() if p.grad is not None]
        draws = gg.rand(1).double(), random.random(), self.noise.random()
        numbers = self.losses, self.total, self.model.calls
        return said, [*self.model.state_dict().values(), *grads, *self.held, *draws, *numbers]


HABITS = """accumulates,draws from Python,draws from NumPy,draws from a generator,branches,selects,\
clips,logs,prints""".split(",")  # noqa: SIM905
numbers = st.sampled_from([0.25, 0.5, 1.0, 1.5])
places = st.integers(0, 20)


class Programs(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.both = Program(lambda step: step), Program(gg.compile)
        self.seed, self.size = 0, 8
        self.steps()

    def steps(self, count=3, fault=None):
        """The first step after a change meets the recordings from before it."""
        for _ in range(count):
            self.seed += 1
            plain, replayed = (each.run(self.seed, self.size, fault) for each in self.both)
            assert replayed[0] == plain[0]
            for actual, expected in zip(replayed[1], plain[1], strict=True):
                assert_close(actual, expected, 8)

    def change(self, change):
        for program in self.both:
            gg.manual_seed(self.seed)
            change(program)
        self.steps()

    @rule(fault=st.sampled_from(["label", "NaN"]))
    def bad_batch(self, fault):
        self.steps(1, fault)
        self.change(lambda p: p.model.zero_grad())

    @rule(size=st.sampled_from([4, 8, 9]))
    def batch_size(self, size):
        self.size = size
        self.steps()

    @rule(habit=st.sampled_from(HABITS))
    def habit(self, habit):
        def toggle(p):
            if p.habits.pop(habit, None) is None:
                p.habits[habit] = True
            p.model.zero_grad()

        self.change(toggle)

    @rule(what=st.sampled_from(["global", "attribute", "item", "array", "rate"]), number=numbers)
    def number(self, what, number):
        changes = {
            "global": lambda p: globals().update(SCALE=number),
            "attribute": lambda p: setattr(p.model, "temperature", number),
            "item": lambda p: p.habits.update(shift=number),
            "array": lambda p: p.weights.put(0, number),
            "rate": lambda p: p.optimizer.param_groups[0].update(lr=number / 20),
        }
        self.change(changes[what])

    @rule()
    def mode(self):
        self.change(lambda p: p.model.train(not p.model.training))

    @rule(at=st.integers(0, 3))
    def freeze(self, at):
        def toggle(p):
            parameter = list(p.model.parameters())[at]
            parameter.requires_grad = not parameter.requires_grad

        self.change(toggle)

    @rule(in_place=st.booleans())
    def load_weights(self, in_place):
        def load(p):
            if in_place:
                p.model.head.weight.data[0] = 0.5
            else:
                p.model.load_state_dict({k: x / 2 for k, x in p.model.state_dict().items()})

        self.change(load)

    @rule(kind=st.sampled_from(["forward", "backward", "tensor", "remove"]))
    def hook(self, kind):
        def register(p):
            head = p.model.head
            if kind == "forward":
                p.handles.append(head.register_forward_hook(lambda _, x, out: out * 0.5))
            elif kind == "backward":
                p.handles.append(head.register_full_backward_hook(lambda _, g, out: (g[0] / 2,)))
            elif kind == "tensor":
                p.handles.append(head.weight.register_hook(lambda g: g * SCALE))
            elif p.handles:
                p.handles.pop().remove()

        self.change(register)

    @rule(new=st.sampled_from([nn.Tanh, nn.Sigmoid, lambda: nn.Linear(6, 6).double()]))
    def layer(self, new):
        self.change(lambda p: p.model.layers.append(new()))

    @rule(name=st.sampled_from(sorted(OPTIMIZERS)))
    def optimizer(self, name):
        def replace(p):
            p.optimizer = getattr(gg.optim, name)(p.model.parameters(), 0.01, **OPTIMIZERS[name])

        self.change(replace)

    @rule(shown=st.booleans())
    def optimizer_state(self, shown):
        def look(p):
            if shown:
                p.held += [x for own in p.optimizer.state.values() for x in own.values()][-1:]
            else:
                p.optimizer.load_state_dict(p.optimizer.state_dict())

        self.change(look)

    def teardown(self):
        globals().update(SCALE=1.0)


@pytest.mark.slow
def test_a_compiled_step_does_what_the_plain_one_does_whatever_changes():
    options = settings(max_examples=settings.default.max_examples // 2, stateful_step_count=10)
    with counting() as counts, mock.patch.object(compiled, "PRICE", 0), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "gg.compile runs")
        run_state_machine_as_test(Programs, settings=options)
    assert counts.replays > counts.recordings > 20
