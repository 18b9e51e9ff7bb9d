"""The page that steps through backpropagation: one file, holding the picture and its numbers."""

import html
import json
import math
from collections import Counter
from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from glassgrad.engine import Node
from glassgrad.geometry import Array
from glassgrad.observers.notes import Input, constants_of
from glassgrad.viz import rules
from glassgrad.viz.faults import has_only_masks, is_of_gradient, source_line
from glassgrad.viz.layers import argument_name
from glassgrad.viz.lenses import labels_of, lens_on
from glassgrad.viz.markup import printable
from glassgrad.viz.mathematics import mathematics
from glassgrad.viz.picture import Picture
from glassgrad.viz.record import same
from glassgrad.viz.rendering import render
from glassgrad.viz.shelf import MOST_NUMBERS, Shelf

SCRIPTS = "writing", "gestures", "maps", "lenses", "steps", "picture", "controls"
_WITH_WEIGHTS = "linear", "conv2d", "conv_transpose2d", "standardize", "layer_norm", "prelu"


def page(picture: Picture) -> str:
    svg = render(picture.graph(anchored=True).source, "svg").decode()
    folder = files("glassgrad.viz") / "page"
    return Template((folder / "page.html").read_text("utf-8")).substitute(
        style=(folder / "page.css").read_text("utf-8"),
        script="\n".join((folder / f"{name}.js").read_text("utf-8") for name in SCRIPTS),
        picture=svg[svg.index("<svg") :],
        # Without "<", no name can end the script element that holds this.
        story=json.dumps(Story(picture).told(), separators=(",", ":")).replace("<", "\\u003c"),
    )


class Inline:
    """A page in a frame of its own, where a notebook's styles and keys do not reach it."""

    def __init__(self, text: str) -> None:
        self._text = text

    def _repr_html_(self) -> str:
        look = "width:100%;height:42rem;border:1px solid #aab2bd"
        text = html.escape(self._text)
        return f'<iframe sandbox="allow-scripts" style="{look}" srcdoc="{text}"></iframe>'

    def __repr__(self) -> str:
        return "<A page for a notebook. Elsewhere, save() the drawing as .html>"


def _batch_of(picture: Picture) -> int:
    """The length of the first input that could be a batch."""
    given = [constant.shape for constant in picture.inputs]
    given += [
        n.shape for n in picture.record.nodes if not n.op and n not in picture.layers.parameters
    ]
    return next((shape[0] for shape in given if len(shape) > 1), 1)


class Story:
    """The nodes in topological order, each with what its rule sent to its parents."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.record, self.layers = picture, picture.record, picture.layers
        self.shelf = Shelf(_batch_of(picture))
        self.arrived: Counter[Node] = Counter()
        self.sums: dict[Node, Array | None] = {}
        # Ops that would go by the same title are numbered.
        titles = {node: printable(self.layers.title(node)) for node in self.record.nodes}
        counts, seen = Counter(titles.values()), Counter[str]()
        self.titles: dict[Node, str] = {}
        for node, title in titles.items():
            seen[title] += 1
            self.titles[node] = f"{title} #{seen[title]}" if counts[title] > 1 else title

    @np.errstate(all="ignore")
    def told(self) -> dict[str, Any]:
        # Backward, so that the sums are taken in the engine's order and come out the same.
        nodes = [self._node(node) for node in reversed(self.record.nodes)]
        inputs = [
            {"title": printable(given.name or "input"), "value": self.shelf.tensor(given.value)}
            for given in self.picture.inputs
        ]
        shelf, left_out = self.shelf.packed()
        return {
            "nodes": nodes[::-1],
            "roots": [self.record.index[root] for root in self.record.roots],
            "inputs": inputs,
            "shelf": shelf,
            "leftOut": left_out,
            "masks": has_only_masks(self.picture.faults),
            "wentBack": self.record.went_back,
            "words": rules.IN_WORDS,
        }

    def _tensor(self, node: Node, value: Array | None) -> Any:
        """An array of this node's shape."""
        return self.shelf.tensor(value, node in self.layers.parameters)

    def _node(self, node: Node) -> dict[str, Any]:
        record, home = self.record, self.layers.home.get(node)
        values, fault = rules.operands(record, node), self.picture.faults.get(node)
        grad, held = record.grads.get(node), record.held.get(node)
        inputs, card = self._inputs(node), self.picture.wiring.place[node]
        whole = (
            node in record.values and all(each["value"] for each in inputs) and 0 not in node.shape
        )
        around = [call for call in (home, self.layers.function_of.get(node)) if call and call.kind]
        return {
            "title": self.titles[node],
            "op": node.op and node.op.name,
            "layer": printable(", ".join(f"{c.path} {c.kind}".strip() for c in around)) or None,
            "line": source_line(node),
            "card": card,
            "folded": len({*map(self.layers.home.get, self._ends(card))}) > 1
            or len(self.picture.cards[card].blocks) > 1,
            "shape": node.shape,
            "uses": len(record.users[node]),
            "value": self._tensor(node, record.values.get(node)),
            "grad": self._tensor(node, grad),
            "held": None
            if held is None or (grad is not None and same(grad, held))
            else self._tensor(node, held),
            "fault": fault and {"lines": fault, "backward": is_of_gradient(fault)},
            "inputs": inputs,
            "lens": lens_on(node, self.shelf) if node.op and whole else None,
            "shares": [self._share(node, values, *share) for share in record.shares(node)],
        }

    def _ends(self, card: int) -> list[Node]:
        nodes = self.picture.cards[card].nodes
        return [nodes[0], nodes[-1]]

    def _inputs(self, node: Node) -> list[dict[str, Any]]:
        """In the order of the op's arguments, without its settings."""
        found: dict[int, tuple[str, int | None, Any]] = {
            at: (self.titles[p], self.record.index[p], self._tensor(p, self.record.values.get(p)))
            for at, p in node.parents
        }
        for at, given in constants_of(node).items():
            name, value = (given.name, given.value) if isinstance(given, Input) else (None, given)
            if at not in node.op.settings:
                found[at] = (
                    printable(name or argument_name(node, at)),
                    None,
                    self.shelf.tensor(value),
                )
        if (labels := labels_of(node)) is not None:
            found = {0: found[0], -1: ("labels", None, self.shelf.tensor(labels))}
        return [
            dict(zip(("position", "title", "parent", "value"), (at, *found[at]), strict=True))
            for at in sorted(found, key=lambda at: (at < 0, at))
        ]

    def _called(self, node: Node, slot: int) -> str:
        """What a rule calls a value, and what the picture calls it."""
        if slot < 0:
            return "out"
        parent, name = dict(node.parents).get(slot), argument_name(node, slot)
        return f"{name} (here {self.titles[parent]})" if parent else name

    def _batch(self, node: Node, position: int, parent: Node) -> int:
        """Over how many examples the parent's share was summed, or 0."""
        weight = node.op.name in _WITH_WEIGHTS and position > 0
        shared = parent in self.layers.parameters and node.shape[:1] == (self.shelf.batch,)
        return self.shelf.batch if weight or (shared and node.shape != parent.shape) else 0

    def _share(
        self, node: Node, values: dict[int, Any], position: int, parent: Node, sent: Array | None
    ) -> dict[str, Any]:
        source, reads = rules.rule_of(node, position)
        before = self.sums.get(parent)
        self.arrived[parent] += 1
        if self.arrived[parent] == 1:
            self.sums[parent] = sent
        else:
            self.sums[parent] = None if before is None or sent is None else before + sent
        summed, argument = len(self.record.users[parent]) > 1, argument_name(node, position)
        # The workings of a large op are for its lens.
        small = max(math.prod(node.shape), math.prod(parent.shape)) <= MOST_NUMBERS
        return {
            "parent": self.record.index[parent],
            "position": position,
            "argument": argument,
            "rule": source,
            "mathematics": mathematics(node.op.name, argument, source),
            "reads": [
                [self._called(node, slot), self.shelf.tensor(values[slot])]
                for slot in reads
                if small and slot in values and np.size(values[slot]) <= MOST_NUMBERS
            ],
            "slope": self.shelf.tensor(
                rules.slope(node, (position, parent), values) if small else None
            ),
            "product": self._tensor(parent, sent),
            "batch": self._batch(node, position, parent),
            "arrived": self.arrived[parent],
            "before": self._tensor(parent, before),
            "sum": self._tensor(parent, self.sums[parent]) if summed else None,
        }
