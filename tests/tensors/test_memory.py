"""What stays true of a tensor while it is frozen, viewed, shared among threads or interrupted."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn

# Below the kernels' threshold, and above it.
every_size = pytest.mark.parametrize("size", [4, 20_000])


@every_size
def test_freezing_and_thawing_keeps_the_graph_the_hooks_and_the_name(size):
    w = gg.full((size,), 3.0, requires_grad=True, name="w")
    w.register_hook(lambda g: g * 10)
    loss, head = (w * w).sum(), w[:1]
    w.requires_grad_(False).requires_grad_(True)
    (loss + head.sum()).backward()
    assert (w.grad[:2].tolist(), w.name, w.is_leaf) == ([70, 60], "w", True)


def test_a_tensor_that_is_still_frozen_gets_no_gradient():
    w, b = (gg.ones(2, requires_grad=True) for _ in range(2))
    loss = (w * b).sum()
    w.requires_grad_(False)
    loss.backward()
    assert (w.grad, b.grad.tolist()) == (None, [1, 1])


@every_size
@pytest.mark.parametrize("write", [lambda v, b: v.mul_(2), lambda v, b: v[:1].add_(b)])
def test_a_view_from_no_grad_refuses_a_write_that_the_graph_would_miss(size, write):
    x, b = gg.ones(size, requires_grad=True) * 1, gg.ones(1, requires_grad=True)
    with gg.no_grad():
        v = x[:1]
    with pytest.raises(RuntimeError, match="no_grad"):
        write(v, b)
    assert x.sum() == size
    with gg.no_grad():
        v.mul_(2)
    assert x[0] == 2


@every_size
@pytest.mark.parametrize("view", [gg.t, lambda w: w[1], lambda w: w.view(-1)[::2], gg.diagonal])
def test_a_view_that_was_made_once_serves_every_step(size, view):
    def train(once):
        w = gg.arange(2.0 * size).view(2, size).clone().requires_grad_()
        optimizer, kept = gg.optim.SGD([w], lr=0.25), view(w)
        for _ in range(3):
            optimizer.zero_grad()
            (kept if once else view(w)).square().sum().backward()
            optimizer.step()
        return w

    assert train(once=True).equal(train(once=False))


@every_size
def test_threads_add_to_one_gradient_without_losing_any(size):
    w, interval = gg.ones(size, requires_grad=True), sys.getswitchinterval()
    threads = [
        threading.Thread(target=lambda: [w[:].sum().backward() for _ in range(50)])
        for _ in range(4)
    ]
    sys.setswitchinterval(1e-6)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert (w.grad == 200).all()


@every_size
@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(
    "write", [lambda x, row: x.__setitem__(5, row), lambda x, row: x.T[:, 5].add_(row)]
)
def test_ctrl_c_at_any_line_leaves_the_table_with_or_without_the_row(size, tracked, write):
    def interrupt_at(line):
        count = iter(range(line, -1, -1))

        def trace(*_):
            if next(count, None) == 0:
                raise KeyboardInterrupt
            return trace

        return trace

    write(gg.zeros(8, size), gg.ones(size))  # This may load kernels.
    for line in range(10_000):
        table, row = gg.zeros(8, size), gg.ones(size, requires_grad=tracked)
        before, view = sys.gettrace(), table[5]
        try:
            sys.settrace(interrupt_at(line))
            write(table, row)
        except KeyboardInterrupt:
            assert table.shape == (8, size)
            assert table.sum() == view.sum() in (0, size)
        else:
            break
        finally:
            sys.settrace(before)
            gg.set_grad_enabled(True)
    assert line > 20
    assert view.sum() == size


def test_a_debugger_changes_no_result():
    program = """
import sys
import glassgrad as gg

def trace(frame, event, argument):
    frame.f_locals
    return trace

x = gg.ones(100_000)
sys.settrace(trace)
x * 5
sys.settrace(None)
a = x * 2
b = x * 3
a[0] = 7
kept = a.numpy()
a[1] = 8
print(a[2].item(), kept[1], b[2].item())
"""
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.split() == ["2.0", "2.0", "3.0"], run.stderr


def step(optimizer, model):
    optimizer.zero_grad(set_to_none=False)
    model.weight.sum().backward()
    optimizer.step()


@every_size
def test_references_into_an_optimisers_state_stay_live(size):
    model = nn.Linear(size, 1)
    optimizer = gg.optim.SGD(model.parameters(), lr=1, momentum=0.5)
    step(optimizer, model)
    state, grad, first = optimizer.state[model.weight], model.weight.grad, model.weight.data[0]
    momentum = state["momentum_buffer"]
    step(optimizer, model.to("cpu").float())
    assert (momentum == 1.5).all()
    momentum.zero_()
    step(optimizer, model)
    assert (momentum == 1).all()
    state["momentum_buffer"] = gg.full((1, size), 4.0)
    step(optimizer, model)
    assert (state["momentum_buffer"] == 3).all()
    optimizer.state.clear()
    step(optimizer, model)
    assert (optimizer.state[model.weight]["momentum_buffer"] == 1).all()
    assert first.equal(model.weight[0])
    model.zero_grad(set_to_none=False)
    assert not grad.any()


@every_size
def test_a_step_in_place_spoils_no_snapshot_and_no_graph(size):
    w = gg.ones(size, requires_grad=True)
    optimizer, held = gg.optim.SGD([w], lr=1, momentum=0.5), []
    for _ in range(3):
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()
        held.append((w.numpy()[1:], optimizer.state_dict(), w.square().sum()))
    for (array, state, loss), value, momentum in zip(
        held, [0, -1.5, -3.25], [1, 1.5, 1.75], strict=True
    ):
        np.testing.assert_array_equal(array, value)
        assert (state["state"][0]["momentum_buffer"] == momentum).all()
        assert (gg.autograd.grad(loss, w)[0] == 2 * value).all()
