"""The mean and the variance along axes, precise whatever the data's level and size."""

from typing import Any, NamedTuple

import numpy as np

from glassgrad.arrays import all_finite, count, identity, sum_of
from glassgrad.engine import SETTING, Op, Value, unwrap
from glassgrad.geometry import Array, Axes, Shape
from glassgrad.kernels.dispatch import fused
from glassgrad.ops.elementwise import add, quiet, sub
from glassgrad.ops.reductions import largest, mean
from glassgrad.ops.scaling import excess_exponent, ldexp
from glassgrad.ops.shaping import reshape
from glassgrad.ops.variants import Untracked

WORTH_FUSING = 4096  # elements. Below it the number of NumPy calls counts, not that of passes.

# A mean of more than this many standard deviations costs the distances from it too many digits.
_FAR = 32
# For each dtype the least variance, and a factor under which the largest just stays finite.
_LIMITS = {4: (2.0**-64, 2.0**64), 8: (2.0**-512, 2.0**512)}


class Moments(NamedTuple):
    """The mean and the biased variance of `scaled`, which is `shifted * 2 ** -exponent`.

    `shifted` is the data less `offset`. For usual data those two steps do nothing.
    """

    shifted: Value
    scaled: Value
    center: Value
    variance: Value
    inverse: Value  # 1 / sqrt(variance + eps)
    eps: Any  # what to add to this variance, to have added the given `eps` to the data's
    offset: Any = None
    exponent: Any = None

    def of_data(self) -> tuple[Value, Value]:
        """The mean and the biased variance of the data as it was given."""
        if self.offset is None:
            return self.center, self.variance
        center = add(self.offset, ldexp(self.center, self.exponent))
        return center, ldexp(ldexp(self.variance, self.exponent), self.exponent)


def _squared_distance(x: Value, center: Value) -> Value:
    distance = x - center
    return distance * distance


def _with_square(x: Value) -> tuple[Value, Value]:
    return x, x * x


def _mean_and_variance(x: Array, axes: Axes) -> tuple[Array, Array]:
    n = count(x.shape, axes) or np.nan
    if x.size < WORTH_FUSING:
        center = sum_of(identity, axes, x) / n
    else:
        sums, squares = sum_of(_with_square, axes, x)
        center = sums / n
        offset = center * center
        variance = squares / n - offset
        # That took one pass, and lost at most three bits if the mean is small beside the spread.
        if (offset < 8 * variance).all():
            return center, variance
    return center, sum_of(_squared_distance, axes, x, center) / n


@Untracked
@quiet
def _moments(x: Array, axes: Axes, eps: Any) -> tuple[Array, Array, Array]:
    center, variance = _mean_and_variance(x, axes)
    return center, variance, np.reciprocal(np.sqrt(variance + eps))


@Untracked
@quiet
def _conditioning(x: Array, axes: Axes, eps: float) -> tuple[Array, Array, Array]:
    # Subtracting the value nearest to 0 cannot overflow, and leaves exactly 0 of a constant.
    low, high = -largest(-x, axes), largest(x, axes)
    offset = np.minimum(np.maximum(low, 0), high)
    exponent = excess_exponent(np.maximum(np.maximum(high - offset, offset - low), eps**0.5))
    return offset, exponent, np.ldexp(eps, -2 * exponent).astype(x.dtype)


@quiet
def moments(x: Value, axes: Axes, eps: float = 0) -> Moments:
    """`eps` will be added to the variance, so that nothing far below it needs to be kept."""
    found = _moments(x, axes, eps)
    center, variance = unwrap(found[0]), unwrap(found[1])
    least, factor = _LIMITS[variance.itemsize]
    room = variance - center * center * _FAR**-2
    if all_finite(np.sqrt((room if eps > least else room - least) * factor)) or 0 in x.shape:
        return Moments(x, x, *found, eps)  # type: ignore[call-arg]
    offset, exponent, in_scale = map(unwrap, _conditioning(x, axes, eps))
    shifted = sub(x, offset)
    scaled = ldexp(shifted, -exponent) if exponent.any() else shifted
    return Moments(shifted, scaled, *_moments(scaled, axes, in_scale), in_scale, offset, exponent)  # type: ignore[call-arg]


@quiet
def _variance(x: Any, biased: Any, axes: Axes, divisor: float, to: Shape) -> Any:
    return biased.reshape(to) * (count(x.shape, axes) / divisor if divisor else np.inf)


_scaled_distance = fused(lambda g, x, center: g * (x - center))


def _variance_rule(g: Value, x: Value, axes: Axes, divisor: float) -> Value:
    center = mean(x, axes, None)
    return _scaled_distance(reshape(g / (divisor / 2), center.shape), x, center)


# The summed squared distances of x from its mean over `divisor`, given its `biased` variance.
variance = Op(
    "var", _variance, x=_variance_rule, biased=None, axes=SETTING, divisor=SETTING, to=SETTING
)
