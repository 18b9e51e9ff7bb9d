"""Default pictures of real kinds of network: they fit a page and keep their structure."""

import re

import numpy as np
import pytest

import glassgrad as gg
import glassgrad.nn.functional as F
from examples.resnet import resnet18
from glassgrad import nn
from glassgrad.viz.numbers import ALARM
from tests.viz.reading import card, cards, classify, edges, leaf


def stage(before, after):
    return nn.Sequential(
        *[
            layer
            for n in (before, after)
            for layer in (nn.Conv2d(n, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU())
        ]
    )


class UNet(nn.Module):
    def __init__(self):
        self.down = [stage(4, 4) for _ in range(5)]
        self.up = [stage(8, 4) for _ in range(5)]

    def forward(self, x):
        levels = []
        for down in self.down:
            levels.append(x := down(x))
            x = F.max_pool2d(x, 2)
        for up in self.up:
            x = up(gg.cat([F.interpolate(x, scale_factor=2), levels.pop()], 1))
        return x.mean((2, 3))


class Attention(nn.Module):
    def __init__(self):
        self.q, self.k, self.v = (nn.Linear(8, 8) for _ in range(3))

    def forward(self, x):
        return F.scaled_dot_product_attention(self.q(x), self.k(x), self.v(x))


def transformer():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    return nn.Sequential(nn.Linear(8, 8), nn.TransformerEncoder(layer, 12), nn.Flatten())


@pytest.mark.parametrize(
    ("build", "shape", "skips"),
    [
        (UNet, (2, 4, 32, 32), 5),
        (lambda: resnet18(nn), (2, 3, 32, 32), 1),
        (transformer, (2, 5, 8), 2),
    ],
)
def test_the_picture_fits_a_page_and_shows_the_skip_connections(build, shape, skips, tmp_path):
    model = build()
    drawing = gg.draw(classify(model, *shape))
    svg = drawing.save(tmp_path / "graph.svg").read_text("utf-8")
    assert int(re.search(r'height="(\d+)pt"', svg)[1]) <= 1200
    targets = [target for source, target in edges(drawing) if source[0] == "n"]
    assert len(targets) - len(set(targets)) >= skips


def test_branches_side_by_side_do_not_fold_as_a_row():
    model = nn.Sequential(*(nn.Tanh() for _ in range(25)), Attention())
    drawing = gg.draw(model(gg.randn(2, 8).requires_grad_()))
    assert [card(drawing, f"25.{name} Linear") for name in "qkv"]
    heads, x = [nn.Linear(8, 1) for _ in range(30)], gg.randn(2, 8).requires_grad_()
    assert card(gg.draw(gg.cat([head(x) for head in heads], 1)), "30 x Linear side by side")


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("masked_fill", lambda x: x.masked_fill(x > 0, 0)),
        ("split", lambda x: x.split(2)),
        ("stack", lambda x: gg.stack([x, x])),
        ("transpose", lambda x: x.transpose(0, 1)),
        ("mse_loss", lambda x: F.mse_loss(x, 1.0)),
        ("cross_entropy", lambda x: F.cross_entropy(x, np.arange(6) % 3, label_smoothing=0.1)),
    ],
)
def test_a_function_is_one_node_with_the_name_that_was_called(name, call):
    shown = [
        text
        for text in cards(gg.draw(call(leaf(np.ones((6, 3))))))
        if not text.startswith(("leaf", "input"))
    ]
    assert [text.split()[0] for text in shown] == [name]


def test_primitives_and_expand_open_a_function():
    loss = F.mse_loss(leaf([1.0, 2.0]), 1.0)
    assert (
        len(cards(gg.draw(loss, primitives=True)))
        == len(cards(gg.draw(loss, expand="mse_loss")))
        > len(cards(gg.draw(loss)))
    )


def test_the_infinity_of_a_mask_is_no_fault_but_another_is():
    scores = leaf([1.0, 2.0, 0.0])
    masked = scores.masked_fill(scores > 1, -np.inf)
    assert ALARM not in gg.draw(masked).source + gg.draw(masked.softmax(0)).source
    assert ALARM in gg.draw(scores.log()).source


def test_several_outputs_are_drawn_together_with_the_model_last():
    model, x = nn.LSTMCell(2, 3), leaf([1.0, 2.0], "x")
    for outputs in [[model(x), x * 2]], [{"state": model(x)}, x * 2, x.argmax(), model]:
        drawing = gg.draw(*outputs)
        assert card(drawing, "LSTMCell")
        assert card(drawing, "x x 2")


def test_a_png_that_had_to_be_shrunk_says_so(tmp_path):
    x = leaf(1.0)
    for _ in range(250):
        x = x.sin()
    with pytest.warns(UserWarning, match="shrunk"):
        gg.draw(x, max_nodes=300).save(tmp_path / "tall.png")


def test_a_layer_that_first_reshapes_its_weight_still_shows_its_input():
    assert card(gg.draw(nn.Conv1d(2, 3, 2)(gg.ones(4, 2, 9))), "input")
