"""Every row of the table of ops, against plain NumPy and against PyTorch."""

import pkgutil
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.engine import Op
from glassgrad.ops.variants import Untracked
from glassgrad.tensors.core.tensor import wrap
from tests.table import TABLE
from tests.table.row import as_tensors

every_row = pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)


def as_laid_out(arguments):
    """Like `as_tensors`, but a strided array stays strided."""
    return [
        wrap(value).requires_grad_(value.dtype.kind == "f") if type(value) is np.ndarray else value
        for value in arguments
    ]


def weights_for(lib, x, seed):
    values = np.random.default_rng(seed).uniform(0.5, 1.5, tuple(x.shape))
    return lib.tensor(values * (-1) ** np.arange(values.size).reshape(values.shape), dtype=x.dtype)


def gradients(lib, total, inputs, **options):
    if not total.requires_grad:
        return [lib.zeros_like(x) for x in inputs]
    found = lib.autograd.grad(total, inputs, allow_unused=True, retain_graph=True, **options)
    return [lib.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def derivatives(lib, call, arguments):
    """The value, its gradients without and with a graph, and the gradients of the latter."""
    inputs = [value for value in arguments if getattr(value, "requires_grad", False)]
    out = call(lib, *arguments)
    seed = weights_for(lib, out, 0).requires_grad_()
    total = (out * seed).sum()
    plain, first = gradients(lib, total, inputs), gradients(lib, total, inputs, create_graph=True)
    again = sum((g * weights_for(lib, g, 1 + place)).sum() for place, g in enumerate(first))
    stages = [out], plain, first, gradients(lib, again, [*inputs, seed])
    return [[x.numpy(force=True) for x in stage] for stage in stages]


def assert_close(ours, theirs, tolerance, message=""):
    assert ours.shape == np.shape(theirs), message
    scale = np.max(abs(theirs), initial=1, where=np.isfinite(theirs))
    np.testing.assert_allclose(ours, theirs, tolerance, tolerance * scale, err_msg=message)


@every_row
@given(data=st.data())
def test_value_is_that_of_numpy_and_float32_stays_float32(row, data):
    arguments = data.draw(row.arguments)
    before = [np.copy(value) for value in arguments if type(value) is np.ndarray]
    with np.errstate(all="ignore"):
        expected = np.asarray(row.expected(*arguments))
        out = row.call(gg, *as_laid_out(arguments))
        singles = as_tensors(gg, arguments, np.float32)
        single = row.call(gg, *singles)
        single.sum().backward()
    assert out.dtype is gg.float64
    assert_close(out.numpy(), expected, 1e-11)
    assert (single.dtype, single.shape) == (gg.float32, out.shape)
    grads = [x.grad for x in singles if gg.is_tensor(x) and x.grad is not None]
    assert {grad.dtype for grad in grads} <= {gg.float32}
    after = [value for value in arguments if type(value) is np.ndarray]
    np.testing.assert_equal(after, before)


@every_row
@given(data=st.data())
def test_value_and_two_derivatives_are_those_of_pytorch(torch, row, data):
    arguments = data.draw(row.arguments)
    with np.errstate(all="ignore"):
        ours = derivatives(gg, row.call, as_laid_out(arguments))
        theirs = derivatives(torch, row.peer or row.call, as_tensors(torch, arguments))
    assert_close(ours[0][0], theirs[0][0], 1e-11, "value")
    for stage, name in enumerate(["gradient", "recorded gradient", "second derivative"], 1):
        if not all(np.isfinite(x).all() for x in [*theirs[0], *theirs[stage - 1]]) and stage == 3:
            return  # What is not finite has no derivative to agree on.
        for mine, other in zip(ours[stage], theirs[stage], strict=True):
            # Where PyTorch has NaN, a mask may have given glassgrad a number.
            assert_close(np.where(np.isnan(other), np.nan, mine), other, 1e-8, name)


def declared_ops():
    return {
        value
        for package in map(import_module, ["glassgrad.ops", "glassgrad.engine"])
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, Op) and not isinstance(value, Untracked)
    }


def test_every_op_is_reached_by_some_row(monkeypatch):
    unreached, call = declared_ops(), Op.__call__
    assert len(unreached) > 50

    def watched(op, *arguments):
        unreached.discard(op)
        return call(op, *arguments)

    @settings(max_examples=4)
    @given(data=st.data())
    def run(row, data):
        with np.errstate(all="ignore"):
            derivatives(gg, row.call, as_tensors(gg, data.draw(row.arguments)))

    monkeypatch.setattr(Op, "__call__", watched)
    for row in TABLE:
        run(row)
    assert not unreached, "Give each of these a row in tests/table."


def test_rows_have_different_names():
    assert len({row.name for row in TABLE}) == len(TABLE)
