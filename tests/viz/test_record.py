"""A number in a picture is what its caption says, whatever has happened since the pass."""

import glassgrad as gg
from tests.viz.reading import card, cards, classify, leaf, legend, mlp


def test_a_graph_before_backward_shows_no_gradient_of_an_earlier_pass():
    a = leaf(3.0, "a")
    (a * a).backward()
    drawing = gg.draw(a * 2)
    assert cards(drawing) == ["a data 3", "a x 2 data 6"]
    assert "backward()" in legend(drawing)


def test_an_accumulated_grad_is_shown_beside_this_graphs_gradient():
    a = leaf(3.0, "a")
    first = a * a
    first.backward()
    (a * 10).backward()
    assert card(gg.draw(first), "a data") == "a data 3 grad 6 .grad 16"


def test_a_later_pass_through_a_shared_part_is_not_taken_for_this_one():
    a = leaf(3.0, "a")
    shared = a * a
    first, second = shared * 2, shared * 100
    first.backward(retain_graph=True)
    second.backward()
    drawing = gg.draw(first)
    assert card(drawing, "a x a") == "a x a data 9 grad 2 .grad 102"
    assert card(drawing, "a data") == "a data 3 grad 12 .grad 612"


def test_a_step_and_zero_grad_leave_the_picture_of_small_tensors_alone():
    a = leaf(3.0, "a")
    optimizer = gg.optim.SGD([a], lr=0.1)
    loss = a * a
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    assert card(gg.draw(loss), "a data") == "a data 3 grad 6"


def test_a_hook_that_changes_a_gradient_is_followed():
    a = leaf(3.0, "a")
    middle = a * 2
    middle.register_hook(lambda grad: grad * 10)
    loss = middle + 1
    loss.backward()
    assert cards(gg.draw(loss))[:2] == ["a data 3 grad 20", "a x 2 data 6 grad 10"]


def test_cleared_gradients_of_large_parameters_are_explained():
    model = mlp()
    loss = classify(model, 8, 20)
    model.zero_grad()
    drawing = gg.draw(loss)
    assert "grad" not in card(drawing, "0 Linear")
    assert "zero_grad()" in legend(drawing)
