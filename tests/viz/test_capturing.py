import threading

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.engine import state, topological_order
from glassgrad.observers.notes import NOTES
from tests.viz.reading import card, classify, leaf, mlp


def large_arrays_kept(loss):
    nodes = topological_order([loss._node])
    kept = [node.note.value for node in nodes]
    kept += [getattr(given, "value", None) for node in nodes for given in node.note.inputs]
    kept += [array for arrays in loss._node.note.record.values() for array in arrays]
    return [array for array in kept if array is not None and array.size > 16]


def test_large_gradients_are_kept_even_if_backward_comes_after_the_block():
    x = leaf(np.ones(100), "x")
    with gg.capture():
        loss = ((x * 2) * 3).sum()
    loss.backward()
    x.grad = None
    drawing = gg.draw(loss)
    assert card(drawing, "x x 2") == "x x 2 100 ‖grad‖ 30"
    assert card(drawing, "x 100") == "x 100 ‖grad‖ 60"


@pytest.mark.parametrize("optimizer", ["SGD", "Adam"])
def test_training_after_a_capture_keeps_nothing_large_and_leaves_its_picture_alone(optimizer):
    model = mlp()
    optimizer = getattr(gg.optim, optimizer)(model.parameters(), lr=0.1)
    with gg.capture():
        captured = classify(model, 8, 20)
    before = [array.copy() for array in large_arrays_kept(captured)]
    assert before
    for _ in range(3):
        optimizer.step()
        optimizer.zero_grad()
        assert not large_arrays_kept(classify(model, 8, 20))
    np.testing.assert_equal(large_arrays_kept(captured), before)


def test_capture_ends_with_an_error():
    with pytest.raises(KeyError), gg.capture():
        raise KeyError
    assert state.observers == (NOTES,)


def test_another_thread_is_not_captured():
    losses = []
    with gg.capture():
        thread = threading.Thread(target=lambda: losses.append(classify(mlp(), 8, 20)))
        thread.start()
        thread.join()
    assert not large_arrays_kept(losses[0])
