"""`exp`, `log`, `sin` and the like on vector registers, to a few units in the last place."""

import itertools
import math
import operator
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from glassgrad.kernels.codegen.lanes import FUSES, UFUNCS, Cell, Lanes, select, when

# ln 2 as a short number, whose product with an exponent is exact, and the remainder.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058277e-4
_PI = Fraction("3.14159265358979323846264338327950288419716939937510")


def _polynomial(x: Lanes, coefficients: Sequence[float]) -> Any:
    """The coefficients run from the constant term up."""
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def _reduced(x: Lanes) -> tuple[Any, Any]:
    """A whole number n and a small `rest` such that exp(x) = 2ⁿ (1 + rest)."""
    # Adding this number pushes the fraction out, and leaves n in the low bits.
    rounder = x.like(1.5 * 2 ** np.finfo(x.dtype).nmant)
    shifted = x * math.log2(math.e) + rounder
    n = shifted - rounder
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    terms = 7 if x.dtype == np.float32 else 13
    rest = r + r * r * _polynomial(r, [1 / math.factorial(k) for k in range(2, terms + 1)])
    return shifted.bits() - rounder.bits(), rest


def _two_to(n: Any, like: Lanes) -> Any:
    return like.from_bits((n << np.finfo(like.dtype).nmant) + like.like(1).bits())


def _within(x: Lanes, limit: float) -> Any:
    x = select(x > limit, limit, x)
    return select(x < -limit, -limit, x)


def exp(x: Lanes) -> Any:
    n, rest = _reduced(_within(x, float(np.finfo(x.dtype).maxexp)))
    # In two factors, since 2ⁿ itself may be out of range where the result is not.
    half = n.signed_shift(1)
    return (1 + rest) * _two_to(half, x) * _two_to(n - half, x)


def _moderate_expm1(x: Lanes) -> Any:
    n, rest = _reduced(_within(x, 40))
    scale = _two_to(n, x)
    return scale * rest + (scale - 1)


def expm1(x: Lanes) -> Any:
    return select(x > 40, exp(x), _moderate_expm1(x))


def tanh(x: Lanes) -> Any:
    grown = _moderate_expm1(2 * x.apply("fabs"))
    return (grown / (grown + 2)).apply("copysign", x)


def log(x: Lanes) -> Any:
    info = np.finfo(x.dtype)
    subnormal = x < float(info.tiny)
    bits = select(subnormal, x * 2.0**64, x).bits()
    # x = 2ⁿ m, with m between √½ and √2. Then log m = 2 atanh(s), and s is small.
    n = (bits - x.like(math.sqrt(0.5)).bits()).signed_shift(info.nmant)
    m = x.from_bits(bits - (n << info.nmant))
    s = (m - 1) / (m + 1)
    terms = 5 if x.dtype == np.float32 else 11
    log_m = s * _polynomial(s * s, [2 / (2 * k + 1) for k in range(terms)])
    rounder = x.like(1.5 * 2**info.nmant)
    exponent = x.from_bits(rounder.bits() + n) - rounder - select(subnormal, x.like(64), 0)
    special = select(x == 0, -np.inf, select(x < 0, np.nan, x))
    return select((x > 0) & (x < np.inf), exponent * math.log(2) + log_m, special)


def log1p(x: Lanes) -> Any:
    # The quotient undoes the rounding of 1 + x.
    u = 1 + x
    return select((u == 1) | (u == np.inf), x, log(u) * (x / (u - 1)))


def _short_parts(number: Fraction, bits: int) -> Iterator[float]:
    """Numbers of only so many bits each, which add up to `number` ever more closely."""
    while True:
        fraction, exponent = math.frexp(number)
        yield (part := math.ldexp(round(fraction * 2**bits), exponent - bits))
        number -= Fraction(part)


def _wave(x: Lanes, name: str, shift: float) -> Any:
    """sin(x + shift π), as ±sin(r) for the r within ±π/2 that is a whole number of π away."""
    digits = np.finfo(x.dtype).nmant
    rounder = x.like(1.5 * 2**digits)
    shifted = (x * (1 / math.pi) + shift) + rounder
    turns, r = shifted - rounder - shift, x
    # The products are exact while `turns` has no more than the other half of the bits.
    for part in itertools.islice(_short_parts(_PI, digits // 2), 5):
        r = r - turns * part
    terms = 7 if x.dtype == np.float32 else 11
    series = _polynomial(r * r, [(-1) ** k / math.factorial(2 * k + 1) for k in range(terms)])
    result = Cell(x.from_bits((r * series).bits() ^ shifted.bits() << 8 * x.dtype.itemsize - 1))
    far = x.apply("fabs") > 2.0 ** (digits // 2)
    with when(far.any()):
        result.now = select(far, x.apply(name), result.now)  # one lane at a time, in the C library
    return result.now


def atan2(y: Lanes, x: Lanes) -> Any:
    rise, run = np.abs(y), np.abs(x)
    slope = select(rise == run, x.like(rise > 0), np.minimum(rise, run) / np.maximum(rise, run))
    # Turned back by 45°, a steep slope is small enough for the series too.
    steep = slope > math.tan(math.pi / 8)
    t = select(steep, (slope - 1) / (slope + 1), slope)
    terms = 9 if x.dtype == np.float32 else 21
    angle = t * _polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(terms)])
    angle = select(steep, angle + math.pi / 4, angle)
    angle = select(rise > run, math.pi / 2 - angle, angle)
    return select(x.bits() < 0, math.pi - angle, angle).apply("copysign", y)


def _fmod(x: Lanes, y: Lanes) -> Any:
    """Exact, with the sign of x."""
    size, unit = np.abs(x), np.abs(y)
    times = (size / unit).apply("floor")
    rest = (-times).apply("fma", unit, size)
    result = Cell(select(rest < 0, rest + unit, rest).apply("copysign", x))
    with when((~((times < 2.0 ** np.finfo(x.dtype).nmant) & (unit < np.inf))).any()):
        result.now = x.fmod(y)
    return result.now


def _floored_division(x: Lanes, y: Lanes) -> tuple[Any, Any]:
    """`divmod`, as Python has it, and NumPy's results for a divisor of 0."""
    rest = _fmod(x, y) if FUSES else x.fmod(y)
    past = ((rest < 0) & (y > 0)) | ((rest > 0) & (y < 0))
    whole = (nearly := (x - rest) / y - past).apply("floor")
    quotient = (whole + (nearly - whole > 0.5)).apply("copysign", x / y)
    return select(y == 0, x / y, quotient), select(past, rest + y, rest).apply("copysign", y)


def teach_numpy_functions() -> None:
    UFUNCS.update({np.exp: exp, np.expm1: expm1, np.tanh: tanh, np.log: log, np.log1p: log1p})
    UFUNCS.update({np.sin: lambda x: _wave(x, "sin", 0), np.cos: lambda x: _wave(x, "cos", 0.5)})
    UFUNCS.update(
        {np.arctan2: atan2, np.sign: lambda x: select(x != x, x, x.like(x > 0) - (x < 0))}
    )
    UFUNCS[np.floor_divide] = lambda x, y: _floored_division(x, y)[0]
    UFUNCS[np.remainder] = lambda x, y: _floored_division(x, y)[1]
    for rounding in np.floor, np.ceil, np.trunc, np.rint:
        UFUNCS[rounding] = operator.methodcaller("apply", rounding.__name__)
