"""Joining cards into a Graphviz graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import Any

import graphviz

from glassgrad.engine import Constant, Node
from glassgrad.viz.faces import Faces
from glassgrad.viz.faults import Faults
from glassgrad.viz.folding import Card
from glassgrad.viz.layers import Call, Layers
from glassgrad.viz.markup import cell, table, text
from glassgrad.viz.numbers import GREY, counted, written
from glassgrad.viz.painting import Painter, warning_card
from glassgrad.viz.record import Record

FONT = "Helvetica"
LONGEST_ROW = 8  # a graph with a longer path than this runs down the page
MOST_BARS, MOST_FAULTS, MOST_NAMES, MOST_INPUTS = 24, 3, 8, 4

Edge = tuple[int, int]


class Picture:
    def __init__(
        self,
        record: Record,
        layers: Layers,
        cards: list[Card],
        faults: Faults,
        notes: list[str],
        horizontal: bool | None,
    ) -> None:
        self.record, self.layers, self.cards = record, layers, cards
        self.faults, self.notes = faults, notes
        profiles = sum(card.kind != "tensor" and len(card.blocks) > 1 for card in cards)
        scalars = not any(node.shape for node in record.nodes)
        bars = 6 if scalars else max(min(MOST_BARS, 2 * MOST_BARS // (profiles or 1)), 4)
        self.faces = [*map(Faces(record, layers, bars).of, cards)]

        self.place = {leaf: at for at, card in enumerate(cards) for leaf in card.leaves}
        self.place |= {node: at for at, card in enumerate(cards) for node in card.nodes}
        self.edges: dict[Edge, list[tuple[Node, Node, Any]]] = defaultdict(list)
        lengths = [1] * len(cards)
        for at, card in enumerate(cards):
            listed = set(card.leaves)
            for node in card.nodes:
                for _, parent, share in record.shares(node):
                    if parent not in listed and (source := self.place[parent]) != at:
                        self.edges[source, at].append((parent, node, share))
                        lengths[at] = max(lengths[at], lengths[source] + 1)
        if horizontal is None:
            bare = all(card.kind == "tensor" for card in cards)
            horizontal = bare and max(lengths) <= LONGEST_ROW * (1 + 0.5 * scalars)
        self.horizontal = horizontal

    def graph(self, anchored: bool = False) -> Any:
        painter = Painter(self.record, self.faces, anchored)
        graph = graphviz.Digraph(
            "gradients",
            graph_attr={
                "rankdir": "LR" if self.horizontal else "TB",
                "ranksep": "0.25",
                "nodesep": "0.25",
                "pad": "0.15",
                "fontname": FONT,
            },
            node_attr={"shape": "plain", "fontname": FONT},
            edge_attr={"color": GREY, "arrowsize": "0.7", "fontname": FONT},
        )
        labels = [
            painter.card(face, self._faults_on(card))
            for card, face in zip(self.cards, self.faces, strict=True)
        ]
        self._fill(graph, labels)
        self._add_inputs(graph, painter)
        for (source, target), links in self.edges.items():
            for label in self._edge_labels(links):
                name = f"edge-{source}-{target}"
                graph.edge(f"n{source}", f"n{target}", label, **{"class": name})
        if unused := self.layers.unused:
            more = [f"and {len(unused) - MOST_NAMES:,} more"] if unused[MOST_NAMES:] else []
            headline = f"No gradient: {counted(len(unused), 'parameter')} not in the graph"
            graph.node("unused", warning_card(headline, unused[:MOST_NAMES] + more))
        graph.attr(label=painter.legend(self.notes), labelloc="b")
        return graph

    def _fill(self, graph: Any, labels: list[str]) -> None:
        """Add the cards, each in the boxes of the open modules around it."""
        contents: dict[Call, dict[Call | int, None]] = defaultdict(dict)
        for at, card in enumerate(self.cards):
            nest: list[Any] = [self.layers.top, *card.box.lineage(), at]
            for outer, inner in zip(nest, nest[1:], strict=False):
                contents[outer][inner] = None
        numbers = {box: number for number, box in enumerate(contents)}

        def fill(graph: Any, box: Call) -> None:
            for item in contents[box]:
                if isinstance(item, int):
                    graph.node(f"n{item}", labels[item], id=f"card-{item}")
                    continue
                title = table([[cell(text(f"{item.path} {item.kind}".strip(), 12, GREY))]])
                with graph.subgraph(name=f"cluster{numbers[item]}") as inner:
                    fill_colour = "#eaeef4" if item.level % 2 else "#f7f8fa"
                    inner.attr(label=f"<{title}>", labeljust="l", labelloc="t", margin="10")
                    inner.attr(style="rounded,filled", color="#d3d9e0", fillcolor=fill_colour)
                    fill(inner, item)

        fill(graph, self.layers.top)

    def _inputs(self, card: Card) -> Iterator[tuple[Hashable, Constant]]:
        """The tensors without gradients that a card reads. A layer keeps its buffers to itself."""
        for node in card.nodes:
            for position, constant in (node.constants or {}).items():
                first = node is card.nodes[0] and (position == 0 or card.kind == "tensor")
                if isinstance(constant, Constant) and (first or constant.name):
                    # Nothing says whether two large unnamed inputs are the same tensor.
                    unknown = constant.value is None and not constant.name
                    yield id(constant if unknown else constant.value), constant

    def _add_inputs(self, graph: Any, painter: Painter) -> None:
        names: dict[Hashable, str] = {}
        for at, card in enumerate(self.cards):
            inputs = {(key, c.name, c.shape): c for key, c in self._inputs(card)}
            for key, constant in list(inputs.items())[:MOST_INPUTS]:
                if key not in names:
                    names[key] = f"c{len(names)}"
                    graph.node(names[key], painter.constant(constant), **{"class": "input"})
                graph.edge(names[key], f"n{at}", style="dashed")

    def _edge_labels(self, links: list[tuple[Node, Node, Any]]) -> list[str | None]:
        """An edge for each use. Those from a number that is used twice show the terms of its sum."""
        if len(links) > 2 or len({(parent, user) for parent, user, _ in links}) > 1:
            return [None]
        return [
            f"<{text(f' {written(share.item())} ', 11, '#1f5fa8')}>"
            if share is not None and share.size == 1 and len(self.record.users[parent]) > 1
            else None
            for parent, _, share in links
        ]

    def _faults_on(self, card: Card) -> list[list[str]]:
        found = []
        for node in reversed([*card.leaves, *card.nodes]):
            if node in self.faults:
                headline, *details = self.faults[node]
                where = self.layers.home[node].path if node.op else self.layers.name(node)
                own = card.kind == "tensor" or where == self.faces[self.place[node]].path
                found.append([headline if own or not where else f"{where}: {headline}", *details])
        if found[MOST_FAULTS:]:
            found.sort(key=lambda fault: "Dead ReLU" in fault[0])
            found[MOST_FAULTS:] = [[f"and {counted(len(found) - MOST_FAULTS, 'more fault')}"]]
        return found
