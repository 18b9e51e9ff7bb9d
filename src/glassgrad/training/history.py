"""`History`: what `fit` measured in each epoch."""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Any

from glassgrad.extras import require
from glassgrad.viz.figures import new_figure


class History(dict[str, list[float]]):
    """One number an epoch under each name: "loss", "val_loss", the metrics likewise, and "lr".

    `best_epoch` is the first epoch with the lowest validation loss, counted from 1, or None.
    """

    best_epoch: int | None = None

    @property
    def epochs(self) -> int:
        """How many epochs have run."""
        return len(self.get("loss", ()))

    def _add(self, results: Mapping[str, float]) -> None:
        lowest = self["val_loss"][self.best_epoch - 1] if self.best_epoch else math.inf
        for name, value in results.items():
            self.setdefault(name, []).append(value)
        if results.get("val_loss", math.inf) < lowest:
            self.best_epoch = self.epochs

    def plot(self, path: str | PathLike[str] | None = None) -> Any:
        """Draw the loss and each metric by epoch. Returns the figure, and saves it to `path`."""
        names = [name for name in self if name != "lr" and not name.startswith("val_")]
        figure = new_figure(4.5 * len(names), 3.2)
        [panels] = figure.subplots(1, len(names), squeeze=False)
        epochs = range(1, self.epochs + 1)
        for name, panel in zip(names, panels, strict=True):
            for key, label in (name, "training"), (f"val_{name}", "validation"):
                if key in self:
                    panel.plot(epochs, self[key], marker=".", label=label)
            if self.best_epoch:
                panel.axvline(self.best_epoch, color="grey", linestyle=":", label="best epoch")
            panel.set_xlabel("epoch")
            panel.set_ylabel(name, parse_math=False)
            panel.locator_params(axis="x", integer=True)
        panels[0].legend()
        if path is not None:
            figure.savefig(path)
            require("matplotlib.pyplot", "plot").close(figure)
        return figure
