"""Sharing the nodes out among cards: opening modules, folding repeats and eliding.

A card always holds a stretch of the order in which the ops ran, so folding makes no cycles.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

from glassgrad.engine import Node
from glassgrad.viz.layers import Call, Layers
from glassgrad.viz.record import Record
from glassgrad.viz.repeats import Flow, Item, Run, nodes_in

# What blocks must share to fold, if they are to: shapes, the kinds of all their parts, or a class.
Likeness = Literal["shapes", "kinds", "class"] | None
# "brief" makes cards of one line. "grouped" also drops the boxes, and joins to each layer with a
# matrix of weights what follows it. "joined" makes one card of each stretch that has no branch.
Detail = Literal["full", "brief", "grouped", "joined"]


class Plan(NamedTuple):
    depth: int
    alike: Likeness
    detail: Detail = "full"
    opened: frozenset[Call] = frozenset()  # whatever the depth


@dataclass(eq=False)
class Card:
    """One node of the picture. `blocks` are the repeats of a run, or else there is just one."""

    kind: Literal["tensor", "layer", "repeats", "branches", "stretch", "elided"]
    box: Call
    blocks: list[list[Item]]
    nodes: list[Node] = field(init=False)
    leaves: list[Node] = field(default_factory=list)  # those that have no card of their own

    def __post_init__(self) -> None:
        self.nodes = [node for block in self.blocks for node in nodes_in(block)]


class Wiring:
    """Which card shows each node, and the edges between cards with the uses behind each."""

    def __init__(self, cards: list[Card]) -> None:
        self.place = {leaf: at for at, card in enumerate(cards) for leaf in card.leaves}
        self.place |= {node: at for at, card in enumerate(cards) for node in card.nodes}
        self.edges: dict[tuple[int, int], list[tuple[Node, int]]] = defaultdict(list)
        for at, card in enumerate(cards):
            listed = set(card.leaves)
            for node in card.nodes:
                for number, (_, parent) in enumerate(node.parents):
                    if parent not in listed and self.place[parent] != at:
                        self.edges[self.place[parent], at].append((node, number))
        rows = self.row_of = [1] * len(cards)  # counted from the output
        for source, target in reversed(self.edges):
            rows[source] = max(rows[source], rows[target] + 1)
        self.rows = max(rows)
        self.rows_crossed = sum(rows[source] - rows[target] for source, target in self.edges)


class Folding:
    def __init__(
        self, record: Record, layers: Layers, expand: Collection[str], primitives: bool
    ) -> None:
        self.record, self.layers, self.primitives = record, layers, primitives
        self.signatures: dict[Hashable, int] = {}
        self.flow = functools.cache(lambda box: Flow(box.items, record, layers))
        calls = [*layers.calls.values(), *layers.functions.values()]
        if unknown := set(expand) - {name for call in calls for name in (call.path, call.kind)}:
            known = ", ".join(list(dict.fromkeys(c.path or c.kind for c in calls))[:20]) or "none"
            raise ValueError(
                f"No layer in this graph has the path or class {min(unknown)!r}. It has: {known}."
            )
        named = [call for call in calls if call.path in expand or call.kind in expand]
        named += [i for c in named for i in c.items if isinstance(i, Call) and not c.is_box]
        self.opened = frozenset(around for call in named for around in call.lineage())

    def cards(self, plan: Plan) -> tuple[list[Card], int]:
        """The cards, and how many of them are not leaves."""
        plan = plan._replace(opened=plan.opened | self.opened)
        ops = list(self._arrange(self.layers.top, plan))
        if plan.detail in ("grouped", "joined"):
            ops = self._joined(ops, plan.detail == "grouped")
        return self._with_leaves(ops), len(ops)

    def examples(self, nested: bool) -> frozenset[Call]:
        """Of each class of module that has a skip connection inside, the first, to be opened.

        Without `nested`, only those that lie in no block of another such class.
        """
        chosen: dict[Call, None] = {}
        for call in self.layers.calls.values():
            if not call.is_box or not self.flow(call).has_skip():
                continue
            around = [outer for outer in call.lineage()[1:-1] if self.flow(outer).has_skip()]
            # A U-Net may be written as a level that holds the next.
            recursive = any(outer.kind == call.kind for outer in around)
            first = not any(other.kind == call.kind for other in chosen)
            if all(outer in chosen for outer in around) and (
                recursive or (first and (nested or not around))
            ):
                chosen[call] = None
        return frozenset(around for call in chosen for around in call.lineage())

    def _is_open(self, item: Item, plan: Plan) -> bool:
        if not isinstance(item, Call):
            return False
        return item in plan.opened or (item.level < plan.depth and (item.is_box or self.primitives))

    def _signature(self, item: Item, plan: Plan) -> int:
        key: Hashable = item
        if isinstance(item, Node):
            key = (item.op, item.shape if plan.alike == "shapes" else None)
        elif item not in plan.opened:
            parts = [] if plan.alike == "class" and item.is_box else item.items
            key = (item.kind, *[self._signature(inner, plan) for inner in parts])
        return self.signatures.setdefault(key, len(self.signatures))

    def _arrange(self, box: Call, plan: Plan) -> Iterator[Card]:
        items, runs = box.items, iter([Run(0, len(box.items))])
        if plan.alike:
            runs = self.flow(box).runs([self._signature(item, plan) for item in items])
        for start, period, repeats, in_a_row in runs:
            blocks = [items[start + i * period : start + (i + 1) * period] for i in range(repeats)]
            # Of blocks that could be open, the first is, to show what they all hold.
            if repeats == 1 or any(self._is_open(item, plan) for item in blocks[0]):
                for item in blocks.pop(0):
                    if isinstance(item, Call) and self._is_open(item, plan):
                        yield from self._arrange(item, plan)
                    else:
                        is_layer = isinstance(item, Call) and not item.is_function
                        yield Card("layer" if is_layer else "tensor", box, [[item]])
            if blocks:
                yield Card("repeats" if in_a_row else "branches", box, blocks)

    def _joined(self, ops: list[Card], by_layer: bool) -> list[Card]:
        place = {node: at for at, card in enumerate(ops) for node in card.nodes}
        links = {(place[p], at) for node, at in place.items() for _, p in node.parents if p.op}
        links = {(source, user) for source, user in links if source != user}
        leaving, entering = Counter(s for s, _ in links), Counter(user for _, user in links)
        alone = {place[root] for root in self.record.roots if root.op}
        alone |= {at for at, card in enumerate(ops) if card.kind in ("repeats", "branches")}
        alone |= {at for at, count in entering.items() if count > 1}
        stretches: list[list[Card]] = []
        for at, card in enumerate(ops):
            weights = (p for node in card.nodes for _, p in node.parents if not p.op)
            begins = by_layer and any(len(weight.shape) > 1 for weight in weights)
            if begins or (at - 1, at) not in links or leaving[at - 1] > 1 or alone & {at - 1, at}:
                stretches.append([])
            stretches[-1].append(card)
            card.box = self.layers.top
        return [
            Card("stretch", self.layers.top, [[card.blocks[0][0] for card in cards]])
            if cards[1:]
            else cards[0]
            for cards in stretches
        ]

    def _with_leaves(self, ops: list[Card]) -> list[Card]:
        """Give each leaf to the cards that use it, or a card of its own just before the first."""
        users = self.record.users
        cards, placed = [], set()
        for card in ops:
            uses = Counter(p for node in card.nodes for _, p in node.parents if p.op is None)
            bare = card.kind in ("repeats", "branches") and isinstance(card.blocks[0][0], Node)
            card.leaves = []
            for leaf, count in uses.items():
                learned, private = leaf in self.layers.parameters, count == len(users[leaf])
                # A leaf with no tensor was a parameter of a model that is gone.
                inner = bare or leaf.note.scope or (leaf.variable() is None and not leaf.note.name)
                if card.kind != "tensor" and (learned or (private and inner)):
                    card.leaves.append(leaf)
                elif leaf not in placed:
                    placed.add(leaf)
                    cards.append(Card("tensor", card.box if learned else self.layers.top, [[leaf]]))
            cards.append(card)
        lone = [root for root in self.record.roots if root.op is None and not users[root]]
        return cards + [Card("tensor", self.layers.top, [[root]]) for root in lone]

    def elide(self, cards: list[Card], most: int, keep: set[Node]) -> list[Card]:
        """Keep both ends and the last fault, and make one card of each stretch between them."""
        room = most - 3
        faulty = [card for card in cards if not keep.isdisjoint(card.nodes)]
        kept = {*cards[: room // 3], *cards[room // 3 - room :], *faulty[-1:]}
        shown = []
        for visible, group in groupby(cards, kept.__contains__):
            stretch = list(group)
            if visible or len(stretch) == 1:
                shown += stretch
                continue
            lineages = [card.box.lineage() for card in stretch]
            shared = [calls[0] for calls in zip(*lineages, strict=False) if len(set(calls)) == 1]
            blocks = [block for card in stretch for block in card.blocks]
            shown.append(Card("elided", [self.layers.top, *shared][-1], blocks))
            shown[-1].leaves = list({leaf: None for card in stretch for leaf in card.leaves})
        return shown
