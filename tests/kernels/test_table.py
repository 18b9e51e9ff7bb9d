"""Every op in the table gives the same values and gradients on kernels as on its definition."""

import platform

import numpy as np
import pytest
from hypothesis import given, settings

import glassgrad as gg
from tests.kernels.compare import assert_same
from tests.table import TABLE
from tests.table.row import as_tensors


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
def test_kernels_follow_the_definitions(both_ways, row):
    @settings(max_examples=settings.default.max_examples // 3)
    @given(row.arguments)
    def check(arguments):
        def run():
            gg.manual_seed(0)
            inputs = as_tensors(gg, arguments, np.float32)
            out = row.call(gg, *inputs)
            if out.requires_grad:
                out.backward(gg.rand_like(out))
            grads = [x.grad for x in inputs if isinstance(x, gg.Tensor) and x.grad is not None]
            return [result.numpy() for result in (out, *grads)]

        # Rounding follows the size of the inputs, which a result that cancels does not show.
        sizes = [np.max(abs(x), initial=1) for x in arguments if isinstance(x, np.ndarray)]
        for defined, compiled in zip(*both_ways(run), strict=True):
            if defined.dtype.kind == "f":
                assert_same(defined, compiled, least=max(sizes, default=1))
            else:
                np.testing.assert_array_equal(compiled, defined, strict=True)

    check()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"weight_decay": 0.1}),
        ("SGD", {"momentum": 0.9, "dampening": 0.1}),
        ("SGD", {"momentum": 0.9, "nesterov": True}),
        ("Adam", {"weight_decay": 0.1}),
        ("Adam", {"amsgrad": True}),
        ("AdamW", {"maximize": True}),
        ("Adagrad", {}),
        ("Adadelta", {}),
        ("RMSprop", {"momentum": 0.5}),
        ("RMSprop", {"centered": True}),
    ],
)
def test_optimisers_follow_their_formulas_and_spoil_no_snapshot(both_ways, name, options):
    def run():
        gg.manual_seed(0)
        p = gg.randn(37, 41, requires_grad=True)
        optimizer = getattr(gg.optim, name)([p], lr=0.01, **options)
        snapshots = []
        for step in range(5):
            p.grad = gg.randn(41, 37).T if step == 3 else gg.randn(37, 41)
            optimizer.step()
            state = optimizer.state_dict()["state"][0] if step % 2 == 0 else {}
            snapshots += [p.numpy(), *[value for key, value in state.items() if key != "step"]]
        return np.array(snapshots)

    assert_same(*both_ways(run))


def test_on_x86_an_optimiser_drops_subnormals_and_nothing_else_does():
    p = gg.zeros(100_000, requires_grad=True)
    optimizer = gg.optim.Adam([p])
    for g in [1e-36] + [0.0] * 50:
        p.grad = gg.full_like(p, g)
        optimizer.step()
    assert optimizer.state[p]["exp_avg"].any().item() != (platform.machine() in ("x86_64", "AMD64"))
    assert (gg.full_like(p, 1e-36) * 1e-4).min() > 0
    assert np.float32(1e-36) * np.float32(1e-4) > 0
