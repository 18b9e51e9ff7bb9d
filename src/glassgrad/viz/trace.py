"""What `watch` has measured, as numbers, as a report and as a plot."""

import math
import os
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from glassgrad.extras import require
from glassgrad.geometry import Array
from glassgrad.viz.diagnosis import diagnose
from glassgrad.viz.figures import literal, new_figure
from glassgrad.viz.markup import printable
from glassgrad.viz.numbers import ALARM, counted, written

MOST_STEPS = 256
MOST_IN_LEGEND = 12
PANELS = {
    "gradient": "norm of the gradient",
    "update": "size of the update / size of the weights",
    "spread": "standard deviation of the activations",
    "dead": "dead (solid) or saturated (dashed) units",
}


@dataclass(slots=True)
class Reading:
    """One layer at one step. NaN is what was not measured."""

    gradient: float = 0.0
    update: float = math.nan
    spread: float = math.nan
    dead: float = math.nan
    saturated: float = math.nan
    size: float = math.nan  # of the weights
    is_trained: bool = False
    has_matrix: bool = False
    is_still: bool = False  # no weight has ever been seen to move


class Trace:
    """For each layer with weights, five series over `steps`: `trace["fc1 (Linear)"]["gradient"]`.

    The others are "update", "spread", "dead" and "saturated". At most 256 evenly spaced steps are
    kept, however long the run.
    """

    def __init__(self) -> None:
        self._kept: dict[int, tuple[float, dict[str, Reading]]] = {}
        self._stride = 1

    def wants(self, step: int) -> bool:
        return step % self._stride == 0

    def add(self, step: int, loss: float, readings: dict[str, Reading]) -> None:
        self._kept[step] = loss, readings
        if len(self._kept) > MOST_STEPS:
            self._stride *= 2
            self._kept = {step: kept for step, kept in self._kept.items() if self.wants(step)}

    @property
    def steps(self) -> Array:
        """The steps that were kept, counted from 0."""
        return np.array([*self._kept], int)

    @property
    def layers(self) -> list[str]:
        """Each layer's path and class, in the order in which they ran."""
        return [*{name: None for _, readings in self._kept.values() for name in readings}]

    def __getitem__(self, layer: str) -> dict[str, Array]:
        if layer not in self.layers:
            raise KeyError(f"{layer!r} is none of the layers {self.layers}.")
        return self._series(layer, [*PANELS, "saturated"])

    def _series(self, layer: str, names: Iterable[str]) -> dict[str, Array]:
        readings = [kept.get(layer) for _, kept in self._kept.values()]
        return {
            name: np.array([getattr(reading, name, math.nan) for reading in readings], float)
            for name in names
        }

    @property
    @np.errstate(all="ignore")
    def findings(self) -> list[str]:
        """What looks wrong, in which layer and from when. Empty for a healthy run."""
        losses = np.array([loss for loss, _ in self._kept.values()])
        series = {layer: self._series(layer, Reading.__slots__) for layer in self.layers}
        return [*map(printable, diagnose(self.steps, losses, series))]

    def __repr__(self) -> str:
        if not self._kept:
            return "No backward() has gone through the model in this thread yet."
        rows = [["layer", *PANELS, "saturated"]]
        for layer in self.layers:
            latest = [series[-1] for series in self[layer].values()]
            cells = [*(written(x, 2) for x in latest[:3]), *(f"{x:.0%}" for x in latest[3:])]
            rows.append([printable(layer), *(c if c[:3].lower() != "nan" else "" for c in cells)])
        width = max(len(row[0]) for row in rows)
        table = [
            (name.ljust(width) + "".join(c.rjust(11) for c in rest)).rstrip()
            for name, *rest in rows
        ]
        heading = f"{counted(len(rows) - 1, 'layer')} at step {self.steps[-1]:,}:"
        return "\n".join([heading, *table, "", *(self.findings or ["Nothing looks wrong."])])

    def plot(self, path: str | os.PathLike[str] | None = None) -> Figure:
        """A line for each layer in four panels, under the findings. It is saved if given a path."""
        if not self._kept:
            raise ValueError(repr(self))
        layers, figure = self.layers, new_figure(10, 6.5)
        colours = require("matplotlib", "plot").colormaps["turbo"](
            np.linspace(0.05, 0.95, len(layers))
        )
        panels: Any = figure.subplots(2, 2, sharex=True)
        for layer, colour in zip(layers, colours, strict=True):
            series, look = self[layer], {"color": colour, "linewidth": 1}
            for axes, name in zip(panels.flat, PANELS, strict=True):
                values = (
                    series[name]
                    if name == "dead"
                    else np.where(series[name] > 0, series[name], np.nan)
                )
                axes.plot(self.steps, values, marker="." * (len(self.steps) < 10), **look)
            panels[1, 1].plot(self.steps, series["saturated"], "--", **look)
        for axes, (name, title) in zip(panels.flat, PANELS.items(), strict=True):
            measured = any(np.isfinite(line.get_ydata()).any() for line in axes.lines)
            axes.set(title=title, yscale="log" if measured and name != "dead" else "linear")
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.3)
        panels[1, 1].set_yticks(np.linspace(0, 1, 5), ["0", "25%", "50%", "75%", "100%"])
        panels[1, 1].set_ylim(-0.03, 1.03)
        for axes in panels[1]:
            axes.set_xlabel("step")
        named = (
            np.linspace(0, len(layers) - 1, min(len(layers), MOST_IN_LEGEND)).round().astype(int)
        )
        lines = [panels[0, 0].lines[at] for at in named]
        figure.legend(
            lines, [literal(layers[at]) for at in named], loc="outside right center", frameon=False
        )
        if findings := self.findings:
            text = "\n".join(textwrap.fill(literal(finding), 125) for finding in findings)
            figure.suptitle(text, x=0.01, ha="left", color=ALARM, size=10)
        if path is not None:
            figure.savefig(path)
        return figure
