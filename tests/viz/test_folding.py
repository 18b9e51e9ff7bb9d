import math
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad import nn
from tests.viz.reading import card, cards, classify, edges, leaf, legend, sigmoids


class Block(nn.Module):
    def __init__(self):
        self.dense, self.squash = nn.Linear(20, 20), nn.Tanh()

    def forward(self, x):
        return x + self.squash(self.dense(x))


class Net(nn.Module):
    def __init__(self, blocks):
        self.body = nn.Sequential(*(Block() for _ in range(blocks)))
        self.head = nn.Linear(20, 10)

    def forward(self, x):
        return self.head(self.body(x))


def titles(blocks, **options):
    """The titles of the model's cards, without the input."""
    model, x = Net(blocks), gg.randn(8, 20).requires_grad_()
    shown = cards(gg.draw(model(x), **options))
    return [
        re.split(r" (?:→|\d+x|\d+\b)", text)[0] for text in shown if not text.startswith("leaf")
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"depth": 0}, ["Net"]),
        ({"depth": 1}, ["body Sequential", "head Linear"]),
        ({"depth": 2}, ["body.0 Block", "body.1 Block", "head Linear"]),
        (
            {"depth": 1, "expand": "body.1"},
            ["body.0 Block", "body.1.dense Linear", "body.1.squash Tanh", "add", "head Linear"],
        ),
        (
            {"depth": 1, "expand": ["head"]},
            ["body Sequential", "head.weight", "head.bias", "linear"],
        ),
    ],
)
def test_depth_and_names_open_modules(options, expected):
    assert titles(2, **options) == expected


def test_a_class_name_opens_all_its_modules():
    assert titles(2, depth=0, expand="Block") == titles(2)


def test_primitives_opens_every_layer():
    assert titles(1, primitives=True) == [
        *("body.0.dense.weight", "body.0.dense.bias", "linear", "tanh", "add"),
        *("head.weight", "head.bias", "linear"),
    ]


def test_the_first_of_many_blocks_stays_open():
    opened = ["body.0.dense Linear", "body.0.squash Tanh", "add"]
    assert titles(12) == [*opened, "11 x Block", "head Linear"]
    assert len(titles(12, fold=False)) == 12 * 3 + 1


@pytest.mark.parametrize("widths", [[32] * 21, range(20, 41)], ids=["equal", "growing"])
def test_twenty_sigmoid_layers_fold_to_a_true_profile_in_a_small_picture(widths):
    model = sigmoids(widths)
    drawing = gg.draw(classify(model, 8, widths[0]))
    bars = card(drawing, "20 x (Linear, Sigmoid)").partition("log scale ")[2].split()
    norms = [
        np.linalg.norm(np.append(layer.weight.grad.numpy(), layer.bias.grad.numpy()).astype(float))
        for layer in list(model)[:40:2]
    ]
    assert bars[::2] == [str(index) for index in range(0, 40, 2)]
    assert [*map(float, bars[1::2])] == pytest.approx(norms, rel=0.05, abs=0)
    assert norms[0] < 1e-12 * norms[-1]

    lengths = re.findall(r'WIDTH="(\d+)" HEIGHT="14"', drawing.source)
    assert np.corrcoef([*map(int, lengths)], np.log(norms))[0, 1] > 0.999
    size = re.search(r'width="(\d+)pt" height="(\d+)pt"', drawing._repr_svg_()).groups()
    assert max(map(int, size)) <= 1600


def test_a_loop_of_bare_tensor_ops_folds_too():
    weights = [leaf(np.eye(8), f"W{index}") for index in range(20)]
    x = gg.randn(4, 8)
    for weight in weights:
        x = (x @ weight).sigmoid()
    loss = x.sum()
    loss.backward()
    assert re.search(r"W0 \S+ W1 .* W19 ", card(gg.draw(loss), "20 x (matmul, sigmoid)"))


def test_a_profile_says_when_it_is_a_sample():
    model = Net(100)
    assert "24 of 99" in card(gg.draw(classify(model, 8, 20)), "99 x Block")


def test_scalars_are_all_shown_while_they_fit():
    x = leaf(0.5)
    for _ in range(100):
        x = x.tanh()
    assert len(cards(gg.draw(x))) == 101
    folded = gg.draw(x, max_nodes=50)
    assert card(folded, "100 x tanh")
    assert "max_nodes=50" in legend(folded)


def test_skip_connections_are_not_walked_once_for_each_path():
    x = leaf(0.5)
    for _ in range(1000):
        x = x + x.tanh() * 1e-4
    x.backward()
    assert card(gg.draw(x), "1,000 x (tanh, mul, add)")


def test_many_long_edges_count_against_the_budget():
    x = w = leaf(0.5)
    for _ in range(100):
        x = x * w
    assert "long edges" in legend(gg.draw(x))


def test_an_elided_middle_keeps_its_fault_in_view():
    x = leaf(-1.0)
    for step in range(400):
        x = x.sqrt() if step == 200 else x * 1
    drawing = gg.draw(x, fold=False)
    assert "NaN began in sqrt" in card(drawing, "sqrt")
    assert "elided" in legend(drawing)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 99)), min_size=40), st.integers(5, 40))
def test_any_graph_keeps_to_the_budget_and_accounts_for_every_op(program, budget):
    made = [leaf(0.5)]
    for kind, pick in program:
        other = [made[pick % len(made)], leaf(0.1), gg.tensor(0.3, name=f"c{pick}"), None][kind]
        made.append(made[-1].tanh() if other is None else made[-1] * other)
    made[-1].backward()
    drawing = gg.draw(made[-1], max_nodes=budget)
    assert len(cards(drawing)) <= budget
    shown = [node for shown in drawing._picture.cards for node in shown.nodes if node.op]
    assert shown == [tensor._node for tensor in made[1:]]
    ranks = [(-math.inf if a[0] == "c" else int(a[1:]), int(b[1:])) for a, b in edges(drawing)]
    assert all(source < target for source, target in ranks)
