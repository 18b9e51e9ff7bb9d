import multiprocessing
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import glassgrad as gg
from benchmarks.cases import batch
from benchmarks.workloads import convnet
from glassgrad import nn
from glassgrad.kernels import dispatch


def trained(model):
    """The weights after a few steps, without dropout, whose random stream threads would share."""
    x, labels = batch((8, 1, 28, 28), 10)
    optimizer = gg.optim.Adam(model.eval().parameters())
    for _ in range(4):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
    return np.concatenate([p.numpy() for p in model.parameters()], axis=None)


def fresh():
    gg.manual_seed(0)
    return convnet(nn)


def workers():
    return sum(thread.name == "glassgrad" for thread in threading.enumerate())


@pytest.fixture(autouse=True)
def _two_threads():
    before = dispatch.get_num_threads()
    gg.set_num_threads(2)
    yield
    gg.set_num_threads(before)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_a_thread_count_is_respected_and_gives_the_same_bits_every_time(count):
    expected = trained(fresh())
    gg.set_num_threads(count)
    first = trained(fresh())
    assert workers() == count - 1
    np.testing.assert_array_equal(trained(fresh()), first)
    assert np.median(abs(first - expected)) < 1e-7


@pytest.mark.parametrize("count", [0, -1, 10_000])
def test_an_impossible_thread_count_is_refused(count):
    with pytest.raises(ValueError, match="from 1 to"):
        gg.set_num_threads(count)


def test_several_threads_train_at_once():
    expected = trained(fresh())
    with ThreadPoolExecutor(4) as pool:
        for weights in pool.map(trained, [fresh() for _ in range(8)]):
            np.testing.assert_array_equal(weights, expected)


def test_workers_wake_after_sleeping():
    from glassgrad.kernels.runtime import threads

    expected = trained(fresh())
    deadline = time.monotonic() + 60
    while not threads.workers.flags[threads.ASLEEP]:
        assert time.monotonic() < deadline, "idle workers kept a core busy"
        time.sleep(0.01)
    np.testing.assert_array_equal(trained(fresh()), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_trains_and_so_does_its_parent():
    expected = trained(fresh())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(trained, [fresh()]).get(120), expected)
    np.testing.assert_array_equal(trained(fresh()), expected)
