"""Rows for functions of each element."""

import math
import operator

import numpy as np
from hypothesis import strategies as st

from tests.table.inputs import SHAPES, arrays, extended, group, masks, moderate, one
from tests.table.row import Row

AS_IN_NUMPY = (
    "abs square sign floor ceil round trunc sqrt log log1p log2 log10 sin cos tanh atan reciprocal"
)
NUMBERS = st.sampled_from([2, -1, 0, 1, 0.5, -2.5, 3])


def function(name, arguments, expected, peer=None):
    return Row(name, lambda lib, *values: getattr(lib, name)(*values), arguments, expected, peer)


def formula(name, arguments, expression):
    """A row whose expression reads the same on tensors and on arrays."""
    return Row(name, lambda lib, *values: expression(*values), arguments, expression)


@st.composite
def choices(draw):
    x, y, signs = draw(group(3))
    return np.asarray(signs > 0), x, y


@st.composite
def fillings(draw):
    shape = draw(SHAPES)
    mask = draw(masks(shape[draw(st.integers(0, len(shape))) :]))
    return draw(arrays(shape)), mask, draw(NUMBERS | arrays(()))


def raised(lib, x, low):
    return lib.where(x < low, low, x)


def clamp_by_parts(lib, x, low, high):
    # At a bound, PyTorch's own clamp gives x no gradient, or half of it if the bound is a tensor.
    lifted = x if low is None else raised(lib, x, low)
    pinned = False if low is None else (x == low) & (x == high)
    return lib.where((lifted > high) | pinned, high, lifted)


def pow_by_logarithm(torch, x, y):
    # At y = 0, PyTorch's own pow gives 0 for the mixed second derivative, which is 1 / x.
    special = (y == 0) & (x > 0)
    return torch.where(special, (y * torch.where(special, x, 1).log()).exp(), x**y)


ROWS = [
    formula("add", group(), operator.add),
    formula("sub", group(), operator.sub),
    formula("mul", group(), operator.mul),
    formula("div", group(), operator.truediv),
    formula("neg", one(), operator.neg),
    formula("with numbers", extended(one(), NUMBERS), lambda x, n: (n - x) * n + n / (x - n)),
    formula("one tensor twice", one(), lambda x: x * x + x),
    formula("pow of a number", extended(one(), NUMBERS), operator.pow),
    formula("pow with a number as base", one(-10, 10), lambda x: 1.5**x),
    Row(
        "add with alpha",
        lambda lib, x, y: lib.add(x, y, alpha=3) * lib.sub(x, y, alpha=0.5),
        group(2, -10, 10),
        lambda x, y: (x + 3 * y) * (x - y / 2),
    ),
    function("pow", group(2, 0, 4), np.power, pow_by_logarithm),
    function("remainder", group(2, -10, 10), np.remainder),
    function("maximum", group(), np.maximum),
    function("minimum", group(), np.minimum),
    function("where", choices(), np.where),
    function("masked_fill", fillings(), lambda x, mask, value: np.where(mask, value, x)),
    function("clamp", extended(one(), st.none() | NUMBERS, NUMBERS), np.clip, clamp_by_parts),
    function("clamp_min", extended(one(), NUMBERS), np.maximum, raised),
    function("clamp_max", extended(one(), NUMBERS), np.minimum, lambda t, x, n: -raised(t, -x, -n)),
    Row("clamp to tensors", lambda lib, *all: lib.clamp(*all), group(3), np.clip, clamp_by_parts),
    *(function(name, one(), getattr(np, name)) for name in AS_IN_NUMPY.split()),
    *(function(name, one(-30, 30), getattr(np, name)) for name in ["exp", "expm1", "sinh", "cosh"]),
    function("tan", one(-10, 10), np.tan),
    function("asin", one(-1, 1), np.asin),
    function("acos", one(-1, 1), np.acos),
    function("logaddexp", group(2, -30, 30), np.logaddexp),
    function("atan2", group(), np.atan2),
    function("erf", one(), np.vectorize(math.erf, [float])),
    function("rsqrt", one(), lambda x: 1 / np.sqrt(x)),
    function("relu", one(), lambda x: np.where(x > 0, x, 0)),
    function("sigmoid", one(), lambda x: np.exp(-np.logaddexp(0, -x))),
    function("lerp", group(3, -10, 10), lambda a, b, t: (1 - t) * a + t * b),
    function("addcmul", group(3), lambda x, a, b: x + a * b),
    function("addcdiv", group(3), lambda x, a, b: x + a / b, lambda torch, x, a, b: x + a / b),
    Row(
        "nan_to_num",
        lambda lib, x: lib.nan_to_num(x + lib.where(x > 1, math.inf, 0.0), posinf=7),
        one(),
        lambda x: np.where(x > 1, 7, x),
    ),
    Row(
        "log of sigmoid",
        lambda lib, x: x.sigmoid().log() + 2 * (1 - x.sigmoid()).log(),
        st.tuples(moderate()),
        lambda x: -np.logaddexp(0, -x) - 2 * np.logaddexp(0, x),
    ),
    Row("clone", lambda lib, x: x.clone(), one(), np.copy),
    Row("to", lambda lib, x: x.double().square().to(x.dtype), one(), np.square),
]
