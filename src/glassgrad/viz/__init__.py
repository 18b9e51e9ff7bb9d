"""Pictures of graphs, gradients, filters and feature maps."""

from glassgrad.viz.capturing import capture
from glassgrad.viz.drawing import Drawing, draw
from glassgrad.viz.plots import plot_feature_maps, plot_filters, plot_gradient_flow
from glassgrad.viz.trace import Trace
from glassgrad.viz.watching import watch

__all__ = [
    "Drawing",
    "Trace",
    "capture",
    "draw",
    "plot_feature_maps",
    "plot_filters",
    "plot_gradient_flow",
    "watch",
]
