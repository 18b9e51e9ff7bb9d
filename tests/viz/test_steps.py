"""The step-through page, driven in a real browser."""

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from tests.viz.reading import (
    AWKWARD_NAMES,
    classify,
    leaf,
    mlp,
    numbers,
    press,
    sigmoids,
    used_twice,
)


def test_steps_go_forward_and_then_backward_in_topological_order(show):
    page = show(used_twice())
    seen = []
    while page.is_enabled("#next"):
        page.click("#next")
        seen.append((page.text_content("#step .phase"), page.text_content("h1").split()[0]))
    assert seen == [
        *(("Forward", name) for name in ("c", "d", "loss")),
        ("Backward begins", "loss"),
        *(("Backward", name) for name in ("loss", "d", "c")),
        ("Done", "The"),
    ]


def test_a_step_shows_the_gradient_the_rule_the_product_and_the_sum(show):
    page = show(used_twice())
    press(page, "ArrowRight", 6)
    assert numbers(page, ".sum") == [5]
    assert "waits for 1 more" in page.text_content("#step")
    press(page, "ArrowRight")
    assert numbers(page, ".gradient") == [5]
    assert page.locator(".rule").all_text_contents() == ["g * y", "g * x"]
    assert numbers(page, ".slope") == [-3, 2]
    assert numbers(page, ".product") == [-15, 10]
    assert numbers(page, ".sum") == [-10]


def test_a_gradient_enters_the_picture_only_once_it_is_complete(show):
    page = show(used_twice())
    gradient = page.locator("#card-0 text", has_text="-10")
    press(page, "ArrowRight", 6)
    assert gradient.count() == 1
    assert not gradient.is_visible()
    press(page, "ArrowRight")
    assert gradient.is_visible()
    assert page.locator(".node.current").get_attribute("id") == "card-2"


def test_the_last_step_equals_grad(show):
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 4), nn.ReLU())
    x = gg.randn(6, 3)
    with gg.capture():
        loss = (model(x) * model(x * 2)).mean()
    loss.backward()
    page = show(loss)
    press(page, "End")
    parameters = dict(model.named_parameters())
    names = page.locator("#step h2").all_text_contents()
    assert sorted(names) == sorted(parameters)
    expected = [x for name in names for x in parameters[name].grad.numpy().ravel().tolist()]
    assert numbers(page, ".gradient") == expected
    assert page.locator("#step .held").count() == 0
    assert page.locator("svg .unknown, svg .waiting").count() == 0


def test_buttons_keys_and_the_slider_agree(show):
    page = show(used_twice())
    page.locator("#slider").fill("3")
    assert page.text_content("#counter") == "4 of 9"
    moves = [("ArrowLeft", 2), ("#back", 1), ("#last", 8), ("ArrowRight", 8), ("Home", 0)]
    for control, step in moves:
        page.click(control) if control[0] == "#" else press(page, control)
        assert page.input_value("#slider") == str(step)


def test_dragging_pans_the_wheel_zooms_and_a_click_inspects(show):
    page = show(used_twice())
    card = page.locator("#card-1")
    start = card.bounding_box()
    page.mouse.move(start["x"] + 20, start["y"] + 20)
    page.mouse.down()
    page.mouse.move(start["x"] + 120, start["y"] + 70, steps=3)
    page.mouse.up()
    assert card.bounding_box()["x"] == pytest.approx(start["x"] + 100, abs=1)
    assert page.is_hidden("#inspector")

    page.mouse.wheel(0, -300)
    wider = "width => document.getElementById('card-1').getBoundingClientRect().width > width"
    page.wait_for_function(wider, arg=1.2 * start["width"])
    page.click("#fit")
    assert card.bounding_box() == pytest.approx(start, abs=1)

    press(page, "End")
    card.click()
    assert page.text_content("#inspector h2") == "b"
    assert numbers(page, "#inspector") == [-3, 10]


def test_names_appear_as_typed(show):
    loss = sum(leaf(1.0, name) for name in AWKWARD_NAMES)
    loss.backward()
    page = show(loss)
    press(page, "End")
    assert page.locator("#step h2").all_text_contents() == AWKWARD_NAMES
    assert set(page.locator("svg text").all_text_contents()) >= set(AWKWARD_NAMES)


def test_nan_and_infinity_reach_the_page(show):
    loss = gg.cat([leaf([-1.0, 0.0]), leaf([4.0])]).sqrt().sum()
    loss.backward()
    page = show(loss)
    press(page, "End")
    np.testing.assert_equal(numbers(page, ".gradient"), [np.nan, np.inf, 0.25])


def test_without_capture_the_page_says_what_was_not_kept(show):
    model = mlp()
    page = show(classify(model, 8, 20))
    press(page, "End")
    size = np.linalg.norm(model[0].weight.grad.numpy())
    assert page.locator(".held .norm").first.text_content() == f"norm {size:.4g}"
    press(page, "ArrowLeft")
    assert "gg.capture()" in page.text_content("#step")


def test_before_backward_there_are_only_forward_steps(show):
    page = show(leaf(1.0) * 2)
    assert "call backward()" in page.text_content("#step")
    press(page, "End")
    assert page.text_content("#step .phase") == "Forward"


def test_a_rule_is_shown_as_mathematics_with_its_source_behind_a_toggle(show):
    loss = (leaf(0.5) * leaf(2.0)).tanh()
    loss.backward()
    page = show(loss)
    assert page.locator("#step h2").all_text_contents() == ["leaf 1", "leaf 2"]
    press(page, "ArrowRight", 4)
    assert page.text_content(".mathematics") == "∂L/∂x = g · (1 \N{MINUS SIGN} out²)"
    assert page.is_hidden(".rule")
    page.click("summary")
    assert page.is_visible(".rule")


def test_inputs_come_in_the_order_of_the_arguments(show):
    page = show(leaf(6.0, "a") / gg.tensor(3.0, name="y"))
    press(page, "End")
    assert numbers(page, ".input") == [6, 3]


@pytest.mark.parametrize("width", [360, 1600])
def test_a_matrix_keeps_its_rows_and_no_number_is_cut(show, width):
    with gg.capture():
        page = show(leaf(np.ones((2, 10))).sum() + leaf(np.full((2, 12), 9.339e-19)).sum())
    page.set_viewport_size({"width": width, "height": 700})
    page.wait_for_function("document.querySelector('#step .map')")
    rows = "cells => new Set(cells.map(c => c.offsetTop)).size"
    assert page.locator(".matrix span").evaluate_all(rows) == 2
    assert page.locator(".term").evaluate_all(
        "all => all.every(t => t.scrollWidth <= t.clientWidth + 1)"
    )


def test_neither_the_inspector_nor_a_fault_gives_a_result_away(show):
    with gg.capture():
        loss = (leaf([1.0, 2.0]) - 1.5).log().sum()
    loss.backward()
    page = show(loss)
    mark = page.locator("svg text", has_text="NaN began")
    page.click("#card-2")
    press(page, "ArrowRight")
    assert (numbers(page, "#inspector"), mark.is_visible()) == ([], False)
    assert "NaN" not in page.text_content("#inspector")
    press(page, "ArrowRight")
    assert (len(numbers(page, "#inspector")), mark.is_visible()) == (2, True)
    assert page.locator("#step h1").bounding_box()["y"] < 150
    press(page, "End")
    assert numbers(page, "#inspector .gradient") == [1, 1]


def test_a_long_name_leaves_the_picture_on_the_screen_and_readable(show):
    page = show(leaf(1.0, "name" * 200) * 2)
    for card in "#card-0", "#card-1":
        box = page.locator(card).bounding_box()
        assert 0 <= box["x"] <= box["x"] + box["width"] <= 1600
        assert box["height"] > 30
    assert page.text_content("#step h2") == "name" * 200


def test_a_folded_card_marks_the_current_layer(show):
    model = sigmoids([20] * 13)
    page = show(classify(model, 8, 20))
    press(page, "ArrowRight", 6)
    assert page.text_content("#where") == "Now in 5 Sigmoid"
    assert page.locator(".node .current text").text_content().strip() == "4"


def test_the_step_is_in_the_address(show):
    page = show(used_twice())
    press(page, "ArrowRight", 3)
    assert page.url.endswith("#step=4")
    page.reload()
    assert page.text_content("#counter") == "4 of 9"
    page.go_back()
    page.wait_for_function("counter.value === '3 of 9'")


def test_the_theme_follows_the_system_and_text_grows_with_the_screen(show):
    def style(name):
        return page.evaluate(f"getComputedStyle(document.body).{name}")

    page = show(used_twice())
    page.emulate_media(color_scheme="dark")
    page.reload()
    assert style("backgroundColor") == "rgb(20, 23, 28)"
    press(page, "d")
    assert style("backgroundColor") == "rgb(255, 255, 255)"
    for width, least in (360, 16), (1920, 22):
        page.set_viewport_size({"width": width, "height": 700})
        assert float(style("fontSize")[:-2]) >= least
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_page_works_in_a_notebooks_frame(browser):
    page = browser.new_page(offline=True)
    page.set_content(gg.draw(used_twice()).steps._repr_html_() * 2)
    first, second = (page.frame_locator("iframe").nth(at) for at in (0, 1))
    first.locator("#next").click()
    assert [f.locator("#counter").text_content() for f in (first, second)] == ["2 of 9", "1 of 9"]
    page.close()


def test_several_outputs_are_stepped_through(show):
    x = leaf(2.0, "x")
    first, second = x * 3, x * x
    (first + second).backward()
    page = show(first, second)
    press(page, "End")
    assert numbers(page, "#step .gradient") == [7]
