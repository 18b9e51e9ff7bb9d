"""Scaling by powers of two, which is exact. It keeps squares and products in range."""

from typing import Any

import numpy as np

from glassgrad.engine import SETTING, Kind, Op
from glassgrad.geometry import Array
from glassgrad.ops.elementwise import quiet

# x * 2 ** exponent, for integer exponents of any size.
ldexp: Op = Op(
    "ldexp", quiet(np.ldexp), Kind.MOVES, x=lambda g, exponent: ldexp(g, exponent), exponent=SETTING
)


def excess_exponent(size: Array) -> Any:
    """The power of two by which each size is too large or too small to be squared in comfort."""
    _, exponent = np.frexp(size)
    comfortable = np.finfo(size.dtype).maxexp // 8
    return exponent - np.clip(exponent, -comfortable, comfortable)
