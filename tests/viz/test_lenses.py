"""What the page works out for a picked element, against what the engine computed."""

import numpy as np
import pytest

import glassgrad as gg
import glassgrad.nn.functional as F
from benchmarks.workloads import lenet
from glassgrad import nn
from glassgrad.viz import shelf
from tests.viz.reading import leaf, numbers, press

# Picks every cell of every map, under each choice, and gives what was worked out each time.
SWEEP = """(step) => {
  show(step);
  const read = (name) => document.querySelector(`#step .${name} .numbers span`)?.title;
  const selects = [...document.querySelectorAll("#step select")];
  const sizes = selects.map((select) => select.length), found = [];
  for (const choice of range(product(sizes))) {
    unravel(choice, sizes).forEach((at, which) => (chosen[selects[which].name] = at));
    for (const { map } of document.querySelectorAll(".lens .map[class*=value-]")) {
      const { rows, columns } = map.plane;
      for (const cell of range(rows * columns).filter((at) => at % 5 === choice % 5)) {
        map.pickCell(Math.floor(cell / columns), cell % columns);
        found.push([read("worked"), read("engine")].map(Number));
      }
    }
  }
  return found;
}"""

LABELS = np.array([2, 0, 1])
CASES = {
    "convolution": (lambda x, w, b: F.conv2d(x, w, b, padding=1), (2, 2, 4, 3), (2, 2, 3, 2), (2,)),
    "strided in groups": (
        lambda x, w: F.conv2d(x, w, None, 2, (2, 0), (2, 1), 2),
        (1, 4, 5, 4),
        (4, 2, 2, 2),
    ),
    "max pooling with ties": (lambda x: F.max_pool2d(x, 3, 2, 1), (2, 2, 5, 4)),
    "average pooling": (lambda x: F.avg_pool2d(x, 3, 2, 1, True, False), (1, 2, 4, 5)),
    "relu": (F.relu, (2, 2, 3, 6)),
    "dropout": (lambda x: F.dropout(x, 0.4, True), (5, 14)),
    "flatten": (lambda x: x.flatten(1), (2, 3, 2, 3)),
    "unflatten": (lambda x: x.view(2, 2, 2, 3), (24,)),
    "dense": (F.linear, (3, 4), (2, 4), (2,)),
    "broadcast product": (gg.matmul, (2, 1, 2, 3), (3, 3, 2)),
    "cross-entropy": (lambda x: F.cross_entropy(x, LABELS), (3, 4)),
    "likelihood": (lambda x: F.nll_loss(x, LABELS), (3, 4)),
}


def captured(function, *shapes):
    rng = np.random.default_rng(0)
    inputs = [leaf(rng.integers(-3, 4, shape) / 2) for shape in shapes]
    with gg.capture():
        out = function(*inputs)
    out.backward(rng.normal(size=out.shape))
    return out, inputs


@pytest.mark.parametrize("name", CASES)
def test_every_pick_adds_up_to_the_engines_value(show, name):
    out, inputs = captured(*CASES[name])
    page = show(out)
    for step, tensors in (1, [out]), (3, [x.grad for x in inputs]):
        worked, engine = np.array(page.evaluate(SWEEP, step)).T
        assert np.isin(engine, np.concatenate([t.numpy().ravel() for t in tensors])).all()
        assert engine.any()
        np.testing.assert_allclose(worked, engine, atol=1e-12)


def lit(page, which):
    return page.locator(f".{which}").evaluate("({ map }) => map.lit()")


def click_cell(page, which, row, column):
    across, down = page.locator(f".{which}").evaluate("({ map }) => map.cell")
    page.click(f".{which} canvas", position={"x": (column + 0.5) * across, "y": (row + 0.5) * down})


def test_a_click_on_an_output_lights_its_window_and_shows_the_products(show):
    out, (x, w) = captured(F.conv2d, (2, 2, 9, 9), (3, 2, 2, 2))
    page = show(out)
    press(page, "ArrowRight")
    page.select_option("[name=example]", "1")
    page.click("[aria-label='Channel 2']")
    page.select_option("[name='input channel']", "1")
    click_cell(page, "value-out", 6, 3)
    assert lit(page, "value-x") == [[1, 1, row, column] for row in (6, 7) for column in (3, 4)]
    shown = page.locator(".working .map").evaluate_all(
        "all => all.map(({ map }) => [...map.plane.values])"
    )
    products = x[1, :, 6:8, 3:5] * w[2]
    expected = x[1, 1, 6:8, 3:5], w[2, 1], products[1], products.sum((1, 2))
    assert shown == [each.flatten().tolist() for each in expected]
    assert numbers(page, ".worked") == [out[1, 2, 6, 3].item()]


@pytest.mark.parametrize(
    ("function", "mark"),
    [
        (lambda x: F.max_pool2d(x, 2), "winner"),
        (F.relu, "blocked"),
        (lambda x: F.dropout(x, 0.5, True), "blocked"),
    ],
)
def test_marks_are_where_the_gradient_passes_or_stops(show, function, mark):
    out, (x,) = captured(function, (1, 1, 10, 10))
    page = show(out)
    press(page, "ArrowRight", 3)
    marks = "({ map }) => range(100).map((at) => map.marked([0, 0, Math.floor(at / 10), at % 10]))"
    marked = np.array(page.locator(".value-x").evaluate(marks), object) == mark
    np.testing.assert_array_equal(marked, (x.grad.numpy().ravel() != 0) == (mark == "winner"))
    if mark == "blocked":
        assert page.text_content(".count").startswith(f"{marked.sum()} of the 100")


def test_cross_entropy_shows_the_probabilities_and_the_label(show):
    out, (x,) = captured(lambda x: F.cross_entropy(x, LABELS), (3, 4))
    page = show(out)
    press(page, "ArrowRight")
    chances = page.locator(".chance").evaluate_all("all => all.map((row) => Number(row.title))")
    np.testing.assert_allclose(chances, x.softmax(1)[0].numpy())
    assert page.text_content(".chance.label .class") == "2"
    assert numbers(page, ".own") == pytest.approx([-x.log_softmax(1)[0, 2].item()])
    page.click("#card-1")
    assert numbers(page, "#inspector .input") == LABELS.tolist()


def test_numbers_appear_when_a_map_is_zoomed(show):
    page = show(captured(gg.exp, (1, 1, 28, 28))[0])
    digits = "({ map }) => map.digits"
    assert page.locator(".map").evaluate(digits) == 0
    for _ in range(3):
        page.click(".map [aria-label='Zoom in']")
    assert page.locator(".map").evaluate(digits) == 4
    assert page.locator(".scale span").all_text_contents() == ["-1.5", "", "1.5"]


def test_lenet_on_64_images_is_a_small_page_that_says_what_it_left_out(show, tmp_path):
    model, images = lenet(nn), gg.rand(64, 1, 28, 28)
    with gg.capture():
        loss = F.cross_entropy(model(images), np.arange(64) % 10)
    loss.backward()
    page = show(loss)
    assert (tmp_path / "steps.html").stat().st_size < 10e6
    assert "first 32 examples of 64" in page.text_content(".left-out")
    page.click("#input-0")
    shown = page.locator("#inspector .map").evaluate("({ map }) => [...map.plane.values]")
    assert shown == images[0].flatten().tolist()
    press(page, "End")
    press(page, "ArrowLeft")
    assert "summed over the batch of 64" in page.locator(".summed").first.text_content()
    assert numbers(page, ".engine") == [model[0].weight.grad[0, 0, 2, 2].item()]
    assert (len(numbers(page, ".partial")), numbers(page, ".worked")) == (1, [])


def test_a_page_of_cut_tensors_keeps_to_its_budget_and_every_step_works(show, monkeypatch):
    monkeypatch.setattr(shelf, "BUDGET", 4000)
    model = lenet(nn)
    with gg.capture():
        loss = F.cross_entropy(model(gg.rand(4, 1, 28, 28)), np.arange(4))
    loss.backward()
    page = show(loss)
    assert "keep only their first" in page.text_content(".left-out")
    assert page.evaluate("story.shelf.reduce((sum, x) => sum + atob(x.bytes).length, 0)") <= 4000
    page.evaluate("steps.forEach((_, step) => show(step))")
