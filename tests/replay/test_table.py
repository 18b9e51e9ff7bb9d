"""Every op in the table replays, forward and backward, on other values than it was traced with."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassgrad as gg
from benchmarks import functions
from glassgrad.replay.program import bands
from tests.replay.replays import assert_close, recorded
from tests.table import TABLE
from tests.table.row import as_tensors


def _like(x):
    """Other floats in the same domain, with the same ties."""
    return x * (1 - 2**-6) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x


@pytest.mark.parametrize("row", TABLE, ids=lambda row: row.name)
@pytest.mark.slow
def test_each_op_replays(row, monkeypatch):
    call = row.call
    monkeypatch.setattr(bands, "LEAST_BYTES", 0)
    monkeypatch.setattr(bands, "LEAST_ROWS", 1)

    def step(*inputs):
        out = call(gg, *inputs)
        if out.requires_grad:
            out.backward(gg.rand_like(out))
        return out.detach()

    def results(function, arguments):
        gg.manual_seed(0)
        inputs = as_tensors(gg, arguments, np.float32)
        out = function(*inputs)
        grads = [x.grad for x in inputs if isinstance(x, gg.Tensor) and x.grad is not None]
        return out, *grads, gg.rand(1)

    @settings(max_examples=max(2, settings.default.max_examples // 8))
    @given(row.arguments, st.sampled_from([2**18, 1, 200]))
    def check(arguments, band):
        monkeypatch.setattr(bands, "BAND_BYTES", band)
        replay = recorded(step, *as_tensors(gg, arguments, np.float32))
        assert results(replay, arguments)[0] is not None
        for given_ in arguments, [*map(_like, arguments)]:
            if (replayed := results(replay, given_))[0] is not None:
                for actual, expected in zip(replayed, results(step, given_), strict=True):
                    assert_close(actual, expected)

    check()


@pytest.mark.parametrize("call", [x for x in functions.WITHOUT_GRADIENT if "dlpack" not in x])
def test_each_function_without_a_gradient_replays(call):
    names = compile(call, call, "eval").co_names
    given = {x: functions._arguments(gg, x, 40)[0].detach() for x in names if x in functions._USUAL}
    function = eval(
        f"lambda {', '.join(given)}: {call}", {"lib": gg, "F": gg.nn.functional, "n": 40}
    )
    replay, results = recorded(function, *[x.clone() for x in given.values()]), []
    for each in replay, function:
        gg.manual_seed(0)
        out = each(*[x.clone() for x in given.values()])
        results.append(out if isinstance(out, tuple) else [out])
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)
