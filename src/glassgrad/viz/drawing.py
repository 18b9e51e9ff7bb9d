"""`draw`, and the drawing that it returns."""

import os
import struct
import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from glassgrad.tensors import Tensor
from glassgrad.viz.arranging import arrange
from glassgrad.viz.faults import find_faults
from glassgrad.viz.folding import Folding
from glassgrad.viz.layers import Layers
from glassgrad.viz.picture import Picture
from glassgrad.viz.record import Record
from glassgrad.viz.rendering import render
from glassgrad.viz.steps import Inline, page

FORMATS = ("svg", "png", "pdf", "dot", "html")
FEWEST_NODES = 5
LARGEST_PNG = 32766
_FINDINGS = ("slope of", "expected", "actual")  # the lines of a checker's error that are drawn


class Drawing:
    """A graph with the numbers that it had when it was drawn. Jupyter shows it inline.

    `source` is its DOT text.
    """

    def __init__(self, picture: Picture) -> None:
        self._picture = picture
        self._graph = picture.graph()
        self.source: str = self._graph.source

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write an .svg, .png, .pdf or .dot file, or an .html page that steps through the graph."""
        path = Path(path)
        kind = path.suffix.lower().removeprefix(".")
        if kind not in FORMATS:
            raise ValueError(f"Cannot save {str(path)!r}. End the name in .{', .'.join(FORMATS)}.")
        path.write_bytes(self._as(kind))
        return path

    def _as(self, kind: str) -> bytes:
        if kind == "dot":
            return self.source.encode()
        if kind == "html":
            return page(self._picture).encode()
        graph = self._graph.copy()
        if kind == "png":
            graph.attr(dpi="144")
        image = render(graph.source, kind)
        # A PNG's header has its width and height.
        if kind == "png" and max(struct.unpack(">2I", image[16:24])) >= LARGEST_PNG:
            warnings.warn(
                f"The PNG had to be shrunk to {LARGEST_PNG + 1:,} pixels, the most that Graphviz "
                "draws. Save it as .svg or .pdf to read it.",
                stacklevel=3,
            )
        return image

    @property
    def steps(self) -> Inline:
        """The page that steps through the graph, for the end of a notebook's cell."""
        return Inline(page(self._picture))

    def _repr_svg_(self) -> str:
        svg = self._as("svg").decode()
        return '<svg style="max-width:100%;height:auto"' + svg.partition("<svg")[2]

    def __repr__(self) -> str:
        return f"<Drawing of {len(self._picture.record.nodes):,} nodes: save() it to see it>"


def draw(
    output: Tensor | Sequence[Any] | Mapping[str, Any] | Exception,
    *more: Any,
    model: Any = None,
    depth: int | None = None,
    expand: str | Iterable[str] = (),
    primitives: bool = False,
    fold: bool = True,
    max_nodes: int = 150,
    horizontal: bool | None = None,
) -> Drawing:
    """Draw the graph behind `output`: one tensor or several, or an error of the gradient checker.

    Call it after `backward()` and before `zero_grad()` to see gradients.

    Args:
        more: further outputs, and last the model if it is not given by name.
        model: gives layers and parameters their paths. By default, the outermost layers called.
        depth: how many levels of modules to open. By default, as many as read well.
        expand: paths or class names of modules or layers to open, whatever the depth.
        primitives: show the ops inside layers.
        fold: in a crowded picture, make one node of a run of like blocks.
        max_nodes: beyond this many, modules close and then the middle is elided.
        horizontal: run left to right. By default, short graphs without layers do.

    >>> a = Tensor(3.0, requires_grad=True, name="a")
    >>> loss = a * a
    >>> loss.backward()
    >>> draw(loss).source.startswith("digraph")
    True
    """
    if more and model is None and not isinstance(more[-1], Tensor | list | tuple):
        more, model = more[:-1], more[-1]
    record = Record(_outputs([output, *more]))
    _check(model, depth, max_nodes)
    layers = Layers(record.nodes, model, primitives)
    faults = find_faults(record, getattr(output, "blamed", None))
    folding = Folding(
        record, layers, [expand] if isinstance(expand, str) else [*expand], primitives
    )
    arrangement = arrange(folding, depth, fold, max_nodes, set(faults))
    notes = arrangement.notes
    if isinstance(output, Exception):
        headline, *lines = [line.strip() for line in str(output).partition("\n\n")[0].split("\n")]
        notes += [headline, *(line for line in lines if line.startswith(_FINDINGS))]
    elif not record.went_back:
        notes.append("No gradients yet: call backward() first.")
    elif any(call.gone for call in layers.calls.values()) and not all(
        record.gradient(node) for node in record.nodes if node.op is None
    ):
        notes.append("The model is gone, and its .grad with it: keep it in a variable.")
    elif not all(map(record.gradient, layers.parameters)):
        notes.append("Some .grad are None: draw before zero_grad(), or use gg.capture().")
    return Drawing(Picture(record, layers, arrangement, faults, horizontal, max_nodes))


def _tensors_in(given: Any) -> list[Tensor]:
    if isinstance(given, list | tuple | Mapping):
        parts = given.values() if isinstance(given, Mapping) else given
        return [tensor for part in parts if part is not None for tensor in _tensors_in(part)]
    tensor = getattr(given, "output", None) if isinstance(given, Exception) else given
    if not isinstance(tensor, Tensor):
        raise TypeError(
            "draw needs a tensor, such as a loss, or a gradient checker's error that holds one, "
            f"not {type(given).__name__}."
        )
    return [tensor]


def _outputs(given: list[Any]) -> list[Tensor]:
    """Those that have a graph. A model may give others beside them, such as indices."""
    tensors = _tensors_in(given)
    if not any(tensor.requires_grad for tensor in tensors):
        label = tensors[0]._label if tensors else "An empty output"
        raise ValueError(
            f"{label} has no graph to draw. Make the inputs with "
            "requires_grad=True, and compute it outside no_grad() without detach() or .numpy()."
        )
    return [tensor for tensor in tensors if tensor.requires_grad]


def _check(model: Any, depth: int | None, max_nodes: int) -> None:
    if model is not None and not hasattr(model, "named_modules"):
        raise TypeError(f"model must be an nn.Module, not {type(model).__name__}.")
    if depth is not None and depth < 0:
        raise ValueError(f"depth must be 0 or more, not {depth}.")
    if max_nodes < FEWEST_NODES:
        raise ValueError(f"max_nodes must be {FEWEST_NODES} or more, not {max_nodes}.")
