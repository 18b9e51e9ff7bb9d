"""Changing tensors, gradients and the arrays that they came from never corrupts a gradient."""

import numpy as np
import pytest

import glassgrad as gg

F = gg.nn.functional


def leaf(values):
    return gg.tensor(values, requires_grad=True)


CHANGES = {
    "*=": lambda x: x.__imul__(0),
    "zero_": lambda x: x.zero_(),
    "item": lambda x: x.__setitem__(0, 5),
    "data item": lambda x: x.data.__setitem__(0, 5),
    "data": lambda x: setattr(x, "data", x.data * 7),
    "view": lambda x: x[:1].add_(3),
    "detached": lambda x: x.detach().clamp_(max=0.5),
    "copy_": lambda x: x.copy_(gg.full(x.shape, 9.0)),
}
every_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
# Small arrays are also kept for drawing, so the two sizes take different paths.
every_size = pytest.mark.parametrize("size", [2, 100])


@every_change
@every_size
def test_changing_one_gradient_leaves_the_others(change, size):
    a, b, seed = leaf([1.0] * size), leaf([1.0] * size), gg.ones(size)
    total = a + b
    total.backward(seed)
    change(a.grad)
    assert a.grad.tolist() != [1] * size
    assert b.grad.tolist() == total.grad.tolist() == seed.tolist() == [1] * size


@every_change
@every_size
def test_gradient_is_of_the_values_used_forward(change, size):
    x, factor = leaf([2.0] * size), gg.full((size,), 3.0)
    hidden = x * x
    y = (hidden * hidden * factor).sum()
    change(hidden)
    change(factor)
    with gg.no_grad():
        change(x)
    y.backward()
    assert x.grad.tolist() == [96] * size


@pytest.mark.parametrize(
    "use",
    [
        lambda w, batch: w * batch,
        lambda w, batch: batch * w,
        lambda w, batch: batch @ w.T,
        lambda w, batch: w * gg.tensor(batch),
        lambda w, batch: w * gg.from_numpy(batch),
        lambda w, batch: w * gg.as_tensor(batch),
        lambda w, batch: w * gg.from_dlpack(batch),
        lambda w, batch: F.linear(batch, w),
        lambda w, batch: gg.einsum("ij,ij", batch, w),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_refilling_a_numpy_batch_does_not_reach_the_graph(use, dtype):
    batch, w = np.array([[1, 2]], dtype), leaf([[1.0, 1.0]])
    y = use(w, batch).sum()
    batch[:] = 99
    y.backward()
    assert w.grad.tolist() == [[1, 2]]


@pytest.mark.parametrize("kind", [list, np.array, gg.tensor])
@pytest.mark.parametrize(
    "use",
    [
        lambda x, index: x[index],
        lambda x, index: x.gather(0, index),
        lambda x, index: x.index_select(0, index),
        lambda x, index: F.embedding(index, x[:, None]),
    ],
)
def test_repeated_indices_add_up_even_if_the_index_changes_later(use, kind):
    x, index = leaf([1.0, 1.0]), kind([0, 0, 1])
    y = use(x, index).sum()
    index[0] = 1
    y.backward()
    assert x.grad.tolist() == [2, 1]


def by_data(p):
    p.data -= 0.25 * p.grad


def by_new_data(p):
    p.data = p.data - 0.25 * p.grad


@gg.no_grad()
def by_operator(p):
    p -= 0.25 * p.grad


def by_method(p):
    p.data.add_(p.grad, alpha=-0.25)


@pytest.mark.parametrize("update", [by_data, by_new_data, by_operator, by_method])
@pytest.mark.parametrize("clear", [lambda p: p.grad.zero_(), lambda p: p.grad.data.zero_()])
@every_size
def test_hand_written_descent_updates_the_leaf_itself(update, clear, size):
    p = leaf([8.0] * size)
    for _ in range(3):
        (p * p).sum().backward()
        update(p)
        clear(p)
    assert (p.tolist(), p.is_leaf, p.requires_grad) == ([1] * size, True, True)


def test_item_updates_and_changed_intermediates_are_differentiated():
    x = leaf([1.0, 2.0])
    h = x * 3
    h[0] += x[1]
    h *= 2
    h.sum().backward()
    assert (h.tolist(), x.grad.tolist()) == ([10, 12], [6, 8])


def test_buffer_filled_step_by_step_is_differentiated():
    x, out = leaf(2.0), gg.zeros(3)
    for power in range(3):
        out[power] = x ** (power + 1)
    out.sum().backward()
    assert x.grad.item() == 1 + 4 + 12


def test_gradient_that_was_read_earlier_keeps_accumulating():
    x = leaf([1.0])
    x.sum().backward()
    grad = x.grad
    x.sum().backward()
    assert grad.tolist() == [2]


def test_numpy_view_cannot_be_written():
    x = leaf([1.0])
    with pytest.raises(ValueError, match="read-only"):
        x.numpy()[0] = 5


@pytest.mark.parametrize("value", [0.5, 300, gg.tensor(1.0, requires_grad=True)])
def test_integers_refuse_what_they_cannot_hold(value):
    pixels = gg.zeros(2, dtype=gg.uint8)
    with pytest.raises(TypeError, match="cannot hold"):
        pixels[0] = value
    with pytest.raises(TypeError, match="cannot hold"):
        pixels += value
    assert pixels.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(
            (name, ())
            for name in ["neg", "abs", "sqrt", "exp", "log", "floor", "sigmoid", "tanh", "relu"]
        ),
        *(
            (name, (1.5,))
            for name in ["add", "sub", "mul", "div", "pow", "clamp", "clamp_min", "clamp_max"]
        ),
        *((name, (gg.ones(2), gg.tensor([2.0, 4.0]))) for name in ["addcmul", "addcdiv", "lerp"]),
        ("masked_fill", (gg.tensor([True, False]), 3)),
        ("scatter", (0, gg.tensor([1]), 3)),
        ("scatter_add", (0, gg.tensor([1, 1]), gg.ones(2))),
    ],
)
def test_method_in_place_has_the_value_and_gradient_of_its_plain_form(name, arguments):
    x, y = leaf([0.5, 2.0]), leaf([0.5, 2.0])
    changed, plain = x * 1, getattr(y, name)(*arguments)
    assert getattr(changed, f"{name}_")(*arguments) is changed
    (changed + plain).sum().backward()
    assert (changed.tolist(), x.grad.tolist()) == (plain.tolist(), y.grad.tolist())
