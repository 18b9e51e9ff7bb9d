"""Pictures of graphs, gradients, filters and feature maps."""

from glassgrad.viz.capturing import capture
from glassgrad.viz.drawing import Drawing, draw

__all__ = ["Drawing", "capture", "draw"]
