"""Reading a drawing's DOT back, and the networks that several tests draw."""

import html
import itertools
import re

import numpy as np

import glassgrad as gg
import glassgrad.nn.functional as F
from glassgrad import nn

AWKWARD_NAMES = [
    "say \"hi\" 'twice'",
    "<b>bold</b>",
    "</script><!--",
    "a|{b}",
    "C:\\new\\N\\G\\l\\",
    "βάρος вес",
    "&amp; &#65; a&b",
    "]",
    "$x$ ${story}",
]


def words(label):
    """The texts in a label, with plain signs for the typographic ones."""
    texts = re.findall(r">([^<>]+)<", label)
    signs = str.maketrans({"\N{MULTIPLICATION SIGN}": "x", "\N{MINUS SIGN}": "-"})
    return [html.unescape(text).translate(signs).strip() for text in texts if text.strip()]


def cards(drawing):
    """Each node of the picture as its texts, joined by spaces."""
    labels = re.findall(r"^\s*\w+ \[label=(<<TABLE.*)$", drawing.source, re.MULTILINE)
    return [" ".join(words(label)) for label in labels]


def card(drawing, start):
    (found,) = [text for text in cards(drawing) if text.startswith(start)]
    return found


def legend(drawing):
    return " ".join(words(drawing.source.splitlines()[-2]))


def edges(drawing):
    return re.findall(r"^\s*(\w+) -> (\w+)", drawing.source, re.MULTILINE)


def leaf(value, name=None):
    return gg.tensor(value, requires_grad=True, name=name)


def classify(model, *shape):
    loss = F.cross_entropy(model(gg.randn(*shape)), np.arange(shape[0]) % 2)
    loss.backward()
    return loss


def mlp():
    return nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 10))


def sigmoids(widths):
    pairs = itertools.pairwise(widths)
    hidden = [layer for a, b in pairs for layer in (nn.Linear(a, b), nn.Sigmoid())]
    return nn.Sequential(*hidden, nn.Linear(widths[-1], 10))


def numbers(page, selector):
    """The numbers in the panel at full precision, which each gives as its tooltip."""
    cells = page.locator(f"{selector} .numbers span")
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
