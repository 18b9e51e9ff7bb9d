"""Choosing how much to open and to fold, so that a picture reads well and fits a page."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from glassgrad.engine import Node
from glassgrad.viz.card_contents import CardContent, CardContents
from glassgrad.viz.folding import Card, Detail, Folding, Likeness, Plan, Wiring
from glassgrad.viz.layers import Call

# With more layers and tensor ops than these, repeated blocks fold, and then modules close.
ROOMY, CROWDED = 20, 30
# Graphviz takes minutes over many long edges, so the budget limits the rows that they cross too.
ROWS_PER_NODE = 6
# Heights in points: the page, the gap between two rows, a box's margins, the input and the legend.
PAGE, GAP, BOX, AROUND = 1200, 19, 34, 150

_LIKENESSES: tuple[Likeness, ...] = None, "shapes", "kinds", "class"
_SHORTER: tuple[Detail, ...] = "brief", "grouped", "joined"


class Arrangement(NamedTuple):
    cards: list[Card]
    contents: list[CardContent]
    notes: list[str]  # of what had to give way


def _excess(cards: list[Card], budget: int) -> str:
    if len(cards) > budget:
        return f"{len(cards):,} nodes"
    return "many long edges" if Wiring(cards).rows_crossed > ROWS_PER_NODE * budget else ""


def _height(cards: list[Card], contents: list[CardContent]) -> int:
    """About what Graphviz will make of it."""
    rows: dict[int, int] = {}
    for row, content in zip(Wiring(cards).row_of, contents, strict=True):
        rows[row] = max(rows.get(row, 0), content.height() + GAP)
    boxes = {box for card in cards for box in card.box.lineage()}
    return sum(rows.values()) + BOX * len(boxes) + AROUND


def _by_default(folding: Folding, deepest: int) -> Iterator[Plan]:
    """From the most telling plan to the least. A skip connection is the last thing to go."""
    none = frozenset[Call]()
    examples = [(1, found) for found in map(folding.examples, (True, False)) if found]
    ladder: list[tuple[Detail, tuple[int, frozenset[Call]]]] = [("full", (deepest, none))]
    details = _SHORTER[:1] if folding.opened else _SHORTER  # What was asked for is not joined.
    ladder += product(details, dict.fromkeys([(deepest, none), *examples]))
    ladder += product(details, [(1, none)])
    for detail, (depth, opened) in ladder:
        for alike in _LIKENESSES[: 4 if opened and detail != "brief" else 3]:
            yield Plan(depth, alike, detail, opened)


def arrange(
    folding: Folding, depth: int | None, fold: bool, budget: int, keep: set[Node]
) -> Arrangement:
    """The first arrangement within the budget that fits a page, unless the user chose one."""
    record, layers = folding.record, folding.layers
    deepest = max((call.level + 1 for call in layers.calls.values()), default=1)
    start = deepest if depth is None else min(depth, deepest)
    # Someone who draws scalars wants to see every one.
    scalars = not any(node.shape for node in record.nodes)
    chosen = scalars or depth is not None or folding.primitives or not fold
    levels, likenesses = range(start, min(start, 1) - 1, -1), _LIKENESSES[: 3 if fold else 1]
    plans = (
        [Plan(*each) for each in product(levels, likenesses)]
        if chosen
        else _by_default(folding, deepest)
    )
    writer, excess = CardContents(record, layers), ""
    for plan in plans:
        cards, count = folding.cards(plan)
        over = _excess(cards, budget)
        excess = excess or over
        if over or (plan.alike is None and count > ROOMY and fold and not scalars):
            continue
        if chosen or (count <= 2 * CROWDED and _height(cards, writer.of_all(cards, plan)) <= PAGE):
            break
    notes = []
    if excess and (over or chosen or not layers.calls):
        remedy = "its middle is elided" if over else "it is folded"
        notes.append(f"With {excess}, the picture is past max_nodes={budget}, so {remedy}.")
    if plan.depth < start:
        examples = ", and further for one block of each kind" * any(
            call.level for call in plan.opened
        )
        notes.append(f"Modules are open to depth={plan.depth}{examples}.")
    if over:
        cards = folding.elide(cards, min(budget, CROWDED // 2), keep)
    return Arrangement(cards, writer.of_all(cards, plan), notes)
