"""Functions with hand-written derivatives: some with a planted bug, some right but awkward.

They are plain NumPy, so that benchmarks can give the same ones to other libraries' checkers.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from hypothesis import Phase

import glassgrad as gg
from glassgrad.testing import (
    axes,
    check_gradients,
    check_vjp,
    convolutions,
    indices,
    poolings,
    tensors,
)

UNSHRUNK = {"phases": [Phase.generate]}  # shrinking is most of the time that a failure takes


@dataclass(frozen=True)
class Specimen:
    kind: str
    name: str
    f: Callable
    vjp: Callable
    strategies: tuple = ()
    # The arguments for a checker that takes one input. None: standard normal (3, 4) arrays.
    sample: Callable | None = None
    # Of an elementwise function, the claimed derivative of `vjp(1, x)`.
    second: Callable | None = None

    def check(self, **options):
        if self.second is None:
            return check_vjp(self.f, self.vjp, *self.strategies, **options)
        slope = as_function(lambda x: self.vjp(1.0, x), lambda g, x: g * self.second(x))
        return check_gradients(as_function(self.f, None, slope.apply), *self.strategies, **options)


def as_function(f, vjp, slope=None):
    """A `Function` of NumPy code. With a `slope`, its backward can be differentiated."""

    class Wrapped(gg.autograd.Function):
        @staticmethod
        def forward(ctx, *xs):
            ctx.save_for_backward(*xs)
            return f(*[x.numpy() for x in xs])

        @staticmethod
        def backward(ctx, g):
            if slope:
                return g * slope(*ctx.saved_tensors)
            return vjp(*[x.numpy() for x in (g, *ctx.saved_tensors)])

    return Wrapped


def sum_to(g, like):
    extra = np.ndim(g) - like.ndim
    ones = [extra + axis for axis, side in enumerate(like.shape) if side == 1]
    return np.sum(g, (*range(extra), *ones)).reshape(like.shape)


def both(gx, gy, x, y):
    return sum_to(gx, x), sum_to(gy, y)


def first_slice(g, like):
    """The right shape, from taking one slice where a sum was needed."""
    return np.asarray(g)[(0,) * (np.ndim(g) - like.ndim)][tuple(map(slice, like.shape))]


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def softmax(x, axis):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


def softmax_vjp(g, x, axis, summed):
    out = softmax(x, axis)
    return out * (g - (g * out).sum(summed, keepdims=True))


def assigned(g, x, index, add=False):
    out = np.zeros(x.shape)
    out[index] = g + add * out[index]
    return out


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def standardized_vjp(g, x):
    out = standardized(x)
    centered = g - g.mean(-1, keepdims=True) - out * (g * out).mean(-1, keepdims=True)
    return centered / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


def padded(x, padding, value=0.0):
    (top, left), (n, c, h, w) = padding, x.shape
    out = np.full((n, c, h + 2 * top, w + 2 * left), value)
    out[:, :, top : top + h, left : left + w] = x
    return out


def taps(size, stride, count):
    """For each place in a window, the slices that hold it in every window."""
    for i, j in np.ndindex(*size):
        rows = slice(i, i + stride[0] * (count[0] - 1) + 1, stride[0])
        yield i, j, (..., rows, slice(j, j + stride[1] * (count[1] - 1) + 1, stride[1]))


def counts(x, size, stride):
    return [(x.shape[2 + at] - size[at]) // stride[at] + 1 for at in (0, 1)]


def conv(x, w, stride, padding):
    x = padded(x, padding)
    places = taps(w.shape[2:], stride, counts(x, w.shape[2:], stride))
    return sum(np.einsum("nchw,fc->nfhw", x[at], w[:, :, i, j]) for i, j, at in places)


def conv_vjp(bug=None):
    def vjp(g, x, w, stride, padding):
        (top, left), (height, width) = padding, x.shape[2:]
        wide = padded(x, padding)
        if bug == "edge padding":
            wide = np.pad(x, [(0, 0), (0, 0), (top, top), (left, left)], "edge")
        stride = {"no stride": (1, 1), "one stride": (min(stride),) * 2}.get(bug, stride)
        gx, gw = np.zeros(wide.shape), np.zeros(w.shape)
        for i, j, at in taps(w.shape[2:], stride, g.shape[2:]):
            gx[at] = np.einsum("nfhw,fc->nchw", g, w[:, :, i, j]) + (bug != "overwrite") * gx[at]
            gw[:, :, i, j] = np.einsum("nfhw,nchw->fc", g, wide[at])
        top, left = (0, 0) if bug == "crop" else (top, left)
        return gx[:, :, top : top + height, left : left + width], gw

    return vjp


def max_pool(x, size, stride, padding):
    x = padded(x, padding, -np.inf)
    return np.max([x[at] for _, _, at in taps(size, stride, counts(x, size, stride))], 0)


def max_pool_vjp(every_tie):
    def vjp(g, x, size, stride, padding):
        out, wide = max_pool(x, size, stride, padding), padded(x, padding, -np.inf)
        gx, waiting = np.zeros(wide.shape), np.ones(out.shape, bool)
        for _, _, at in taps(size, stride, g.shape[2:]):
            wins = (wide[at] == out) & (waiting | every_tie)
            gx[at] += g * wins
            waiting &= ~wins
        (top, left), (height, width) = padding, x.shape[2:]
        return gx[:, :, top : top + height, left : left + width]

    return vjp


def unsorted(g, x):
    out = np.zeros(x.shape)
    out[np.argsort(x)] = g
    return out


def normal(*shapes, then=()):
    return lambda rng: (*[rng.normal(size=shape) for shape in shapes], *then)


def at(*values):
    return lambda rng: tuple(np.array(value, float) for value in values)


def between(low, high):
    return (tensors(min_value=low, max_value=high),)


def relu(x):
    return np.maximum(x, 0)


def f32(function):
    return lambda *args: function(*[np.float32(arg) for arg in args])


def uniform(rng):
    return (rng.uniform(0.5, 2, (3, 4)),)


VECTOR = (tensors(min_dims=1, max_dims=1),)
MATRIX = (tensors(min_dims=2, max_dims=2),)
SOME_DIMS = (tensors(min_dims=1),)
POSITIVE = between(0.01, None)
CONV = (convolutions(max_dilation=1, max_groups=1).map(lambda a: (*a[:2], *a[3:5])),)
CONV_SAMPLE = normal((2, 2, 5, 5), (2, 2, 3, 3), then=((1, 1), (1, 1)))
POOL_SAMPLE = normal((2, 2, 4, 4), then=((2, 2), (2, 2), (0, 0)))
AXIS_SAMPLE = normal((3, 4), then=(1,))
INDEX_SAMPLE = normal((4, 3), then=(np.array([2, 0, 1]),))


def group(kind, *rows):
    return [Specimen(kind, *row) for row in rows]


# fmt: off
BUGS = [
    *group(
        "missing unbroadcast",
        ("add returns g for both", lambda x, y: x + y, lambda g, x, y: (g, g)),
        ("mul sums only the leading axes", lambda x, y: x * y,
         lambda g, x, y: (sum_to(g * y, x), (g * x).sum(tuple(range(g.ndim - y.ndim))))),
        ("sub takes a slice for a sum", lambda x, y: x - y,
         lambda g, x, y: (sum_to(g, x), -first_slice(g, y))),
        ("add takes a mean for a sum", lambda x, y: x + y,
         lambda g, x, y: (sum_to(g, x), sum_to(g, y) * y.size / g.size)),
    ),
    *group(
        "ties",
        ("max gives every tie all", lambda x: x.max(), lambda g, x: g * (x == x.max())),
        ("maximum gives both all", lambda x, y: np.maximum(x, y),
         lambda g, x, y: both(g * (x >= y), g * (y >= x), x, y)),
        ("minimum gives neither any", lambda x, y: np.minimum(x, y),
         lambda g, x, y: both(g * (x < y), g * (y < x), x, y)),
        ("max pooling gives every tie all", max_pool, max_pool_vjp(True), (poolings(),),
         POOL_SAMPLE),
    ),
    *group(
        "kinks",
        ("abs is NaN at 0", lambda x: abs(x), lambda g, x: g * x / abs(x)),
        ("leaky ReLU has slope 0 at 0", lambda x: np.maximum(x, 0.1 * x),
         lambda g, x: g * ((x > 0) + 0.1 * (x < 0))),
        ("leaky ReLU has both slopes at 0", lambda x: np.maximum(x, 0.1 * x),
         lambda g, x: g * ((x >= 0) + 0.1 * (x <= 0))),
        ("Huber has slope 0 at its join", lambda x: np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5),
         lambda g, x: g * (x * (abs(x) < 1) + np.sign(x) * (abs(x) > 1))),
        ("norm is NaN at 0", lambda x: np.sqrt((x * x).sum()),
         lambda g, x: g * x / np.sqrt((x * x).sum())),
    ),
    *group(
        "one sign or branch",
        ("abs forgets the sign", lambda x: abs(x), lambda g, x: g),
        ("ELU is wrong below 0", lambda x: np.where(x > 0, x, np.expm1(x)),
         lambda g, x: g * np.where(x > 0, 1, np.expm1(x))),
        ("ReLU6 forgets its ceiling", lambda x: np.clip(x, 0, 6), lambda g, x: g * (x > 0)),
        ("softplus is wrong past 20", lambda x: np.logaddexp(0, x),
         lambda g, x: g * np.where(x > 20, 0, sigmoid(x))),
        ("sigmoid overflows to NaN", sigmoid, lambda g, x: g * np.exp(-x) / (1 + np.exp(-x)) ** 2),
        ("prod divides by 0", lambda x: x.prod(), lambda g, x: g * x.prod() / x, VECTOR, normal(4)),
    ),
    *group(
        "memory order",
        ("flatten is undone in memory order", lambda x: x.ravel(),
         lambda g, x: g.reshape(x.shape, order="F" if x.flags.fnc else "C")),
        ("square reads x in memory order", lambda x: x * x,
         lambda g, x: 2 * g * x.ravel("K").reshape(x.shape)),
        ("scaling reads g in memory order", lambda x: 3 * x,
         lambda g, x: 3 * g.ravel("K").reshape(x.shape)),
        ("transpose is undone by reshape", lambda x: x.T, lambda g, x: g.reshape(x.shape)),
    ),
    *group(
        "repeated indices",
        ("take assigns", lambda x, index: x[index], assigned, (indices(),), INDEX_SAMPLE),
        ("take uses +=", lambda x, index: x[index], lambda g, x, i: assigned(g, x, i, add=True),
         (indices(),), INDEX_SAMPLE),
        ("a bag of rows counts each once", lambda x, index: x[index].sum(0), assigned,
         (indices(),), INDEX_SAMPLE),
    ),
    *group(
        "wrong axis",
        ("softmax sums the last axis", softmax, lambda g, x, axis: softmax_vjp(g, x, axis, -1),
         (axes(),), AXIS_SAMPLE),
        ("mean divides by the last side", lambda x, axis: x.mean(axis, keepdims=True),
         lambda g, x, axis: np.broadcast_to(g / x.shape[-1], x.shape), (axes(),), AXIS_SAMPLE),
        ("cumsum flips the first axis", lambda x, axis: x.cumsum(axis),
         lambda g, x, axis: g[::-1].cumsum(axis)[::-1], (axes(),), AXIS_SAMPLE),
        ("matmul forgets a transpose", lambda x, y: x @ y, lambda g, x, y: (g @ y, x.T @ g),
         (tensors((3, 3)),) * 2, normal((3, 3), (3, 3))),
    ),
    *group(
        "upstream ignored",
        ("exp leaves g out", lambda x: np.exp(x), lambda g, x: np.exp(x)),
        ("a loss assumes g is 1", lambda x: (x * x).mean(), lambda g, x: 2 * x / x.size),
        ("ReLU masks by g's sign too", relu, lambda g, x: g * (x > 0) * (g > 0)),
        ("tanh clips g", lambda x: np.tanh(x), lambda g, x: g.clip(-1, 1) * (1 - np.tanh(x) ** 2)),
    ),
    *group(
        "0.01% factor",
        ("sin", lambda x: np.sin(x), lambda g, x: 1.0001 * g * np.cos(x)),
        ("log", lambda x: np.log(x), lambda g, x: 0.9999 * g / x, POSITIVE, uniform),
        ("one argument of mul", lambda x, y: x * y,
         lambda g, x, y: both(g * y, 1.0001 * g * x, x, y)),
        ("layer norm", standardized, lambda g, x: 1.0001 * standardized_vjp(g, x), SOME_DIMS),
    ),
    *group(
        "tiny gradient dropped",
        ("a scale of 1e-7", lambda x: 1e-7 * x, lambda g, x: 0 * g),
        ("a term of 1e-7", lambda x, y: x + 1e-7 * y, lambda g, x, y: both(g, 0 * g, x, y)),
        ("a leak of 1e-7", lambda x: np.maximum(x, 1e-7 * x), lambda g, x: g * (x > 0)),
        ("a penalty of 1e-7 in a sum", lambda x: x[0] + 1e-7 * (x[1:] ** 2).sum(),
         lambda g, x: g * (np.arange(len(x)) == 0), VECTOR, normal(4)),
    ),
    *group(
        "second derivative",
        ("cube has none", lambda x: x**3, lambda g, x: 3 * g * x * x, (), None, lambda x: 0 * x),
        ("sin has the wrong sign", np.sin, lambda g, x: g * np.cos(x), (), None, np.sin),
        ("ELU's goes on above 0", lambda x: np.where(x > 0, x, np.expm1(x)),
         lambda g, x: g * np.exp(np.minimum(x, 0)), (), None, lambda x: np.exp(np.minimum(x, 0))),
        ("exp's is 0.01% off", np.exp, lambda g, x: g * np.exp(x), (), None,
         lambda x: 1.0001 * np.exp(x)),
    ),
    *group(
        "stride or padding",
        *[(bug, conv, conv_vjp(bug), CONV, CONV_SAMPLE)
          for bug in ("no stride", "one stride", "crop", "edge padding", "overwrite")],
    ),
]

AWKWARD = [
    *group(
        "kinks",
        ("ReLU, 0 at 0", relu, lambda g, x: g * (x > 0), (), at([-1, 0, 1])),
        ("ReLU, 1 at 0", relu, lambda g, x: g * (x >= 0), (), at([-1, 0, 1])),
        ("abs", lambda x: abs(x), lambda g, x: g * np.sign(x), (), at([1e-8, -1])),
        ("max, shared", lambda x: x.max(), lambda g, x: g * (x == x.max()) / (x == x.max()).sum(),
         (), at([1, 1, 1])),
        ("sort", lambda x: np.sort(x), unsorted, VECTOR, at([1, 1, 1])),
        ("norm", lambda x: np.sqrt((x * x).sum()),
         lambda g, x: g * x / (np.sqrt((x * x).sum()) or 1), (), at([0, 0])),
        ("kinks of both signs", lambda x: relu(x[::2]).sum() - relu(x[1::2]).sum(),
         lambda g, x: g * (x > 0) * (-1) ** np.arange(len(x)), (tensors(12),), at([0] * 12)),
        ("max pooling", max_pool, max_pool_vjp(False), (poolings(),),
         lambda rng: (np.ones((1, 1, 2, 2)), (2, 2), (2, 2), (0, 0))),
    ),
    *group(
        "jumps",
        ("floor", lambda x: np.floor(x), lambda g, x: 0 * g, (), at([1, 1.5])),
        ("sawtooth", lambda x: x % 1, lambda g, x: g, (), at([1, 1.5])),
        ("threshold", lambda x: x * (x > 0.5), lambda g, x: g * (x > 0.5), (), at([0.5, 2])),
        ("fine stairs", lambda x: np.round(x, 3), lambda g, x: 0 * g, (), at([0.0005, 0.2])),
    ),
    *group(
        "poles",
        ("log", lambda x: np.log(x), lambda g, x: g / x, (), at([1e-5, 1])),
        ("reciprocal", lambda x: 1 / x, lambda g, x: -g / x**2, (), at([1e-6, 1])),
        ("sqrt", lambda x: np.sqrt(x), lambda g, x: g / (2 * np.sqrt(x)), (), at([1e-7, 1])),
        ("cube root", lambda x: np.cbrt(x), lambda g, x: g / (3 * np.cbrt(x) ** 2), (),
         at([1e-7, 1])),
        ("tan", lambda x: np.tan(x), lambda g, x: g / np.cos(x) ** 2, (), at([1.57079, 1])),
        ("x log x", lambda x: x * np.log(abs(x) + (x == 0)), lambda g, x: g * (np.log(abs(x)) + 1),
         (), at([1e-7, 1])),
    ),
    *group(
        "large offsets",
        ("square near 1e9", lambda x: x * x, lambda g, x: 2 * g * x, between(1e9, None), at([1e9])),
        ("sin near 1e9", lambda x: np.sin(x), lambda g, x: g * np.cos(x), between(1e9, None),
         at([1e9])),
        ("sin plus 1e9", lambda x: np.sin(x) + 1e9, lambda g, x: g * np.cos(x)),
        ("a cancelled offset", lambda x: (np.tanh(x) + 1e9) - 1e9,
         lambda g, x: g / np.cosh(x) ** 2),
        ("half cancelled", lambda x: x + 0.3 * ((x + 1e8) - 1e8), lambda g, x: 1.3 * g),
        ("naive softplus", lambda x: np.log(1 + np.exp(x)), lambda g, x: g * sigmoid(x), (),
         at([-40, 1])),
        ("layer norm", standardized, standardized_vjp, SOME_DIMS, at([1e6, 1e6 + 1, 1e6 + 3])),
    ),
    *group(
        "fast oscillation",
        ("sin 1e6 x", lambda x: np.sin(1e6 * x), lambda g, x: 1e6 * g * np.cos(1e6 * x)),
        ("a ripple", lambda x: x + 1e-6 * np.sin(1e6 * x), lambda g, x: g * (1 + np.cos(1e6 * x))),
        ("sin 1/x", lambda x: np.sin(1 / x), lambda g, x: -g * np.cos(1 / x) / x**2, (),
         at([1e-3, 1])),
        ("a steep step", lambda x: np.tanh(1e5 * x), lambda g, x: 1e5 * g / np.cosh(1e5 * x) ** 2,
         (), at([0, 1e-5])),
    ),
    *group(
        "float32",
        ("tanh", f32(np.tanh), f32(lambda g, x: g * (1 - np.tanh(x) ** 2))),
        ("softmax", f32(lambda x: softmax(x, -1)), f32(lambda g, x: softmax_vjp(g, x, -1, -1)),
         SOME_DIMS),
        ("a kink at 1", f32(lambda x: np.maximum(x, 1)), f32(lambda g, x: g * (x >= 1))),
        ("hidden in float64", lambda x: 0.3 * np.float64(np.sin(np.float32(x))) + x,
         lambda g, x: g * (0.3 * np.cos(x) + 1)),
    ),
]
# fmt: on
