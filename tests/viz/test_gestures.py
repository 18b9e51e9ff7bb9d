"""Touch and the keyboard, in Chromium and in Firefox. WebDriver presses several fingers in both."""

import os
import shutil

import pytest

import glassgrad as gg
from tests.viz.reading import leaf

webdriver = pytest.importorskip("selenium.webdriver")
Keys = webdriver.Keys
# Selenium leaves a reply unclosed when it shuts Firefox's driver down.
pytestmark = pytest.mark.filterwarnings("ignore:Implicitly cleaning up <HTTPError")


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


@pytest.fixture(scope="module", params=["Chromium", "Firefox"])
def driver(request):
    if request.param == "Firefox":
        options, start = webdriver.FirefoxOptions(), webdriver.Firefox
        options.binary_location = program("firefox", "firefox-esr")
        service = webdriver.FirefoxService(program("geckodriver"))
    else:
        options, start = webdriver.ChromeOptions(), webdriver.Chrome
        options.binary_location = program("chromium")
        service = webdriver.ChromeService(program("chromedriver"))
        if hasattr(os, "geteuid") and os.geteuid() == 0:
            options.add_argument("--no-sandbox")
    options.add_argument("--headless")
    with start(options, service) as driver:
        driver.set_window_size(1300, 900)
        yield driver


@pytest.fixture
def page(driver, tmp_path):
    with gg.capture():
        x, w = leaf(gg.randn(1, 1, 20, 20).numpy(), "x"), leaf(gg.randn(1, 1, 3, 3).numpy(), "w")
        loss = gg.nn.functional.conv2d(x, w).sum()
    loss.backward()
    driver.get(gg.draw(loss).save(tmp_path / "steps.html").as_uri())
    type_keys(driver, Keys.RIGHT)
    return driver


def find(page, selector):
    return page.find_element("css selector", selector)


def box(page, selector):
    return page.execute_script(
        "return arguments[0].getBoundingClientRect().toJSON()", find(page, selector)
    )


def touch(page, selector, *fingers):
    """Each finger goes through its points, which are counted from the middle of an element."""
    at, sources = box(page, selector), []
    for number, points in enumerate(fingers):
        first, *rest = [
            {
                "type": "pointerMove",
                "x": round(at["x"] + at["width"] / 2 + x),
                "y": round(at["y"] + at["height"] / 2 + y),
            }
            for x, y in points
        ]
        actions = [
            first,
            {"type": "pointerDown", "button": 0},
            *rest,
            {"type": "pointerUp", "button": 0},
        ]
        finger = {
            "type": "pointer",
            "id": f"finger {number}",
            "parameters": {"pointerType": "touch"},
        }
        sources.append(finger | {"actions": actions})
    page.execute("actions", {"actions": sources})
    page.execute("clearActionState")


def pinch(page, selector):
    touch(page, selector, *([(side * gap, 0) for gap in (20, 30, 45, 60)] for side in (-1, 1)))


def type_keys(page, *keys):
    keyboard = webdriver.ActionChains(page)
    for key in keys:
        keyboard.key_down(key) if key == Keys.SHIFT else keyboard.send_keys(key)
    keyboard.key_up(Keys.SHIFT).perform()


def test_a_finger_pans_and_taps_and_two_zoom(page):
    start = box(page, "#card-2")
    touch(page, "#card-2", [(0, 0), (30, 10), (60, 20)])
    assert box(page, "#card-2")["x"] == pytest.approx(start["x"] + 60, abs=2)
    assert not find(page, "#inspector").is_displayed()
    pinch(page, "#card-2")
    assert box(page, "#card-2")["height"] == pytest.approx(3 * start["height"], rel=0.1)
    touch(page, "#card-2", [(0, 0)])
    assert "conv2d" in find(page, "#inspector").text


def test_a_finger_picks_a_cell_and_two_zoom_a_map(page):
    touch(page, ".value-out canvas", [(2 - box(page, ".value-out canvas")["width"] / 2, 3)])
    assert find(page, ".value-out .readout").text.startswith("[0, 0, 9, 0]")
    pinch(page, ".value-out canvas")
    assert page.execute_script("return arguments[0].map.zoom", find(page, ".value-out")) > 2


def test_the_keyboard_reaches_the_nodes(page):
    for _ in range(12):
        if page.switch_to.active_element.get_attribute("id") != "card-1":
            type_keys(page, Keys.TAB)
    type_keys(page, Keys.ENTER)
    assert find(page, "#inspector h2").text == "w"
    type_keys(page, Keys.ESCAPE)
    assert not find(page, "#inspector").is_displayed()


def test_the_keyboard_pans_and_a_step_does_not_undo_it(page):
    start = box(page, "#card-3")["x"]
    type_keys(page, Keys.SHIFT, *[Keys.RIGHT] * 20)
    type_keys(page, Keys.RIGHT)
    assert find(page, "#counter").text == "3 of 7"
    assert box(page, "#card-3")["x"] == pytest.approx(start - 1200, abs=2)
    type_keys(page, "f")
    assert box(page, "#card-3")["x"] > 0


def test_the_keyboard_picks_a_cell_without_stepping(page):
    find(page, ".value-out canvas").send_keys(Keys.RIGHT, Keys.UP, "+")
    assert find(page, ".value-out .readout").text.startswith("[0, 0, 8, 10]")
    assert find(page, "#counter").text == "2 of 7"
