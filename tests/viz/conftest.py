import shutil
import sys

import pytest

import glassgrad as gg


@pytest.fixture(params=["dot", "pygraphviz"])
def renderer(request, monkeypatch):
    """Each way to render, with the other out of reach."""
    if request.param == "dot":
        if not shutil.which("dot"):
            pytest.skip("needs Graphviz's dot")
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    else:
        monkeypatch.setenv("PATH", "")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or pytest.skip("needs Chromium")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a graph's page, which must raise no error and ask for no other file."""
    page = browser.new_page(offline=True, viewport={"width": 1600, "height": 900})
    page.set_default_timeout(20_000)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    path = tmp_path / "steps.html"

    def show(*outputs, **options):
        page.goto(gg.draw(*outputs, **options).save(path).as_uri())
        return page

    yield show
    page.close()
    assert errors == []
    assert set(requests) == {path.as_uri()}
