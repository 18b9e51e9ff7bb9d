import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

import glassgrad as gg
from glassgrad import nn
from tests.viz.reading import AWKWARD_NAMES, card, cards, classify, edges, leaf, legend, mlp, words

PDFTOTEXT = shutil.which("pdftotext")


def expression():
    a, b = leaf(2.0, "a"), leaf(-3.0, "b")
    c = a * b
    c.name = "c"
    loss = c + a
    loss.backward()
    return loss


def test_scalars_show_formula_value_and_gradient():
    assert cards(gg.draw(expression())) == [
        "a data 2 grad -2",
        "b data -3 grad 2",
        "c = a x b data -6 grad 1",
        "c + a data -4 grad 1",
    ]


def test_edges_from_a_number_used_twice_show_the_terms_of_its_gradient():
    lines = [line for line in gg.draw(expression()).source.splitlines() if "n0 -> " in line]
    assert [words(line.partition("[")[2]) for line in lines] == [["-3"], ["1"]]


def test_an_argument_given_twice_has_two_edges():
    a = leaf(3.0)
    assert edges(gg.draw(a * a)) == [("n0", "n1")] * 2


def test_a_small_matrix_shows_every_number():
    w = leaf([[1.0, 2.0], [3.0, 4.0]], "w")
    loss = (w * w).sum()
    loss.backward()
    assert card(gg.draw(loss), "w 2x2") == "w 2x2 data 1 2 3 4 grad 2 4 6 8"


def test_a_layer_is_one_node_with_shapes_and_norms():
    model = mlp()
    drawing = gg.draw(classify(model, 8, 20), model)
    weight, bias = (np.linalg.norm(p.grad.numpy()) for p in model[0].parameters())
    assert card(drawing, "0 Linear") == (
        f"0 Linear → 8x32 weight 32x20 ‖.grad‖ {weight:.3g} bias 32 ‖.grad‖ {bias:.3g}"
    )
    assert "log scale" in legend(drawing)


def test_paths_are_found_without_the_model():
    model = mlp()
    loss = classify(model, 8, 20)
    assert gg.draw(loss).source == gg.draw(loss, model).source


def test_layers_stay_single_nodes_after_the_model_is_gone():
    drawing = gg.draw(classify(mlp(), 8, 20))
    assert "Linear → 8x32 weight 32x20 bias 32" in cards(drawing)
    assert "model is gone" in legend(drawing)


def test_a_shared_layer_is_drawn_at_each_call():
    layer = nn.Linear(20, 20)
    drawing = gg.draw(classify(nn.Sequential(layer, nn.Tanh(), layer), 8, 20))
    assert sum("weight 20x20" in text for text in cards(drawing)) == 2


def test_a_gradient_from_create_graph_draws():
    x = leaf(2.0, "x")
    (slope,) = gg.autograd.grad(x.sin(), x, create_graph=True)
    slope.backward()
    drawing = gg.draw(slope)
    assert card(drawing, "cos(x)").startswith(f"cos(x) data {np.cos(2):.4g}")
    assert card(drawing, "x data") == f"x data 2 grad {-np.sin(2):.4g}"


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1, 1, 1), (17,), (2, 2, 2, 2), (3, 1, 70)])
def test_any_shape_draws(shape, tmp_path):
    x = leaf(np.ones(shape), "x")
    with gg.capture():
        loss = (x * 2).relu().sum()
    loss.backward()
    assert len(cards(gg.draw(loss))) == 4
    assert gg.draw(loss).save(tmp_path / "steps.html").stat().st_size


def test_a_lone_leaf_draws():
    assert cards(gg.draw(leaf(1.5, "a"))) == ["a data 1.5"]


def test_a_drawing_keeps_the_numbers_that_it_was_made_with(tmp_path):
    a = leaf(3.0, "a")
    loss = a * a
    loss.backward(retain_graph=True)
    drawing = gg.draw(loss)
    before = drawing.save(tmp_path / "a.html").read_bytes()
    loss.backward(gg.tensor(5.0))
    assert drawing.save(tmp_path / "b.html").read_bytes() == before


@pytest.mark.usefixtures("renderer")
@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("g.svg", b"<?xml"),
        ("g.PNG", b"\x89PNG"),
        ("g.pdf", b"%PDF"),
        ("g.dot", b"digraph"),
        ("-o 'β' $x.html", b"<!doctype html>"),
    ],
)
def test_the_extension_picks_the_format(name, start, tmp_path):
    model = mlp()
    path = gg.draw(classify(model, 8, 20)).save(str(tmp_path / name))
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes().startswith(start)


@pytest.mark.usefixtures("renderer")
def test_jupyter_gets_the_whole_picture_scaled_to_fit(tmp_path):
    drawing = gg.draw(expression())
    svg = ElementTree.fromstring(drawing._repr_svg_())
    size = [float(svg.get(side).removesuffix("pt")) for side in ("width", "height")]
    assert [float(x) for x in svg.get("viewBox").split()[2:]] == pytest.approx(size, abs=1)
    assert "scale(1 1)" in svg[0].get("transform")
    assert "max-width:100%" in svg.get("style")
    with Image.open(drawing.save(tmp_path / "g.png")) as image:
        assert image.width == pytest.approx(2 * size[0], rel=0.05)


def awkwardly_named():
    model = nn.Module()
    model.layers = {name: nn.Tanh() for name in AWKWARD_NAMES}
    terms = [layer(leaf(1.0, name)) for name, layer in model.layers.items()]
    loss = sum(terms)
    loss.backward()
    return gg.draw(loss, model)


@pytest.mark.usefixtures("renderer")
def test_names_appear_as_typed_in_svg(tmp_path):
    svg = ElementTree.parse(awkwardly_named().save(tmp_path / "g.svg"))
    texts = {text.text.strip() for text in svg.iter("{http://www.w3.org/2000/svg}text")}
    assert texts >= {*AWKWARD_NAMES, *(f"layers.{name}" for name in AWKWARD_NAMES)}


@pytest.mark.usefixtures("renderer")
def test_names_appear_as_typed_in_pdf(tmp_path):
    if not PDFTOTEXT:
        pytest.skip("needs Poppler's pdftotext")
    path = awkwardly_named().save(tmp_path / "g.pdf")
    text = subprocess.check_output([PDFTOTEXT, "-raw", path, "-"], encoding="utf-8")
    squeezed = re.sub(r"\s", "", text)
    assert [name for name in AWKWARD_NAMES if name.replace(" ", "") not in squeezed] == []


@pytest.mark.usefixtures("renderer")
def test_unprintable_characters_are_spelled_out(tmp_path):
    path = gg.draw(leaf(1.0, "a\nb\0\ud800")).save(tmp_path / "g.svg")
    assert r"a\nb\x00\ud800" in path.read_text("utf-8")


def test_without_graphviz_dot_is_saved_and_the_error_names_both_remedies(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    drawing = gg.draw(expression())
    assert drawing.save(tmp_path / "g.dot").read_text("utf-8") == drawing.source
    (tmp_path / "g.svg").write_text("earlier")
    with pytest.raises(RuntimeError, match=r"`dot` program.*\.\[render\]"):
        drawing.save(tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text() == "earlier"


def test_rendering_writes_nothing_to_the_terminal(renderer, tmp_path, capfd):
    assert gg.draw(expression()).save(tmp_path / "g.png").stat().st_size
    assert capfd.readouterr() == ("", "")


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.svg, \.png"):
        gg.draw(expression()).save(tmp_path / "g.jpeg")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gg.draw(mlp()), TypeError, "needs a tensor"),
        (lambda: gg.draw(ValueError()), TypeError, "needs a tensor"),
        (lambda: gg.draw(gg.tensor(1.0)), ValueError, "requires_grad=True"),
        (lambda: gg.draw(leaf(1.0), {}), TypeError, "nn.Module"),
        (lambda: gg.draw(leaf(1.0), depth=-1), ValueError, "depth"),
        (lambda: gg.draw(leaf(1.0), max_nodes=1), ValueError, "max_nodes"),
        (lambda: gg.draw(classify(mlp(), 2, 20), expand="head"), ValueError, "'head'.*Linear"),
    ],
)
def test_bad_arguments_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_the_legend_explains_dot_grad_only_where_one_is_drawn():
    model = nn.Linear(20, 32)
    for _ in range(2):
        with gg.capture():
            loss = classify(model, 8, 20)
    drawing = gg.draw(loss)
    assert ".grad" not in " ".join([*cards(drawing), legend(drawing)])
