"""New matplotlib figures."""

from functools import partial
from typing import Any

lazy from matplotlib.figure import Figure

from glassgrad.extras import require
from glassgrad.viz.markup import printable


def literal(name: str) -> str:
    """matplotlib would set what lies between two dollar signs as mathematics."""
    return printable(name).replace("$", r"\$")


def new_figure(width: float, height: float) -> Figure:
    """A figure of pyplot's, which a notebook shows once whether or not it ends the cell."""
    pyplot = require("matplotlib.pyplot", "plot")
    figure: Figure = pyplot.figure(figsize=(width, height), layout="constrained")
    vars(figure)["_repr_mimebundle_"] = partial(_shown, figure)
    return figure


def _shown(figure: Figure, **options: Any) -> None:
    """The notebook is showing the figure as a value. If open, it would be shown again."""
    pyplot = require("matplotlib.pyplot", "plot")
    if "inline" in pyplot.get_backend():
        pyplot.close(figure)
