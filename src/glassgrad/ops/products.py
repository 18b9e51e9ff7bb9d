"""Products of the elements along the last axis.

A rule divides the result by a factor only where all the numbers are moderate. Otherwise it
multiplies the other factors, which is exact at zeros. A part of a product may leave the dtype's
range where the whole does not, so powers of two are then taken out and put back last.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad.arrays import all_finite
from glassgrad.engine import Op, Value, unwrap
from glassgrad.geometry import Array
from glassgrad.kernels.dispatch import fused, tuned
from glassgrad.ops.elementwise import keep, quiet
from glassgrad.ops.indexing import put
from glassgrad.ops.moments import WORTH_FUSING
from glassgrad.ops.reductions import cumsum
from glassgrad.ops.scaling import ldexp


@quiet
def _balanced(x: Value) -> tuple[Value, Array, Array]:
    """Factors whose running product stays near 1, the exponents taken out, and their cumsum."""
    sizes = np.nan_to_num(np.log2(np.abs(unwrap(x)), dtype=np.float64), posinf=0, neginf=0)
    totals = np.rint(sizes.cumsum(-1)).astype(np.int64)
    exponents = np.diff(totals, prepend=0)
    return ldexp(x, -exponents), exponents, totals


def _each(x: Array, dtype: Any) -> Array:
    return x.cumprod(-1, dtype)


@tuned("lines.cumprod")
@quiet
def _running_product(x: Array) -> Array:
    return _each(x, np.float64).astype(x.dtype, copy=False)


def _multiplying(multiply: Callable[[Array, Any], Array]) -> Callable[[Array], Array]:
    def forward(x: Array) -> Array:
        if x.dtype.kind != "f":
            return multiply(x, x.dtype)
        if x.size >= WORTH_FUSING and _is_moderate(running := _running_product(x)):
            return running if multiply is _each else running[..., -1:].copy()
        try:
            with np.errstate(over="raise", under="raise", invalid="ignore"):
                return multiply(x, np.float64).astype(x.dtype, copy=False)
        except FloatingPointError:
            factors, _, totals = _balanced(x.astype(np.float64))
            with np.errstate(all="ignore"):
                product = multiply(factors, np.float64)
                return ldexp(product, totals[..., -product.shape[-1] :]).astype(x.dtype)

    return forward


def _product_before(x: Value) -> Value:
    shifted = put(x, x[..., :-1], (..., slice(1, None)))
    return cumprod(put(shifted, 1, (..., slice(1))))


_share_of = fused(lambda g, out, x: out / x * g)
_divided = fused(quiet(operator.truediv))
_ones_for_zeros = fused(lambda x: x + (x == 0))
_weighted = fused(operator.mul)


def _is_moderate(x: Value) -> bool:
    """Whether x is an array in which nothing is 0, or near either end of the dtype's range."""
    if type(x) is not np.ndarray:
        return False
    limit = math.sqrt(np.finfo(x.dtype).max)
    return all_finite(x, limit) and all_finite(_divided(1, x), limit)


def _prod_rule(g: Value, x: Value, out: Value) -> Value:
    if _is_moderate(out) and all_finite(share := _share_of(g, out, x)):
        return share
    factors, exponents, totals = _balanced(x)
    others = _product_before(factors) * _product_before(factors[..., ::-1])[..., ::-1]
    return ldexp(g * others, totals[..., -1:] - exponents)


def _times(factor: Value, g: Value) -> Value:
    """A NaN or an infinity that only unused results read gives no gradient."""
    if not all_finite(unwrap(factor)):
        factor = keep(factor, np.isfinite(unwrap(factor)) | (unwrap(g) != 0))
    return factor * g


def _cumprod_rule(g: Value, x: Value, out: Value) -> Value:
    """Element i gets the product before it, times `later[i] = g[i] + x[i + 1] * later[i + 1]`."""
    if _is_moderate(out) and _is_moderate(_ones_for_zeros(g)):
        later = cumsum(_weighted(g, out)[..., ::-1], x.ndim - 1)[..., ::-1]
        if all_finite(share := _divided(later, x)):
            return share
    factors, exponents, totals = _balanced(x)
    # `later` is kept in units of the largest result that adds to it, up to the next zero.
    apart = (np.ptp(totals) + 1 if totals.size else 0) * np.cumsum(unwrap(x) == 0, -1)
    used = np.where(unwrap(g) != 0, totals, totals.min(initial=0)) - apart
    units = np.maximum.accumulate(used[..., ::-1], -1)[..., ::-1] + apart
    later, links = ldexp(g, totals - units), ldexp(factors[..., 1:], np.diff(units))
    reach = 1
    while reach < x.shape[-1]:  # Each turn doubles the number of results that have been added.
        ahead = later[..., :-reach] + _times(links, later[..., reach:])
        later = put(later, ahead, (..., slice(-reach)))
        links, reach = links[..., :-reach] * links[..., reach:], 2 * reach
    return ldexp(_times(_product_before(factors), later), units - exponents)


prod = Op(
    "prod",
    _multiplying(lambda x, dtype: np.multiply.reduce(x, -1, dtype, keepdims=True)),
    x=_prod_rule,
)
cumprod: Op = Op("cumprod", _multiplying(_each), x=_cumprod_rule)
