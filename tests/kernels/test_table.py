"""Every op in the table gives the same values and gradients on kernels as on its definition."""

import re
from importlib import import_module
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings

import glassgrad as gg
from glassgrad.kernels.codegen import loops
from glassgrad.kernels.library import elementwise, sums
from tests.kernels.compare import REQUIRED, assert_same, runs, watching
from tests.table import TABLE
from tests.table.row import as_tensors

# Their only formula is a gradient of 0, or a choice among integers.
NO_KERNEL = {"sign", "floor", "ceil", "round", "trunc", "median along a dimension"}


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
@pytest.mark.slow
def test_kernels_follow_the_definitions(both_ways, row):
    @settings(max_examples=max(8, settings.default.max_examples // 3))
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
        before, results = {name: len(taken) for name, taken in calls.items()}, both_ways(run)
        if any(np.size(x) == 0 for x in (*arguments, *results[0]) if isinstance(x, np.ndarray)):
            for name, taken in calls.items():  # Kernels leave empty arrays to NumPy.
                del taken[before[name] :]
        for defined, compiled in zip(*results, strict=True):
            if defined.dtype.kind == "f":
                assert_same(defined, compiled, least=max(sizes, default=1))
            else:
                np.testing.assert_array_equal(compiled, defined, strict=True)

    def must_compile(program):
        compiled = loops.compile_program(program)
        assert compiled, f"{program} was left to NumPy"
        return compiled

    with (
        mock.patch.object(elementwise, "compile_program", must_compile),
        mock.patch.object(sums, "compile_program", must_compile),
        watching("elementwise.evaluate", "sums.sum_of") as calls,
    ):
        for module in elementwise, sums:
            module._prepare.cache_clear()
        check()
    assert row.name in NO_KERNEL or all(any(taken) for taken in calls.values() if taken)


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
@runs("elementwise.update", share=1)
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


@runs("elementwise.update", share=1)
def test_an_optimiser_drops_subnormal_running_means_and_no_other_subnormals():
    p = gg.full((100_000,), 1e-40, requires_grad=True)
    optimizer = gg.optim.SGD([p], lr=0, momentum=0.5)
    for g in [1e-36] + [0.0] * 10:
        p.grad = gg.full_like(p, g)
        optimizer.step()
    assert not optimizer.state[p]["momentum_buffer"].any()
    assert (p == 1e-40).all()


def test_every_kernel_has_a_test_that_it_must_run_in():
    source = "".join(path.read_text("utf-8") for path in Path(gg.__file__).parent.rglob("*.py"))
    for path in Path(__file__).parent.glob("test_*.py"):
        import_module(f"tests.kernels.{path.stem}")
    declared = set(re.findall(r'@tuned\("([\w.]+)"', source))
    assert len(declared) > 20
    assert declared <= REQUIRED
