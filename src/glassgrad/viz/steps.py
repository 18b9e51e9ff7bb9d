"""The page that steps through backpropagation: one file, holding the picture and every number."""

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
from glassgrad.viz.faults import source_line
from glassgrad.viz.layers import argument_name
from glassgrad.viz.markup import printable
from glassgrad.viz.numbers import heat_map, norm
from glassgrad.viz.picture import Picture
from glassgrad.viz.rendering import render

MOST_NUMBERS = 64  # a larger tensor is summed up by its norm, its range and a heat map


def page(picture: Picture) -> str:
    svg = render(picture.graph(anchored=True).source, "svg").decode()
    folder = files("glassgrad.viz") / "page"
    return Template((folder / "page.html").read_text("utf-8")).substitute(
        style=(folder / "page.css").read_text("utf-8"),
        script=(folder / "page.js").read_text("utf-8"),
        picture=svg[svg.index("<svg") :],
        # Without "<", no name can end the script element that holds this.
        story=json.dumps(Story(picture).told(), separators=(",", ":")).replace("<", "\\u003c"),
    )


def _number(number: float) -> float | str:
    """JSON has no NaN or infinity, so they go by the names that JavaScript's Number() reads."""
    return number if math.isfinite(number) else json.dumps(number)


def _tensor(value: Array | float | None) -> dict[str, Any] | None:
    if value is None:
        return None
    array = np.asarray(value)
    if array.size <= MOST_NUMBERS:
        return {"shape": array.shape, "numbers": [*map(_number, array.ravel().tolist())]}
    return {
        "shape": array.shape,
        "norm": _number(norm(array)),
        "range": [_number(float(array.min())), _number(float(array.max()))],
        "heat": [[*map(_number, row)] for row in heat_map(array).round(2).tolist()],
    }


class Story:
    """The nodes in topological order, each with what its rule sent to its parents."""

    def __init__(self, picture: Picture) -> None:
        self.picture, self.record, self.layers = picture, picture.record, picture.layers
        self.arrived: Counter[Node] = Counter()
        self.sums: dict[Node, Array | None] = {}

    @np.errstate(all="ignore")
    def told(self) -> dict[str, Any]:
        # Backward, so that the sums are taken in the engine's order and come out the same.
        nodes = [self._node(node) for node in reversed(self.record.nodes)]
        return {"nodes": nodes[::-1], "wentBack": self.record.went_back, "words": rules.IN_WORDS}

    def _node(self, node: Node) -> dict[str, Any]:
        record, home = self.record, self.layers.home.get(node)
        values = rules.operands(record, node)
        return {
            "title": printable(self.layers.title(node)),
            "op": node.op and node.op.name,
            "layer": home and printable(f"{home.path} {home.kind}".strip()),
            "line": source_line(node),
            "card": self.picture.wiring.place[node],
            "shape": node.shape,
            "uses": len(record.users[node]),
            "value": _tensor(record.values.get(node)),
            "grad": _tensor(record.grads.get(node)),
            "held": _tensor(record.held.get(node)),
            "faults": self.picture.faults.get(node, []),
            "constants": [
                [printable(constant.name or "input"), _tensor(constant.value)]
                for constant in constants_of(node).values()
                if isinstance(constant, Input)
            ],
            "shares": [self._share(node, values, *share) for share in record.shares(node)],
        }

    def _called(self, node: Node, slot: int) -> str:
        """What a rule calls a value, and what the picture calls it."""
        if slot < 0:
            return "out"
        parent, name = dict(node.parents).get(slot), argument_name(node, slot)
        return f"{name} (here {printable(self.layers.title(parent))})" if parent else name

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
        summed = len(self.record.users[parent]) > 1
        return {
            "parent": self.record.index[parent],
            "argument": argument_name(node, position),
            "rule": source,
            "reads": [
                [self._called(node, slot), _tensor(values[slot])]
                for slot in reads
                if slot in values
            ],
            "slope": _tensor(rules.slope(node, (position, parent), values)),
            "product": _tensor(sent),
            "arrived": self.arrived[parent],
            "before": _tensor(before),
            "sum": _tensor(self.sums[parent]) if summed else None,
        }
