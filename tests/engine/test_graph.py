"""The backward pass, and the life of a graph."""

import gc
import threading
import tracemalloc
import weakref

import numpy as np
import pytest

import glassgrad as gg


def leaf(values):
    return gg.tensor(values, requires_grad=True)


def chain(x, length):
    for _ in range(length):
        x = x + 1
    return x


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
@pytest.mark.slow
def test_a_million_additions_differentiate_and_are_freed_without_recursion():
    x = leaf(0.0)
    y = chain(x, 1_000_000)
    y.backward()
    assert (y.item(), x.grad.item()) == (1_000_000, 1)
    first = weakref.ref(x._node)
    del x, y
    assert first() is None


def peak_memory(function):
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak


def test_memory_grows_in_step_with_a_chain():
    short, long = (peak_memory(lambda n=n: chain(leaf(0.0), n).backward()) for n in (500, 5000))
    assert long < 13 * short


def test_long_chain_of_views_differentiates():
    x = y = leaf([1.0, 2.0])
    for _ in range(5000):
        y = y[:].unsqueeze(0)[0]
    y.sum().backward()
    assert x.grad.tolist() == [1, 1]


def test_shared_node_is_visited_once_however_many_paths_lead_to_it():
    x = y = gg.tensor(1.0, dtype=gg.float64, requires_grad=True)
    for _ in range(200):
        y = y + y
    y.backward()
    assert x.grad.item() == 2.0**200


@pytest.mark.parametrize("function", [lambda x: x * x, lambda x: x + x, lambda x: x[None].sum()])
def test_second_pass_through_a_freed_graph_names_retain_graph_and_adds_nothing(function):
    x = leaf(3.0)
    y = function(x)
    y.backward()
    first = x.grad.item()
    with pytest.raises(RuntimeError, match="retain_graph"):
        (y + x).backward()
    assert x.grad.item() == first


def test_retained_graph_adds_the_same_gradient_again():
    x = leaf(3.0)
    square = x * x
    y = square + 0
    y.backward(retain_graph=True)
    y.backward()
    assert (x.grad.item(), square.grad.item()) == (6 + 6, 1 + 1)


def test_backward_frees_what_the_rules_saved():
    x = gg.ones(1000, requires_grad=True)
    hidden = x.exp()
    array, y = weakref.ref(hidden._data), (hidden * hidden).sum()
    del hidden
    assert array() is not None
    y.backward()
    assert array() is None


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("create_graph", [False, True])
def test_memory_is_flat_over_a_thousand_steps_without_the_collector(create_graph):
    w, x = gg.randn(20, 4, requires_grad=True), gg.randn(8, 20)

    def train(steps):
        for _ in range(steps):
            hidden = (x @ w.T.T).softmax(1)[:, 1:]
            loss = hidden.log().mean()
            if create_graph:
                loss = gg.autograd.grad(loss, w, create_graph=True)[0].square().sum()
            w.grad = None
            loss.backward()
            w.data -= 0.01 * w.grad

    train(1)
    before = len(gc.get_objects())
    train(1000)
    assert len(gc.get_objects()) - before < 100


def test_every_tensor_still_held_gets_its_gradient():
    x = leaf([1.0, 2.0])
    hidden = x * 3
    (hidden * hidden).sum().backward()
    assert (hidden.grad.tolist(), x.grad.tolist()) == ([6, 12], [18, 36])


def test_gradients_can_be_differentiated_to_any_order():
    x = leaf(2.0)
    y, found = x**4, []
    for _ in range(4):
        (y,) = gg.autograd.grad(y, x, create_graph=True)
        found.append(y.item())
    assert found == [32, 48, 48, 24]


def test_backward_with_create_graph_leaves_a_gradient_that_has_a_graph():
    x = leaf(2.0)
    (x**3).backward(create_graph=True)
    slope, x.grad = x.grad, None
    slope.backward()
    assert (slope.item(), x.grad.item()) == (12, 12)


def test_gradient_has_the_shape_and_dtype_of_its_tensor():
    x = gg.ones(3, 1, requires_grad=True)
    (x * np.full((2, 3, 4), 0.5)).sum().backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([[4]] * 3, gg.float32)


def test_backward_says_what_it_lacks():
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        gg.ones(()).backward()
    with pytest.raises(RuntimeError, match=r"sum\(\)"):
        (leaf([1.0, 2.0]) * 2).backward()
    with pytest.raises(ValueError, match="shape"):
        (leaf([1.0, 2.0]) * 2).backward(gg.ones(3))


def test_no_grad_in_another_thread_leaves_this_one_recording():
    inside, done = threading.Event(), threading.Event()

    def hold():
        with gg.no_grad():
            inside.set()
            done.wait()

    thread = threading.Thread(target=hold)
    thread.start()
    inside.wait()
    recorded = (leaf(1.0) * 2).requires_grad
    done.set()
    thread.join()
    assert recorded


@pytest.mark.parametrize("off", [gg.no_grad, gg.inference_mode])
def test_recording_is_switched_off_by_a_block_or_a_decorator_and_comes_back(off):
    assert not off(gg.is_grad_enabled)()
    assert not off()(gg.is_grad_enabled)()
    with pytest.raises(KeyError), off():  # noqa: PT012
        assert not (leaf(1.0) * 2).requires_grad
        with gg.enable_grad():
            assert (leaf(1.0) * 2).requires_grad
        raise KeyError
    assert gg.is_grad_enabled()


def test_no_grad_covers_the_body_of_a_generator_and_not_its_caller():
    @gg.no_grad()
    def modes():
        yield gg.is_grad_enabled()
        yield gg.is_grad_enabled()

    assert [(inside, gg.is_grad_enabled()) for inside in modes()] == [(False, True)] * 2
