"""Sharing the nodes out among few enough cards to read.

A card always holds a stretch of the order in which the ops ran, so folding makes no cycles.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby, product
from typing import Literal

from glassgrad.engine import Node
from glassgrad.viz.layers import Call, Layers
from glassgrad.viz.record import Record

# With more layers and tensor ops than these, repeated blocks fold, and then modules close.
ROOMY, CROWDED = 20, 30
# Graphviz takes minutes over many long edges, so the budget limits the rows that they cross too.
ROWS_PER_NODE = 6
LONGEST_BLOCK = 12
FEWEST_REPEATS = 3

Item = Call | Node
Likeness = Literal["shapes", "kinds"] | None  # what blocks must share to fold, if they are to


@dataclass(eq=False)
class Card:
    """One node of the picture. `blocks` are the repeats of a run, or else there is just one."""

    kind: Literal["tensor", "layer", "repeats", "elided"]
    box: Call
    blocks: list[list[Item]]
    nodes: list[Node] = field(init=False)
    leaves: list[Node] = field(default_factory=list)  # those that have no card of their own

    def __post_init__(self) -> None:
        self.nodes = [node for block in self.blocks for node in nodes_in(block)]


def nodes_in(items: list[Item]) -> list[Node]:
    return [node for item in items for node in (item.nodes if isinstance(item, Call) else [item])]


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
        rows = [1] * len(cards)
        for source, target in reversed(self.edges):
            rows[source] = max(rows[source], rows[target] + 1)
        self.rows = max(rows)
        self.rows_crossed = sum(rows[source] - rows[target] for source, target in self.edges)


def _excess(cards: list[Card], budget: int) -> str:
    if len(cards) > budget:
        return f"{len(cards):,} nodes"
    return "many long edges" if Wiring(cards).rows_crossed > ROWS_PER_NODE * budget else ""


def _runs(kinds: list[int]) -> Iterator[tuple[int, int, int]]:
    """Cover `kinds` with runs, each given as its start, its period and its repeats."""
    start = 0
    while start < len(kinds):
        best = (1, 1)
        for period in range(1, LONGEST_BLOCK + 1):
            end = start + period
            while end < len(kinds) and kinds[end] == kinds[end - period]:
                end += 1
            repeats = (end - start) // period
            if repeats >= FEWEST_REPEATS and period * repeats > best[0] * best[1]:
                best = (period, repeats)
        yield start, *best
        start += best[0] * best[1]


class Folding:
    """Opens as much as was asked for and fits. `notes` say what had to give way."""

    def __init__(
        self, record: Record, layers: Layers, expand: Collection[str], primitives: bool
    ) -> None:
        self.record, self.layers, self.primitives = record, layers, primitives
        self.notes: list[str] = []
        self.signatures: dict[Hashable, int] = {}
        calls = layers.calls.values()
        if unknown := set(expand) - {name for call in calls for name in (call.path, call.kind)}:
            known = ", ".join(list(dict.fromkeys(c.path or c.kind for c in calls))[:20]) or "none"
            raise ValueError(
                f"No layer in this graph has the path or class {min(unknown)!r}. It has: {known}."
            )
        named = [call for call in calls if call.path in expand or call.kind in expand]
        self.opened = {around for call in named for around in call.lineage()}

    def cards(self, depth: int | None, fold: bool, budget: int, keep: set[Node]) -> list[Card]:
        """The first arrangement that fits and, unless the user chose otherwise, reads well."""
        deepest = max((call.level + 1 for call in self.layers.calls.values()), default=1)
        start = deepest if depth is None else min(depth, deepest)
        # Someone who draws scalars wants to see every one.
        scalars = not any(node.shape for node in self.record.nodes)
        chosen = scalars or depth is not None or self.primitives or not fold
        limits: dict[Likeness, int] = {None: ROOMY, "shapes": CROWDED, "kinds": CROWDED}
        excess = ""
        for level, alike in product(
            range(start, min(start, 1) - 1, -1), limits if fold else [None]
        ):
            ops = list(self._arrange(self.layers.top, level, alike))
            cards = self._with_leaves(ops)
            over = _excess(cards, budget)
            excess = excess or over
            final = scalars or not fold or (chosen and alike)
            if not over and (final or len(ops) <= limits[alike]):
                break
        if excess:
            remedy = "its middle is elided" if over else "it is folded"
            self.notes.append(
                f"With {excess}, the picture is past max_nodes={budget}, so {remedy}."
            )
        if level < start:
            self.notes.append(f"Modules are open to depth={level}.")
        return self._elide(cards, budget, keep) if over else cards

    def _is_open(self, item: Item, depth: int) -> bool:
        if not isinstance(item, Call):
            return False
        return item in self.opened or (item.level < depth and (item.is_box or self.primitives))

    def _signature(self, item: Item, alike: Likeness) -> int:
        key: Hashable = item
        if isinstance(item, Node):
            key = (item.op, item.shape if alike == "shapes" else None)
        elif item not in self.opened:
            key = (item.kind, *[self._signature(inner, alike) for inner in item.items])
        return self.signatures.setdefault(key, len(self.signatures))

    def _arrange(self, box: Call, depth: int, alike: Likeness) -> Iterator[Card]:
        items = box.items
        runs = _runs([self._signature(i, alike) for i in items]) if alike else [(0, len(items), 1)]
        for start, period, repeats in runs:
            blocks = [items[start + i * period : start + (i + 1) * period] for i in range(repeats)]
            # Of blocks that could be open, the first is, to show what they all hold.
            if repeats == 1 or any(self._is_open(item, depth) for item in blocks[0]):
                for item in blocks.pop(0):
                    if isinstance(item, Call) and self._is_open(item, depth):
                        yield from self._arrange(item, depth, alike)
                    else:
                        yield Card("layer" if isinstance(item, Call) else "tensor", box, [[item]])
            if blocks:
                yield Card("repeats", box, blocks)

    def _with_leaves(self, ops: list[Card]) -> list[Card]:
        """Give each leaf to the cards that use it, or a card of its own just before the first."""
        users = self.record.users
        cards, placed = [], set()
        for card in ops:
            uses = Counter(p for node in card.nodes for _, p in node.parents if p.op is None)
            bare = card.kind == "repeats" and isinstance(card.blocks[0][0], Node)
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
        return cards or [Card("tensor", self.layers.top, [[self.record.root]])]

    def _elide(self, cards: list[Card], budget: int, keep: set[Node]) -> list[Card]:
        """Keep both ends and the last fault, and make one card of each stretch between them."""
        room = min(budget, CROWDED // 2) - 3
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
