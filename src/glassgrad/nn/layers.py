"""Layers with weights: dense, convolutional and embedding."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from glassgrad.nn import functional as F
from glassgrad.nn.functional.checks import Ints, per_side
from glassgrad.nn.module import Module, Parameter
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.conversion import float32
from glassgrad.tensors.core.random import rng
from glassgrad.tensors.core.tensor import wrap


def initial(shape: tuple[int, ...], fan_in: int) -> Tensor:
    """PyTorch's default: uniform within 1 / sqrt(fan_in).

    In memory the first dimension comes last and the second next to last, as products read them.
    """
    if min(shape) < 0:
        raise ValueError(f"A layer cannot have a weight of shape {shape}.")
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    order = (*range(2, len(shape)), 1, 0)[-len(shape) :]
    values = rng().random([shape[axis] for axis in order], float32) * (2 * bound) - bound
    return wrap(values.transpose(np.argsort(order)))


def takes_dtype[I: Callable[..., None]](init: I) -> I:
    """Let a layer's `__init__` take `device=` and `dtype=`, as PyTorch's do."""

    @functools.wraps(init)
    def build(
        layer: Module, *args: Any, device: Any = None, dtype: Any = None, **options: Any
    ) -> None:
        init(layer, *args, **options)
        if device is not None or dtype is not None:
            layer.to(device=device, dtype=dtype)

    return cast(I, build)


class _Affine(Module):
    def __init__(self, shape: tuple[int, ...], outputs: int, bias: bool) -> None:
        fan_in = math.prod(shape[1:])
        self.weight = Parameter(initial(shape, fan_in))
        self.bias = Parameter(initial((outputs,), fan_in)) if bias else None

    def reset_parameters(self) -> None:
        """Draw new initial weights."""
        for p in self.weight, self.bias:
            if p is not None:
                p.detach().copy_(initial(p.shape, math.prod(self.weight.shape[1:])))


class Linear(_Affine):
    """The dense layer: from (..., in_features) to (..., out_features)."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: Any = None,
    ) -> None:
        self.in_features, self.out_features = in_features, out_features
        super().__init__((out_features, in_features), out_features, bias)
        self.to(device=device, dtype=dtype)

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _Convolution(_Affine):
    _sides = 2
    _transposed = False
    padding_mode = "zeros"

    @takes_dtype
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        if padding_mode != self.padding_mode:
            self.padding_mode = padding_mode
        if (
            min(groups, in_channels, out_channels) < 1
            or in_channels % groups
            or out_channels % groups
        ):
            raise ValueError(
                f"{in_channels} input and {out_channels} output channels cannot be divided into "
                f"{groups} groups."
            )
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size = per_side(kernel_size, "kernel_size", 1, self._sides)
        self.stride = per_side(stride, "stride", 1, self._sides)
        self.padding = (
            padding if isinstance(padding, str) else per_side(padding, "padding", 0, self._sides)
        )
        self.dilation = per_side(dilation, "dilation", 1, self._sides)
        self.groups = groups
        first, second = (out_channels, in_channels)[:: -1 if self._transposed else 1]
        super().__init__((first, second // groups, *self.kernel_size), out_channels, bias)

    def _convolve(self, function: Callable[..., Tensor], x: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            spans = (np.array(self.kernel_size) - 1) * self.dilation
            ends = [spans // 2, spans - spans // 2] if padding == "same" else [padding, padding]
            x, padding = F.pad(x, np.transpose(ends)[::-1].ravel().tolist(), self.padding_mode), 0
        return function(x, self.weight, self.bias, self.stride, padding, self.dilation, self.groups)


class Conv1d(_Convolution):
    """Convolution of (N, in_channels, length)."""

    _sides = 1

    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv1d, x)


class Conv2d(_Convolution):
    """Convolution of (N, in_channels, H, W). `padding` may also be "same" or "valid"."""

    def forward(self, x: Tensor) -> Tensor:
        return self._convolve(F.conv2d, x)


class ConvTranspose2d(_Convolution):
    """The transpose of `Conv2d`, which makes images larger."""

    _transposed = True
    padding: tuple[int, int]

    @takes_dtype
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Ints = 1,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias
        )
        self.output_padding = per_side(output_padding, "output_padding", 0)

    def forward(self, x: Tensor) -> Tensor:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return F.conv_transpose2d(x, self.weight, self.bias, *settings)


class Embedding(Module):
    """A table with a learned vector for each integer. The one at `padding_idx` stays zero."""

    @takes_dtype
    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None
    ) -> None:
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = Parameter(self._table())

    @classmethod
    def from_pretrained(
        cls, embeddings: Tensor, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer with a copy of this (rows, size) table, which is trained unless `freeze`."""
        if embeddings.ndim != 2:
            raise ValueError(f"from_pretrained needs a matrix, not shape {embeddings.shape}.")
        layer = cls(len(embeddings), embeddings.shape[1], padding_idx)
        layer.weight = Parameter(embeddings, requires_grad=not freeze)
        return layer

    def _table(self) -> Tensor:
        table = rng().standard_normal((self.num_embeddings, self.embedding_dim), float32)
        if self.padding_idx is not None:
            table[self.padding_idx] = 0
        return wrap(table)

    def reset_parameters(self) -> None:
        """Draw new initial vectors."""
        self.weight.detach().copy_(self._table())

    def forward(self, indices: Tensor) -> Tensor:
        return F.embedding(indices, self.weight, self.padding_idx)
