"""Choosing what each card says."""

import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from glassgrad.engine import Node
from glassgrad.observers.notes import TINY
from glassgrad.viz.folding import Card, Plan
from glassgrad.viz.layers import Call, Layers, argument_name
from glassgrad.viz.numbers import TIMES, counted, dimensions, norm
from glassgrad.viz.record import Record
from glassgrad.viz.repeats import Item, nodes_in

MOST_TENSORS, MOST_BARS, FEWEST_BARS, MOST_KINDS = 6, 24, 4, 4


class Bar(NamedTuple):
    label: str
    size: float
    node: Node  # of those that it measures, the last to get its gradient
    ops: tuple[Node, ...] = ()  # the first and the last of its block


@dataclass
class CardContent:
    title: str
    aside: str = ""
    path: str = ""
    tensors: list[tuple[str, Node]] = field(default_factory=list)
    measure: str = ""  # what the bars are
    bars: list[Bar] = field(default_factory=list)
    remark: str = ""
    in_full: bool = True  # small tensors are written out as numbers
    brief: Bar | None = None  # beside the title, in place of all the tensors

    def height(self) -> int:
        """Roughly, in points."""
        total = 30 + (18 + 17 * len(self.bars)) * bool(self.bars) + 20 * bool(self.remark)
        for _, node in self.tensors:
            written_out = self.in_full and 1 < math.prod(node.shape) <= TINY
            total += 16 + 20 * math.prod(node.shape[:-1]) if written_out else 26
        return total


def _innermost(items: list[Item]) -> Iterator[Item]:
    for item in items:
        yield from _innermost(item.items) if isinstance(item, Call) and item.is_box else [item]


class CardContents:
    def __init__(self, record: Record, layers: Layers) -> None:
        self.record, self.layers, self.most_bars = record, layers, MOST_BARS
        self.size = functools.cache(lambda node: norm(record.gradient(node).array))  # type: ignore[union-attr]

    def of_all(self, cards: list[Card], plan: Plan) -> list[CardContent]:
        profiles = sum(len(card.blocks) > 1 for card in cards)
        self.most_bars = max(min(MOST_BARS, 2 * MOST_BARS // (profiles or 1)), FEWEST_BARS)
        if not any(node.shape for node in self.record.nodes):
            self.most_bars = 6
        if plan.detail == "full":
            return [*map(self._of, cards)]
        self.most_bars = FEWEST_BARS
        return [*map(self._in_brief, cards)]

    def _in_brief(self, card: Card) -> CardContent:
        content, out = self._of(card), card.nodes[-1]
        if len(card.blocks) == 1:
            content.bars, content.remark = [], ""
            measured = [leaf for leaf in card.leaves if self.record.gradient(leaf)] or [out]
            if not out.shape and not card.leaves:
                return content
            if gradient := self.record.gradient(measured[0]):
                whose = " of output" * (card.kind != "tensor" and out in measured)
                caption = f"‖{gradient.caption}‖{whose}"
                content.brief = Bar(caption, math.hypot(*map(self.size, measured)), measured[0])
        content.tensors = []
        return content

    def _kinds(self, items: list[Item]) -> str:
        kinds = [*map(self.layers.kind, items)]
        if len(kinds) > MOST_KINDS:
            kinds[2:-1] = [f"{len(kinds) - 3} more"]
        return ", ".join(kinds)

    def _of(self, card: Card) -> CardContent:
        first, out = card.blocks[0][0], card.nodes[-1]
        if card.kind == "tensor":
            return CardContent(self.layers.title(first), dimensions(out.shape), tensors=[("", out)])

        content = CardContent(
            self._kinds(card.blocks[0]), f"→ {dimensions(out.shape)}" if out.shape else ""
        )
        listed = card.leaves
        if card.kind == "layer" and isinstance(first, Call):
            content.path = first.path
            if len(listed) > MOST_TENSORS:
                listed = self._profile(content, card, [[item] for item in _innermost([first])])
        elif card.kind == "stretch":
            content.path = next(
                (i.path for i in card.blocks[0] if isinstance(i, Call) and i.path), ""
            )
        elif card.kind != "elided":
            kinds = f"({content.title})" if card.blocks[0][1:] else content.title
            apart = " side by side" * (card.kind == "branches" and len(card.blocks) > 1)
            content.title = f"{len(card.blocks):,} {TIMES} {kinds}{apart}"
            listed = self._profile(content, card, card.blocks)
        else:
            ops = Counter(node.op.name for node in card.nodes if node.op)
            common = ", ".join(f"{count:,} {name}" for name, count in ops.most_common(3))
            content = CardContent(f"{counted(len(card.nodes), 'node')} elided", remark=common)
            self._profile(content, card, card.blocks)
            return content

        # A large layer is read at a glance, so even its small bias is only summed up.
        content.in_full = not content.bars and math.prod(out.shape) <= TINY * TINY
        content.in_full &= all(math.prod(leaf.shape) <= TINY for leaf in listed)
        if len(listed) > MOST_TENSORS:
            content.remark = f"{len(listed) - MOST_TENSORS:,} more tensors are not listed"
        for leaf in listed[:MOST_TENSORS]:
            name = leaf.note.name or self.layers.name(leaf).removeprefix(f"{content.path}.")
            content.tensors.append((name or self._role(leaf), leaf))
        if out in self.record.values or self.record.gradient(out) or out.note.name:
            content.tensors.append((out.note.name or "output", out))
        return content

    def _role(self, leaf: Node) -> str:
        """What the first op that uses a leaf calls it."""
        user = self.record.users[leaf][0]
        return next(argument_name(user, at) for at, parent in user.parents if parent is leaf)

    def _profile(self, content: CardContent, card: Card, blocks: list[list[Item]]) -> list[Node]:
        """Give `content` a bar for each block. Return the leaves that no bar stands for."""
        leaves = set(card.leaves)
        used = [
            list({p: None for node in nodes_in(block) for _, p in node.parents if p in leaves})
            for block in blocks
        ]
        uses = Counter(leaf for block in used for leaf in block)
        groups = [[leaf for leaf in block if uses[leaf] == 1] for block in used]
        if sum(map(bool, groups)) > 1:
            subject = "parameters" if leaves <= self.layers.parameters.keys() else "leaves"
            left = [leaf for leaf in card.leaves if uses[leaf] > 1]
        else:
            subject, left = "outputs", card.leaves
            groups = [nodes_in(block)[-1:] for block in blocks]

        known = [
            (number, group)
            for number, group in enumerate(groups)
            if group and all(map(self.record.gradient, group))
        ]
        count = min(len(known), self.most_bars)
        caption = "grad"
        for pick in range(count):
            number, group = known[round(pick * (len(known) - 1) / max(count - 1, 1))]
            gradients = [*filter(None, map(self.record.gradient, group))]
            caption = ".grad" if any(g.caption == ".grad" for g in gradients) else caption
            size, ops = math.hypot(*map(self.size, group)), nodes_in(blocks[number])
            label = self._label(blocks[number], group, subject) or f"#{number + 1:,}"
            content.bars.append(Bar(label, size, group[0], (ops[0], ops[-1])))
        content.measure = f"‖{caption}‖ of {subject}, log scale"
        if count < len(known):
            content.measure += f", {count} of {len(known):,}"
        if not known and self.record.went_back:
            content.remark = content.remark or "gg.capture() keeps the gradients in here"
        return left

    def _label(self, block: list[Item], group: list[Node], subject: str) -> str:
        """A block goes by the path of its first layer, or else by what was measured."""
        paths = [item.path for item in block if isinstance(item, Call)]
        if paths and subject != "outputs":
            return paths[0]
        names = [*map(self.layers.name, group)]
        return ", ".join(names) if all(names) and len(names) <= 3 else ""
