"""Work on a part of a tensor costs in proportion to that part. Bytes and calls are counted."""

import sys
import tracemalloc

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.kernels import dispatch

MB = 2**20


@pytest.fixture(autouse=True, params=["NumPy", "kernels"])
def _both_ways(request, monkeypatch):
    if request.param == "NumPy":
        monkeypatch.setattr(dispatch, "threshold", sys.maxsize)


def measured(function):
    """The bytes that its result holds, and the most that were held on the way."""
    function()  # The first call may load kernels and fill the pool.
    tracemalloc.start()
    try:
        result = function()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    del result
    return held, peak


def work(function):
    """The number of Python calls, and the sum of the bytes that each newly took."""
    calls = taken = 0

    def count(frame, event, argument):
        nonlocal calls, taken, before
        calls += event == "call"
        now, peak = tracemalloc.get_traced_memory()
        taken, before = taken + peak - before, now
        tracemalloc.reset_peak()

    tracemalloc.start()
    before = 0
    sys.setprofile(count)
    try:
        function()
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return np.array([calls, taken])


def added_rows(rows):
    w, out = gg.ones(256, requires_grad=True), gg.zeros(rows, 256)
    for i in range(rows):
        out[i] += w * i
    out.sum().backward()
    assert (w.grad == rows * (rows - 1) / 2).all()


def recurrence(rows, read=gg.clone):
    w, h = (gg.eye(256) / 2).requires_grad_(), gg.zeros(rows, 256)
    for i in range(1, rows):
        h[i] = (read(h[i - 1]) @ w + 1).tanh()
    h.sum().backward()


def centred_rows(rows):
    x = gg.rand(rows, 256)
    for row in x.unbind(0):
        row -= row.mean()
    assert x.sum().abs() < 1


def columns_through_views(rows):
    w, out = gg.ones(256, requires_grad=True), gg.zeros(256, rows)
    for i in range(rows):
        out.T[i][:] = w * i
        out.view(-1)[i] = w[0]
    out.sum().backward()


def pieces(rows, create_graph=False):
    x = gg.ones(rows, 256, requires_grad=True)
    total = sum(row.square().sum() for row in x) + sum(x[[i]].sum() for i in range(rows))
    assert (gg.autograd.grad(total, x, create_graph=create_graph)[0] == 3).all()


def picked_logs(rows):
    p = gg.zeros(rows, 256).softmax(1)
    assert sum(p[i, 3].log() for i in range(rows)) < 0


@pytest.mark.parametrize(
    "program",
    [
        *(added_rows, recurrence, centred_rows, columns_through_views, pieces, picked_logs),
        lambda rows: recurrence(rows, read=lambda row: row),
        lambda rows: pieces(rows, create_graph=True),
    ],
)
@pytest.mark.slow
def test_a_loop_over_the_parts_is_linear(program):
    for rows in 30, 150:
        program(rows)
    assert (work(lambda: program(150)) < 6.5 * work(lambda: program(30))).all()


@pytest.mark.parametrize(("program", "rows"), [(added_rows, 1000), (recurrence, 750)])
def test_a_table_that_is_filled_row_by_row_is_not_kept_once_for_each(program, rows):
    assert measured(lambda: program(rows))[1] < 20 * MB


def after_backward(result):
    result.sum().backward()
    return result


@pytest.mark.parametrize(
    "small",
    [
        lambda x: x.detach().softmax(1)[gg.arange(256), gg.arange(256)],
        lambda x: after_backward(x.softmax(1)[gg.arange(256), gg.arange(256)]),
        lambda x: x.detach().sigmoid()[3].clone(),
        lambda x: (x * 2)[3].clone(),
        lambda x: (x * 2)[3].numpy(),
        lambda x: (x * 2).diagonal().clone(),
        lambda x: (x * 2)[3].square(),
        lambda x: after_backward((x * 2)[3, :4] * 1),
        lambda x: (x * 2).argmax(1),
        lambda x: (x * 2).topk(2).values,
        lambda x: gg.autograd.grad(gg.cat([x, row := x[:1] * 1]).square().sum(), row),
    ],
)
def test_a_small_result_keeps_nothing_large_alive(small):
    x = gg.randn(256, 2000, requires_grad=True)

    def results():
        kept = [small(x) for _ in range(10)]
        x.grad = None
        return kept

    assert measured(results)[0] < MB


@pytest.mark.parametrize("entry", [0.5, np.float32(0.5), (1, 0.5), {"loss": 0.5}, gg.ones(())])
def test_a_models_log_of_numbers_is_not_searched_for_layers(entry):
    def calls(count):
        model = nn.Linear(2, 2)
        model.losses, model.by_step = [entry] * count, dict.fromkeys(range(count), entry)
        return work(model.zero_grad)[0]

    assert calls(4000) == calls(100)


def test_a_view_of_a_view_costs_the_same_at_any_depth():
    def calls(depth):
        rest = gg.ones(1000)
        for _ in range(depth):
            rest = rest[1:].reshape(-1)
        return work(lambda: rest[1:].reshape(-1))[0]

    assert calls(500) == calls(5)
