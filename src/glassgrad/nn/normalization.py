"""Layers that standardise their input."""

from collections.abc import Sequence

from glassgrad.nn import functional as F
from glassgrad.nn import init
from glassgrad.nn.functional.checks import ONE_EXAMPLE, check_channels, running_layer
from glassgrad.nn.functional.windows import batched, unbatched
from glassgrad.nn.layers import takes_dtype
from glassgrad.nn.module import Module, Parameter
from glassgrad.ops.variants import Untracked
from glassgrad.tensors import Tensor
from glassgrad.tensors.core import views
from glassgrad.tensors.core.tensor import as_floats
from glassgrad.tensors.functions.arguments import to_shape
from glassgrad.tensors.functions.creation import ones, tensor, zeros

_counted = Untracked(lambda seen: seen + 1, "count_batch")


def _fill(tensors: Sequence[Tensor | None], values: Sequence[float]) -> None:
    for part, value in zip(tensors, values, strict=True):
        if part is not None:
            init.constant_(part, value)


class _ByChannel(Module):
    running_mean: Tensor | None
    running_var: Tensor | None
    num_batches_tracked: Tensor | None

    @takes_dtype
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight = Parameter(ones(num_features)) if affine else None
        self.bias = Parameter(zeros(num_features)) if affine else None
        for name, start in (
            ("running_mean", zeros(num_features)),
            ("running_var", ones(num_features)),
            ("num_batches_tracked", tensor(0)),
        ):
            self.register_buffer(name, start if track_running_stats else None)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        _fill([self.running_mean, self.running_var, self.num_batches_tracked], [0, 1, 0])

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        self.reset_running_stats()
        _fill([self.weight, self.bias], [1, 0])


class _BatchNorm(_ByChannel):
    _ndims: tuple[int, ...]

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim not in self._ndims:
            wanted = " or ".join(map(str, self._ndims))
            lone = x.ndim == min(self._ndims) - 1
            raise ValueError(
                f"{running_layer('batch_norm')} expects {wanted} dimensions but got {x.shape}."
                + f" {ONE_EXAMPLE}" * lone
            )
        seen = self.num_batches_tracked
        momentum = self.momentum
        if momentum is None:
            momentum = 0 if seen is None else 1 / (seen.item() + 1)
        running = self.running_mean, self.running_var
        by_batch = self.training or seen is None
        if self.training and not self.track_running_stats:
            running, seen = (None, None), None
        before = None if seen is None or running[0] is None else running[0]._data
        out = F.batch_norm(x, *running, self.weight, self.bias, by_batch, momentum, self.eps)
        # A batch with a NaN leaves the statistics alone, and does not count.
        if self.training and seen is not None and getattr(running[0], "_data", 0) is not before:
            views.set_values(seen, _counted(seen))
        return out


class BatchNorm1d(_BatchNorm):
    """Standardises each feature of (N, C) or (N, C, length) over the batch."""

    _ndims = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Standardises each channel of (N, C, H, W) over the batch and the pixels."""

    _ndims = (4,)


class InstanceNorm2d(_ByChannel):
    """Standardises each map of (N, C, H, W) or (C, H, W) on its own."""

    @takes_dtype
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, x: Tensor) -> Tensor:
        batch, mean, variance = (
            batched(as_floats(x), "instance_norm"),
            self.running_mean,
            self.running_var,
        )
        if mean is not None and variance is not None:
            check_channels(batch, self.num_features, "instance_norm")
            if not self.training:
                return unbatched(
                    F.batch_norm(batch, mean, variance, self.weight, self.bias, eps=self.eps), x
                )
        if batch.shape[2:].numel() < 2:
            raise ValueError(
                f"{running_layer('instance_norm')} needs maps of several pixels, not {x.shape}."
            )
        out = F.group_norm(batch, batch.shape[1], self.weight, self.bias, self.eps)
        if mean is not None and variance is not None and (seen := batch.detach()).isfinite().all():
            mean.lerp_(seen.mean((0, 2, 3)), self.momentum or 0.0)
            variance.lerp_(seen.var((2, 3)).mean(0), self.momentum or 0.0)
        return unbatched(out, x)


class GroupNorm(Module):
    """Standardises each sample of (N, C, ...) in `num_groups` groups of channels."""

    @takes_dtype
    def __init__(
        self, num_groups: int, num_channels: int, eps: float = 1e-5, affine: bool = True
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels cannot be divided into {num_groups} groups.")
        self.num_groups, self.num_channels, self.eps, self.affine = (
            num_groups,
            num_channels,
            eps,
            affine,
        )
        self.weight = Parameter(ones(num_channels)) if affine else None
        self.bias = Parameter(zeros(num_channels)) if affine else None

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        _fill([self.weight, self.bias], [1, 0])

    def forward(self, x: Tensor) -> Tensor:
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(Module):
    """Standardises each sample over its last dimensions, which have `normalized_shape`."""

    @takes_dtype
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        shape = self.normalized_shape = to_shape([normalized_shape])
        self.eps = eps
        self.weight = Parameter(ones(shape)) if elementwise_affine else None
        self.bias = Parameter(zeros(shape)) if elementwise_affine and bias else None

    def reset_parameters(self) -> None:
        """Go back to the state of a new layer."""
        _fill([self.weight, self.bias], [1, 0])

    def forward(self, x: Tensor) -> Tensor:
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)
