"""Joining cards into a Graphviz graph."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import pairwise
from typing import Any

import graphviz

from glassgrad.engine import Node
from glassgrad.observers.notes import Input, constants_of
from glassgrad.viz.arranging import Arrangement
from glassgrad.viz.faults import Faults
from glassgrad.viz.folding import Card, Wiring
from glassgrad.viz.layers import Call, Layers, as_operand
from glassgrad.viz.markup import cell, shortened, table, text
from glassgrad.viz.numbers import GREY, counted, written
from glassgrad.viz.painting import Painter, warning_card
from glassgrad.viz.record import Record

FONT = "Arial,Liberation Sans,Helvetica,sans-serif"  # all of one width, so SVG travels
# A graph with a longer path, or with rows of more numbers, runs down the page.
LONGEST_ROW, WIDEST = 10, 4
MOST_FAULTS, MOST_NAMES, MOST_INPUTS, MOST_USES = 3, 8, 4, 8
EDGE_NUMBER = "#1f5fa8"


def _only_of_leaves(node: Node) -> bool:
    return not any(parent.op for _, parent in node.parents)


class Picture:
    def __init__(
        self,
        record: Record,
        layers: Layers,
        arrangement: Arrangement,
        faults: Faults,
        horizontal: bool | None,
        budget: int,
    ) -> None:
        self.record, self.layers, self.faults = record, layers, faults
        self.cards, self.contents, self.notes = cards, _, _ = arrangement

        self.inputs: list[Input] = []  # those that the latest `graph` has drawn
        self.wiring, self.spare = Wiring(cards), budget - len(cards)
        if horizontal is None:
            narrow = all(node.shape[-1:] <= (WIDEST,) for node in record.values)
            bare = narrow and not layers.calls and all(card.kind == "tensor" for card in cards)
            horizontal = bare and self.wiring.rows <= LONGEST_ROW
        self.horizontal = horizontal

    def graph(self, anchored: bool = False) -> Any:
        painter = Painter(self.record, self.contents, self.faults, anchored)
        graph = graphviz.Digraph(
            "gradients",
            graph_attr={
                "rankdir": "LR" if self.horizontal else "TB",
                "ranksep": "0.35" if self.horizontal else "0.25",
                "nodesep": "0.25",
                "pad": "0.15",
                "fontname": FONT,
            },
            node_attr={"shape": "plain", "fontname": FONT},
            edge_attr={"color": GREY, "arrowsize": "0.7", "fontname": FONT},
        )
        labels = [
            painter.card(content, self._faults_on(card))
            for card, content in zip(self.cards, self.contents, strict=True)
        ]
        self._fill(graph, labels)
        notes = self.notes + self._add_inputs(graph, painter)
        for (source, target), links in self.wiring.edges.items():
            for label in self._edge_labels(links):
                name = f"edge-{source}-{target}"
                graph.edge(f"n{source}", f"n{target}", label, **{"class": name})
        if unused := self.layers.unused:
            more = [f"and {len(unused) - MOST_NAMES:,} more"] if unused[MOST_NAMES:] else []
            headline = f"No gradient: {counted(len(unused), 'parameter')} not in the graph"
            graph.node("unused", warning_card(headline, unused[:MOST_NAMES] + more))
        graph.attr(label=painter.legend(notes), labelloc="b")
        return graph

    def _fill(self, graph: Any, labels: list[str]) -> None:
        """Add the cards, each in the boxes of the open modules around it."""
        contents: dict[Call, dict[Call | int, None]] = defaultdict(dict)
        for at, card in enumerate(self.cards):
            nest: list[Any] = [self.layers.top, *card.box.lineage(), at]
            for outer, inner in pairwise(nest):
                contents[outer][inner] = None
        numbers = {box: number for number, box in enumerate(contents)}

        def fill(graph: Any, box: Call) -> None:
            for item in contents[box]:
                if isinstance(item, int):
                    graph.node(f"n{item}", labels[item], id=f"card-{item}")
                    continue
                title = table(
                    [[cell(text(shortened(f"{item.path} {item.kind}".strip()), 12, GREY))]]
                )
                with graph.subgraph(name=f"cluster{numbers[item]}") as inner:
                    fill_colour = "#eaeef4" if item.level % 2 else "#f7f8fa"
                    inner.attr(label=f"<{title}>", labeljust="l", labelloc="t", margin="10")
                    inner.attr(style="rounded,filled", color="#d3d9e0", fillcolor=fill_colour)
                    fill(inner, item)

        fill(graph, self.layers.top)

    def _inputs(self, card: Card) -> Iterator[tuple[Hashable, Input]]:
        """The tensors without gradients that a card reads. A layer keeps its buffers to itself."""
        # A layer may rearrange its weights before it reads its input.
        start = next(
            (n for n in card.nodes if not _only_of_leaves(n) or 0 in constants_of(n)), None
        )
        for node in card.nodes:
            for position, constant in constants_of(node).items():
                first = (node is start or (card.kind == "tensor" and node is card.nodes[0])) and (
                    position == 0 or card.kind == "tensor"
                )
                if not isinstance(constant, Input) or as_operand(node, constant):
                    continue
                if first or constant.name:
                    # Nothing says whether two large unnamed inputs are the same tensor.
                    unknown = constant.value is None and not constant.name
                    yield (node, position) if unknown else id(constant.value), constant

    def _add_inputs(self, graph: Any, painter: Painter) -> list[str]:
        """Add inputs and their first few uses while there is room. Return a note if not all."""
        names: dict[Hashable, str] = {}
        uses: Counter[Hashable] = Counter()
        complete, self.inputs = True, []
        for at, card in enumerate(self.cards):
            inputs = {(key, c.name, c.shape): c for key, c in self._inputs(card)}
            for count, (key, constant) in enumerate(inputs.items()):
                if key not in names and len(names) < self.spare and count < MOST_INPUTS:
                    names[key] = f"c{len(names)}"
                    graph.node(
                        names[key], painter.constant(constant), id=f"input-{len(self.inputs)}"
                    )
                    self.inputs.append(constant)
                uses[key] += 1
                if key in names and uses[key] <= MOST_USES:
                    graph.edge(names[key], f"n{at}", style="dashed")
                else:
                    complete = False
        return [] if complete else ["Some inputs that need no gradient are left out."]

    def _edge_labels(self, links: list[tuple[Node, int]]) -> list[str | None]:
        """An edge for each use. From a number used twice, they show the terms of its sum."""
        user = links[0][0]
        parents = {node.parents[number][1] for node, number in links}
        if len(links) > 2 or len(parents) > 1 or links[-1][0] is not user:
            return [None]
        summed = len(self.record.users[parents.pop()]) > 1
        sent = self.record.sent.get(user) if summed else None
        shares = [sent[number] if sent else None for _, number in links]
        return [
            f"<{text(f' {written(share.item())} ', 11, EDGE_NUMBER)}>"
            if share is not None and share.size == 1
            else None
            for share in shares
        ]

    def _faults_on(self, card: Card) -> list[tuple[Node, list[str]]]:
        found = []
        for node in reversed([*card.leaves, *card.nodes]):
            if node in self.faults:
                headline, *details = self.faults[node]
                where = self.layers.home[node].path if node.op else self.layers.name(node)
                own = card.kind == "tensor" or where == self.contents[self.wiring.place[node]].path
                found.append(
                    (node, [headline if own or not where else f"{where}: {headline}", *details])
                )
        if more := found[MOST_FAULTS:]:
            found.sort(key=lambda fault: "Dead ReLU" in fault[1][0])
            found[MOST_FAULTS:] = [
                (found[MOST_FAULTS][0], [f"and {counted(len(more), 'more fault')}"])
            ]
        return found
