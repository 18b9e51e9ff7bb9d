"""The step-through page, driven in a real browser."""

import shutil

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from tests.viz.reading import AWKWARD_NAMES, classify, leaf, mlp


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a graph's page, which must raise no error and ask for no other file."""
    page = browser.new_page(offline=True)
    page.set_default_timeout(20_000)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    path = tmp_path / "steps.html"

    def show(loss, **options):
        page.goto(gg.draw(loss, **options).save(path).as_uri())
        return page

    yield show
    page.close()
    assert errors == []
    assert requests == [path.as_uri()]


def numbers(page, selector):
    """The numbers in the panel at full precision, which each gives as its tooltip."""
    cells = page.locator(f"aside {selector} .numbers span")
    return [float(title) for title in cells.evaluate_all("cells => cells.map(c => c.title)")]


def press(page, key, times=1):
    for _ in range(times):
        page.keyboard.press(key)


def used_twice():
    a, b = leaf(2.0, "a"), leaf(-3.0, "b")
    c = a * b
    d = c + a
    loss = d * 5
    c.name, d.name, loss.name = "c", "d", "loss"
    loss.backward()
    return loss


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
    model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 8), nn.ReLU())
    x = gg.randn(6, 5)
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
