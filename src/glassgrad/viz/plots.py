"""Plots of a model's gradients, filters and feature maps. Each returns a matplotlib Figure."""

import math
from contextlib import ExitStack
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from glassgrad.engine import unwrap
from glassgrad.extras import require
from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import as_tensor
from glassgrad.viz.figures import literal, new_figure
from glassgrad.viz.numbers import ALARM, GREY, dimensions, norm

MOST_TICKS = 40
MOST_FILTERS = 256
MOST_KINDS = 6
MARKERS = "osD^vP"
SIGNED = "RdBu_r"
# A flattened image may have more values than its strip has pixels.
STRIP: dict[str, Any] = {"aspect": "auto", "interpolation": "antialiased"}


def _signed(arrays: Array) -> dict[str, Any]:
    """Options of `imshow` that make 0 white, positive red, negative blue and NaN black."""
    limit = float(np.abs(arrays[np.isfinite(arrays)]).max(initial=0)) or 1
    colours = require("matplotlib", "plot").colormaps[SIGNED].with_extremes(bad="black")
    return {"cmap": colours, "vmin": -limit, "vmax": limit, "interpolation": "nearest"}


def plot_gradient_flow(model: Any) -> Figure:
    """The norm of each parameter's `.grad`, layer by layer, on a log scale.

    Gradients that such a scale cannot show (zero, missing, NaN) are marked along the bottom.
    """
    parameters = {path: p for path, p in model.named_parameters() if p.requires_grad}
    if all(parameter.grad is None for parameter in parameters.values()):
        raise ValueError("No parameter has a gradient. Plot after backward(), before zero_grad().")
    layers: dict[str, int] = {}
    series: dict[str, list[tuple[int, float]]] = {}
    marks: dict[int, str] = {}
    for path, parameter in parameters.items():
        layer, _, kind = path.rpartition(".")
        if not layer or kind.isdigit() or (kind not in series and len(series) >= MOST_KINDS - 1):
            layer, kind = path, "parameter"
        at = layers.setdefault(layer, len(layers))
        size = None if parameter.grad is None else norm(unwrap(parameter.grad))
        if size and math.isfinite(size):
            series.setdefault(kind, []).append((at, size))
        else:
            fault = "no gradient" if size is None else "zero" if size == 0 else "NaN or infinite"
            marks[at] = f"{marks[at]}, {kind}: {fault}" if at in marks else f"{kind}: {fault}"

    figure = new_figure(min(5 + 0.15 * len(layers), 11), 4)
    axes = figure.subplots()
    lines = [
        axes.plot(*zip(*points, strict=True), marker=marker, markersize=5, linewidth=1)[0]
        for marker, points in zip(MARKERS, series.values(), strict=False)
    ]
    if lines:
        axes.legend(lines, [*map(literal, series)], loc="upper left", bbox_to_anchor=(1, 1))
    for at, mark in marks.items():
        place: dict[str, Any] = {
            "transform": axes.get_xaxis_transform(),
            "rotation": 90,
            "ha": "center",
        }
        axes.text(at, 0.02, literal(mark), color=ALARM, size=8, **place)
    stride = math.ceil(len(layers) / MOST_TICKS)
    labels = [*map(literal, layers)][::stride]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if max(map(len, labels)) > 3 else {}
    axes.set_xticks(range(0, len(layers), stride), labels, **slant)
    axes.set(yscale="log", xlim=(-0.5, len(layers) - 0.5))
    axes.set(title="Gradient flow", xlabel="layer", ylabel="norm of .grad")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    return figure


def plot_filters(layer: Any) -> Figure:
    """The filters of a convolution, or of a weight of shape (filters, channels, height, width).

    Filters on one channel are signed maps, and on three are colour images. Otherwise each
    filter is a column with a row for each of its first 8 channels.
    """
    weight = getattr(layer, "weight", layer)
    if len(getattr(weight, "shape", ())) != 4:
        given = getattr(weight, "shape", type(layer).__name__)
        raise ValueError(
            "plot_filters needs a Conv2d, or a weight of shape (filters, channels, height, width), "
            f"not {given}. Pass one layer of the model, such as model[0]."
        )
    filters = np.asarray(unwrap(weight), float)
    count, channels = filters.shape[:2]
    look = _signed(filters)
    if channels in (1, 3):
        shown = filters[:MOST_FILTERS]
        colour = np.nan_to_num(0.5 + shown.transpose(0, 2, 3, 1) / (2 * look["vmax"])).clip(0, 1)
        tiles = colour if channels == 3 else shown[:, 0]
        columns = min(len(tiles), 8 if len(tiles) <= 64 else 16)
        title = f"{count} filters" if len(shown) == count else f"{len(shown)} of {count} filters"
    else:
        shown = filters[:16, :8]
        tiles, columns = shown.swapaxes(0, 1).reshape(-1, *shown.shape[2:]), len(shown)
        title = f"{columns} of {count} filters across, {shown.shape[1]} of {channels} channels down"

    rows = math.ceil(len(tiles) / columns)
    side = 1 if columns <= 8 else 0.55
    figure = new_figure(max(side * columns + 1, 5), side * rows + 0.8)
    axes = figure.subplots()
    for number, tile in enumerate(tiles):
        row, column = divmod(number, columns)
        image = axes.imshow(tile, extent=(column, column + 0.88, row + 0.88, row), **look)
    axes.set(xlim=(0, columns - 0.12), ylim=(rows - 0.12, 0), title=title)
    axes.set_aspect(filters.shape[2] / filters.shape[3])
    axes.set_axis_off()
    if channels != 3:
        figure.colorbar(image, ax=axes, label="weight")
    return figure


def plot_feature_maps(model: Any, image: Any, channels: int = 8) -> Figure:
    """One image, of shape (channels, height, width), after each layer up to the flattening.

    A row shows a layer's first `channels` maps on one colour scale. The model runs in evaluation
    mode and is left as it was.
    """
    x = as_tensor(image)
    if x.ndim not in (2, 3, 4) or (x.ndim == 4 and len(x) != 1):
        raise ValueError(
            f"plot_feature_maps needs one image of shape (channels, height, width), not {x.shape}. "
            "Of a batch, pass images[0]."
        )
    if channels < 1:
        raise ValueError(f"channels must be 1 or more, not {channels}.")
    stages = _stages(model, x.reshape((1,) * (4 - x.ndim) + x.shape))
    columns = min(channels, max(len(maps) for _, maps in stages if maps.ndim == 3))
    heights = [1 if maps.ndim == 3 else 0.6 for _, maps in stages]
    figure = new_figure(columns + 2.8, sum(heights) + 0.2)
    grid = figure.add_gridspec(
        len(stages), columns + 1, height_ratios=heights, width_ratios=[1] * columns + [0.08]
    )
    for row, (name, maps) in enumerate(stages):
        flat = maps.ndim == 1
        look = _signed(maps if flat else maps[:columns])
        for column, tile in enumerate([maps[None]] if flat else maps[:columns]):
            axes = figure.add_subplot(grid[row, :columns] if flat else grid[row, column])
            shown = axes.imshow(tile, **look | (STRIP if flat else {}))
            axes.set(xticks=[], yticks=[])
            axes.spines[:].set_color(GREY)
            if column == 0:
                label = f"{literal(name)}\n{dimensions(maps.shape)}"
                axes.set_ylabel(label, rotation=0, ha="right", va="center")
        figure.colorbar(shown, cax=figure.add_subplot(grid[row, -1])).ax.tick_params(labelsize=7)
    return figure


def _stages(model: Any, x: Tensor) -> list[tuple[str, Array]]:
    """The input, and the output of each layer that changes it, until the maps are flattened."""
    stages = [("input", unwrap(x)[0])]
    paths = {id(layer): path for path, layer in model.named_modules()}

    def note(layer: Any, inputs: tuple[Any, ...], out: Any) -> None:
        if not isinstance(out, Tensor) or stages[-1][1].ndim == 1:
            return
        given = inputs[0] if inputs and isinstance(inputs[0], Tensor) else out
        if given.ndim == 2 and given.numel() == stages[-1][1].size:
            stages.append(("flattened", unwrap(given)[0]))  # by a function, not by a layer
        elif 4 in (given.ndim, out.ndim) and out.ndim in (2, 4):
            maps = unwrap(out)[0]
            if not np.array_equal(maps, stages[-1][1]):
                stages.append((f"{paths[id(layer)]} {type(layer).__name__}", maps))

    with ExitStack() as hooks, model._evaluating():
        for layer in model.modules():
            if next(layer.children(), None) is None:
                hooks.enter_context(layer.register_forward_hook(note))
        model(x)
    return stages
