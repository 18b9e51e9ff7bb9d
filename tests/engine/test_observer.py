"""An observer sees a whole training step: enough to do the next one from what it saw."""

import pkgutil
from collections import Counter
from importlib import import_module

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.engine import Observer, Op, observing, unwrap


class Tape(Observer):
    sees_rules = True

    def __init__(self):
        self.events = []

    def forward(self, op, args, result):
        results = result if isinstance(result, tuple) else (result,)
        self.events.append((op, [*map(unwrap, args)], [*map(unwrap, results)]))

    def write(self, x, values):
        self.events.append((x, unwrap(values)))

    def replay(self, inputs):
        """Run the ops on other arrays, given by the ids of the first. Returns what is written."""
        arrays, written = dict(inputs), {}
        for event in self.events:
            if len(event) == 2:
                written[event[0]] = arrays[id(event[1])]
                continue
            op, args, results = event
            out = op.forward(*[arrays.get(id(arg), arg) for arg in args])
            arrays |= zip(map(id, results), out if isinstance(out, tuple) else (out,), strict=True)
        return written


@pytest.mark.parametrize("batch", [3, 64])
@pytest.mark.parametrize("algorithm", ["SGD", "Adam"])
def test_the_ops_of_one_step_are_enough_to_take_the_next(batch, algorithm):
    model = nn.Sequential(
        *(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.PReLU(), nn.MaxPool2d(2), nn.Dropout()),
        *(nn.Flatten(), nn.Linear(64, 16), nn.LayerNorm(16), nn.GELU(), nn.Linear(16, 5)),
    )
    options = {"momentum": 0.9} if algorithm == "SGD" else {"betas": (0, 0)}
    optimizer = getattr(gg.optim, algorithm)(model.parameters(), 0.01, weight_decay=0.1, **options)

    def step(x, labels, seed):
        gg.manual_seed(seed)
        optimizer.zero_grad()
        with observing(tape := Tape()):
            out = model(x + gg.randn_like(x))
            penalty = gg.where(out > 0, out, 0).amax(1).mean()
            (nn.functional.cross_entropy(out, labels) + penalty).backward()
            optimizer.step()
        return tape

    def tensors():
        state = [x for each in optimizer.state.values() for x in each.values() if gg.is_tensor(x)]
        return [*model.parameters(), *model.buffers(), *state]

    first, second = ((gg.randn(batch, 1, 10, 10), gg.randint(5, (batch,))) for _ in range(2))
    step(*first, seed=0)
    before = [x._data for x in (*first, *tensors())]
    tape = step(*first, seed=1)
    now = [x._data for x in (*second, *tensors())]
    gg.manual_seed(2)
    written = tape.replay(zip(map(id, before), now, strict=True))
    step(*second, seed=2)
    for x in tensors():
        np.testing.assert_array_equal(written[x], x.numpy())


def test_each_op_has_a_name_of_its_own():
    rooms = "engine", "ops", "tensors", "nn", "optim"
    found = {
        value
        for room in map(import_module, [f"glassgrad.{room}" for room in rooms])
        for module in pkgutil.walk_packages(room.__path__, f"{room.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, Op)
    }
    assert len(found) > 80
    assert [name for name, count in Counter(op.name for op in found).items() if count > 1] == []
