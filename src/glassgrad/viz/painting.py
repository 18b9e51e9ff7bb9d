"""The look of cards and of the legend."""

import itertools
import math
import textwrap

import numpy as np

from glassgrad.engine import Node
from glassgrad.geometry import Array
from glassgrad.observers.notes import TINY, Input
from glassgrad.viz.card_contents import CardContent
from glassgrad.viz.faults import Faults, has_only_masks
from glassgrad.viz.markup import cell, patch, printable, shortened, table, text
from glassgrad.viz.numbers import (
    ALARM,
    GREY,
    INK,
    PALE,
    Scale,
    blend,
    dimensions,
    heat_map,
    norm,
    shade,
    written,
)
from glassgrad.viz.record import Record

HEAT = [(255, 255, 255), (45, 52, 64)]
BORDER = "#aab2bd"
LONGEST_BAR = 260
LONGEST_ROW = 8


def _lines(words: str, size: int, colour: str, width: int, bold: bool = False) -> list[list[str]]:
    lines = textwrap.wrap(printable(words), width, break_long_words=False, break_on_hyphens=False)
    # The spaces leave room for a browser, which may set a line wider than Graphviz measured it.
    return [[cell(text(f"{line}   ", size, colour, bold), align="left")] for line in lines]


def _frame(parts: list[str], colour: str = BORDER, border: int = 1, fill: str = "white") -> str:
    rows = [[cell(part)] for part in parts]
    look = {"style": "rounded", "color": colour, "bgcolor": fill, "border": border}
    return f"<{table(rows, cellspacing=3, cellpadding=0, **look)}>"


def _heading(title: str, aside: str = "", path: str = "", *more: str) -> str:
    words = (text(f"{shortened(path)}  ", 14, GREY) if path else "") + text(
        shortened(title), 14, bold=True
    )
    cells = [cell(words, align="left" if aside or path else "center")]
    if aside:
        cells.append(cell(text(aside, 12, GREY), align="right", cellpadding=4 if more else 3))
    return table([[*cells, *more]], cellpadding=1 if more else 3)


def _alarm(headline: str, *details: str) -> str:
    rows = _lines(headline, 13, "white", 56, bold=True)
    rows += [row for line in details for row in _lines(line, 11, "white", 64)]
    return table(rows, bgcolor=ALARM, cellpadding=3)


def warning_card(headline: str, lines: list[str]) -> str:
    names = table([[cell(text(shortened(line)), align="left")] for line in lines], cellpadding=2)
    return _frame([_alarm(headline), names], ALARM, 2)


class Painter:
    """With `anchored`, each number gets an id by which the page reveals it in its turn."""

    def __init__(
        self, record: Record, contents: list[CardContent], faults: Faults, anchored: bool
    ) -> None:
        self.masks = has_only_masks(faults)
        self.record, self.anchored = record, anchored
        self.serial = itertools.count()
        self.captions: set[str] = set()
        self.has_heat_maps = False
        shown = [(f, g) for f in contents for _, node in f.tensors for g in record.gradients(node)]
        self.sizes = [norm(g.array) for _, g in shown] + [
            b.size for f in contents for b in (*f.bars, f.brief) if b
        ]
        # Small tensors are coloured element by element, so the scale reaches their typical one.
        tiny = [
            abs(g.array) for content, g in shown if content.in_full and 1 < g.array.size <= TINY
        ]
        self.scale = Scale(self.sizes + [float(np.sort(a, None)[a.size // 2]) for a in tiny])

    def _anchor(self, role: str, *nodes: Node) -> dict[str, object]:
        if not self.anchored:
            return {}
        numbers = [*map(self.record.index.get, nodes), next(self.serial)]
        return {"id": "-".join([role, *map(str, numbers)]), "href": "#"}

    def card(self, content: CardContent, faults: list[tuple[Node, list[str]]]) -> str:
        chips = (
            [self._norm(bar.label, bar.size, **self._anchor("grad", bar.node))]
            if (bar := content.brief)
            else []
        )
        parts = [_heading(content.title, content.aside, content.path, *chips)]
        if content.bars:
            parts.append(self._bars(content))
        rows = [
            row for label, node in content.tensors if (row := self._tensor(label, node, content))
        ]
        if rows:
            parts.append(table(rows, cellspacing=2, cellpadding=0))
        if content.remark:
            parts.append(table([[cell(text(content.remark, 11, GREY))]], cellpadding=2))
        if faults:
            parts.append(
                table([cell(_alarm(*f), **self._anchor("fault", node))] for node, f in faults)
            )
        return _frame(parts, ALARM, 2) if faults and not self.anchored else _frame(parts)

    def constant(self, constant: Input) -> str:
        parts = [_heading(constant.name or "input", dimensions(constant.shape))]
        if constant.value is not None and 0 < constant.value.size <= TINY:
            parts.append(self._numbers("data", constant.value))
        return _frame(parts, fill=PALE)

    def _tensor(self, label: str, node: Node, content: CardContent) -> list[str]:
        """A row of a card: numbers, or else a shape, a heat map and a norm."""
        value, gradients = self.record.values.get(node), self.record.gradients(node)
        row = [cell(text(shortened(label)), align="left", cellpadding=2)] if label else []
        on_grad = [self._anchor("grad", node) for _ in range(3)]
        if 0 in node.shape:
            return row
        if value is not None and (value.size == 1 or (content.in_full and value.size <= TINY)):
            row.append(cell(self._numbers("data", value), **self._anchor("data", node)))
            for gradient, anchor in zip(gradients, on_grad, strict=False):
                row.append(cell(self._numbers(*gradient), **anchor))
            return row
        if label:
            row.append(cell(text(dimensions(node.shape), 11, GREY), align="left", cellpadding=2))
        if gradients:
            both = [
                self._heat_map(gradients[0].array),
                self._norm(f"‖{gradients[0].caption}‖", norm(gradients[0].array)),
            ]
            row.append(cell(table([both]), align="right", **on_grad[0]))
        return row

    def _numbers(self, caption: str, array: Array) -> str:
        def colours(number: float) -> tuple[str, str]:
            neutral = caption == "data" and (math.isfinite(number) or (self.masks and number < 0))
            return (PALE, INK) if neutral else self.scale.colours(abs(number))

        self.captions.add(caption)
        if array.size == 1:
            fill, ink = colours(number := array.item())
            both = [cell(text(caption, 10, ink)), cell(text(f"{written(number)} ", 13, ink))]
            return table([both], bgcolor=fill, cellpadding=3)
        width = min(array.size, LONGEST_ROW) if array.ndim == 1 else array.shape[-1]
        cells = []
        for number in np.ravel(array).tolist():
            fill, ink = colours(number)
            words = text(f" {written(number, 3)}", 11, ink)
            cells.append(cell(words, bgcolor=fill, align="right", cellpadding=3))
        rows = [cells[start : start + width] for start in range(0, len(cells), width)]
        if array.ndim > 2 or width != array.shape[-1]:
            caption += f" {dimensions(array.shape)}"
        return table([[cell(text(caption, 10, GREY), colspan=width)], *rows])

    def _norm(self, label: str, size: float, **anchor: object) -> str:
        self.captions.add(".grad" if ".grad" in label else "grad")
        fill, ink = self.scale.colours(size)
        caption = cell(text(label, 10, ink), align="left")
        number = cell(text(written(size, 3), 12, ink), align="right", width=50)
        return cell(table([[caption, number]], bgcolor=fill, cellpadding=3), **anchor)

    def _heat_map(self, array: Array) -> str:
        self.has_heat_maps = True
        grid = heat_map(array)
        width, height = 60 // grid.shape[1], 20 // len(grid)
        rows = [
            [patch(blend(HEAT, x) if math.isfinite(x) else ALARM, width, height) for x in row]
            for row in grid.tolist()
        ]
        size = {"width": width * grid.shape[1] + 2, "height": height * len(grid) + 2}
        return cell(table(rows, border=1, color=BORDER, fixedsize="true", **size), width=68)

    def _bars(self, content: CardContent) -> str:
        self.captions.add(".grad" if ".grad" in content.measure else "grad")
        rows = [[cell(), cell(text(content.measure, 11, GREY), align="left")]]
        for label, size, node, ops in content.bars:
            length = 4 + round(LONGEST_BAR * self.scale.place(size))
            bar = patch(self.scale.colours(size)[0], length, 14, border=1, color=BORDER)
            rest = LONGEST_BAR + 64 - length
            number = cell(text(f" {written(size, 2)}", 12), align="left", width=rest)
            name = cell(
                text(f"{shortened(label)} ", 12, GREY), align="right", **self._anchor("block", *ops)
            )
            rows.append([name, cell(table([[bar, number]]), **self._anchor("grad", node))])
        return table(rows, cellspacing=1)

    def legend(self, notes: list[str]) -> str:
        """The colour scale and the notes. Call it last: it explains only what was used."""
        rows = [[cell(height=8)]]
        if self.sizes:
            rows.append([cell(self._ramp())])
        if self.has_heat_maps:
            notes = ["Heat maps show where a gradient is large within its tensor.", *notes]
        if ".grad" in self.captions:
            notes = [*notes, ".grad is what a tensor holds now, which may sum several passes."]
        if notes:
            lines = [row for note in notes for row in _lines(note, 11, GREY, 72)]
            rows.append([cell(table(lines))])
        return f"<{table(rows, cellspacing=3)}>"

    def _ramp(self) -> str:
        low, high = self.scale.low, self.scale.high
        stride = math.ceil((high - low) / 6)
        cells = [cell(text("gradient size, log scale ", 11, GREY), align="right")]
        for power in reversed(range(high, low - 1, -stride)):
            fill, ink = shade((power - low) / (high - low))
            label = written(10.0**power) if abs(power) < 3 else f"1e{power}"
            cells.append(cell(text("≤" * (power == low) + label, 11, ink), bgcolor=fill, width=40))
        return table([cells], cellpadding=3)
