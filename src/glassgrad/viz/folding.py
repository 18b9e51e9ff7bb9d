"""Sharing the nodes out among few enough cards to read.

A card always holds a stretch of the order in which the ops ran, so folding makes no cycles.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from glassgrad.engine import Node
from glassgrad.viz.layers import Call, Layers
from glassgrad.viz.record import Record

ROOMY = 30  # more layers and tensor ops than this, and the picture looks for something to fold
LONGEST_BLOCK = 12
FEWEST_REPEATS = 3

Item = Call | Node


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
        deepest = max((call.level + 1 for call in self.layers.calls.values()), default=1)
        start = deepest if depth is None else min(depth, deepest)
        # Someone who draws scalars wants to see every one.
        roomy = ROOMY if any(node.shape for node in self.record.nodes) else budget
        for level in range(start, min(start, 1) - 1, -1):
            ops = list(self._arrange(self.layers.top, level, False))
            if fold and (len(ops) > roomy or len(self._with_leaves(ops)) > budget):
                ops = list(self._arrange(self.layers.top, level, True))
            cards = self._with_leaves(ops)
            chosen = depth is not None or self.primitives or not fold
            if len(cards) <= budget and (chosen or len(ops) <= roomy):
                break
        if level < start and any(_is_closed_box(card) for card in cards):
            reason = f" to stay within max_nodes={budget}" if chosen else "; depth= opens more"
            self.notes.append(f"Modules are open to depth {level}{reason}.")
        return cards if len(cards) <= budget else self._elide(cards, budget, keep)

    def _is_open(self, item: Item, depth: int) -> bool:
        if not isinstance(item, Call):
            return False
        return item in self.opened or (item.level < depth and (item.is_box or self.primitives))

    def _signature(self, item: Item) -> int:
        key: Hashable
        if isinstance(item, Node):
            key = (item.op, item.shape)
        else:
            key = item if item in self.opened else (item.kind, *map(self._signature, item.items))
        return self.signatures.setdefault(key, len(self.signatures))

    def _arrange(self, box: Call, depth: int, fold: bool) -> Iterator[Card]:
        items = box.items
        runs = _runs([*map(self._signature, items)]) if fold else [(0, len(items), 1)]
        for start, period, repeats in runs:
            blocks = [items[start + i * period : start + (i + 1) * period] for i in range(repeats)]
            # Of blocks that could be open, the first is, to show what they all hold.
            if repeats == 1 or any(self._is_open(item, depth) for item in blocks[0]):
                for item in blocks.pop(0):
                    if isinstance(item, Call) and self._is_open(item, depth):
                        yield from self._arrange(item, depth, fold)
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
                if card.kind != "tensor" and (learned or (private and (bare or leaf.scope))):
                    card.leaves.append(leaf)
                elif leaf not in placed:
                    placed.add(leaf)
                    cards.append(Card("tensor", card.box if learned else self.layers.top, [[leaf]]))
            cards.append(card)
        return cards or [Card("tensor", self.layers.top, [[self.record.root]])]

    def _elide(self, cards: list[Card], budget: int, keep: set[Node]) -> list[Card]:
        """Keep both ends and the last fault, and make one card of each stretch between them."""
        room = min(budget, ROOMY // 2) - 3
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
        self.notes.append(
            f"The picture would have {len(cards):,} nodes, more than max_nodes={budget}, "
            "so its middle is elided."
        )
        return shown


def _is_closed_box(card: Card) -> bool:
    return any(isinstance(item, Call) and item.is_box for item in card.blocks[0])
