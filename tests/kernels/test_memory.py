import gc

import numpy as np

import glassgrad as gg
from benchmarks.cases import batch
from benchmarks.workloads import lenet
from glassgrad import nn
from glassgrad.kernels.library import convolution
from glassgrad.kernels.runtime import derived, memory, plans

FLOAT32 = np.dtype(np.float32)


def held():
    return sum(size * len(loans) for size, loans in memory._loans.items())


def test_a_buffer_is_reused_only_once_no_view_of_it_is_left():
    first = memory.empty((123, 457), FLOAT32)
    address, view = first.ctypes.data, first.T[5:][::2]
    assert address % 64 == 0
    del first
    others = [memory.empty((123, 457), FLOAT32) for _ in range(5)]
    assert not any(np.shares_memory(view, other) for other in others)
    del view
    assert memory.empty((123, 457), FLOAT32).ctypes.data == address


def test_results_that_are_kept_survive_later_work():
    x = gg.randn(200, 200)
    kept = [(x + step).numpy() for step in range(3 * memory.MOST_OF_A_SIZE)]
    for step, result in enumerate(kept):
        np.testing.assert_array_equal(result, x.numpy() + step)


def test_the_pool_stops_growing_while_batch_sizes_change():
    model = lenet(nn)

    def after_every_size():
        for size in range(1, 40):
            x, labels = batch((size, 1, 28, 28), 10)
            model.zero_grad()
            nn.functional.cross_entropy(model(x), labels).backward()
        return held()

    after_every_size()
    assert after_every_size() >= after_every_size()


def test_the_pool_keeps_within_its_allowance(monkeypatch):
    monkeypatch.setattr(memory, "MOST_ALLOWANCE", 2**24)
    monkeypatch.setattr(memory, "_shelves", {})
    monkeypatch.setattr(memory, "_loans", {})
    memory._shelf.cache_clear()
    try:
        for megabytes in range(1, 40):
            memory.empty((megabytes, 2**18), FLOAT32)
            assert held() <= 2**24
    finally:
        memory._shelf.cache_clear()


def test_tables_for_ever_new_image_sizes_do_not_pile_up(monkeypatch):
    monkeypatch.setattr(plans, "MOST_BYTES", 2**20)
    layer = nn.Conv2d(1, 16, 3)
    for side in range(100, 160):
        layer(gg.zeros(1, 1, side, side))
    assert 0 < convolution._plan_forward.cache_info().currsize < 10


def test_transformed_filters_are_kept_only_while_the_same_weights_come_again():
    layer, x = gg.nn.Conv2d(32, 32, 3), gg.randn(4, 32, 18, 18)
    optimizer = gg.optim.SGD(layer.parameters(), lr=0.1)

    def agrees():
        with gg.no_grad():
            outs = [layer(x) for _ in range(3)]
            exact = gg.nn.functional.conv2d(x.double(), layer.weight.double(), layer.bias.double())
        return all(out.equal(outs[0]) for out in outs) and outs[0].allclose(exact, atol=1e-4)

    gc.collect()
    before = derived._bytes_kept()
    for _ in range(3):
        optimizer.zero_grad()
        layer(x).mean().backward()
        assert derived._bytes_kept() <= before
        optimizer.step()
    changes = optimizer.step, layer.weight.data[3].zero_, layer.reset_parameters
    for change in changes:
        assert agrees()
        assert derived._bytes_kept() > before
        change()
    assert agrees()
    del layer.weight, optimizer, changes
    assert derived._bytes_kept() <= before
