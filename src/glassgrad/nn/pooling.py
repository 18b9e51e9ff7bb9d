"""Layers that resize or reshape feature maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from glassgrad.nn import functional as F
from glassgrad.nn.functional.checks import Ints
from glassgrad.nn.module import Module
from glassgrad.tensors import Tensor
from glassgrad.tensors.functions import shaping


@dataclass(eq=False, repr=False)
class _MaxPool(Module):
    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    dilation: Ints = 1
    ceil_mode: bool = field(default=False, kw_only=True)


class MaxPool1d(_MaxPool):
    """The largest value in each window of (N, C, length)."""

    def forward(self, x: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.dilation, self.ceil_mode
        return F.max_pool1d(x, self.kernel_size, *settings)


@dataclass(eq=False, repr=False)
class MaxPool2d(_MaxPool):
    """The largest value in each window. The stride is the window's size unless given."""

    return_indices: bool = False

    def forward(self, x: Tensor) -> Any:
        settings = self.stride, self.padding, self.dilation, self.ceil_mode, self.return_indices
        return F.max_pool2d(x, self.kernel_size, *settings)


@dataclass(eq=False, repr=False)
class MaxUnpool2d(Module):
    """Puts values back at the indices that `MaxPool2d(return_indices=True)` gave."""

    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0

    def forward(
        self, x: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        return F.max_unpool2d(x, indices, self.kernel_size, self.stride, self.padding, output_size)


@dataclass(eq=False, repr=False)
class AvgPool2d(Module):
    """The mean of each window. The stride is the window's size unless given."""

    kernel_size: Ints
    stride: Ints | None = None
    padding: Ints = 0
    ceil_mode: bool = False
    count_include_pad: bool = True

    def forward(self, x: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.ceil_mode, self.count_include_pad
        return F.avg_pool2d(x, self.kernel_size, *settings)


@dataclass(eq=False, repr=False)
class AdaptiveAvgPool2d(Module):
    """Averages maps of any size down to `output_size`."""

    output_size: int | Sequence[int | None]

    def forward(self, x: Tensor) -> Tensor:
        return F.adaptive_avg_pool2d(x, self.output_size)


@dataclass(eq=False, repr=False)
class Flatten(Module):
    """Makes each image of a batch a vector: row by row, map after map."""

    start_dim: int = 1
    end_dim: int = -1

    def forward(self, x: Tensor) -> Tensor:
        return shaping.flatten(x, self.start_dim, self.end_dim)


@dataclass(eq=False, repr=False)
class Unflatten(Module):
    """Splits one dimension into several, such as a vector into feature maps."""

    dim: int
    unflattened_size: Sequence[int]

    def forward(self, x: Tensor) -> Tensor:
        return shaping.unflatten(x, self.dim, self.unflattened_size)


@dataclass(eq=False, repr=False)
class Upsample(Module):
    """Resizes maps to `size`, or by `scale_factor`. See `functional.interpolate`."""

    size: Ints | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: str = "nearest"
    align_corners: bool | None = None

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners)


@dataclass(eq=False, repr=False)
class PixelShuffle(Module):
    """Trades channels for resolution. See `functional.pixel_shuffle`."""

    upscale_factor: int

    def forward(self, x: Tensor) -> Tensor:
        return F.pixel_shuffle(x, self.upscale_factor)
