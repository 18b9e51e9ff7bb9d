"""The losses, and the other functions of `nn.functional` that are built from tensor ops."""

import math

import numpy as np
from hypothesis import strategies as st

from glassgrad.testing import strategies as S
from tests.table.row import Row

REDUCE = {"mean": np.mean, "sum": np.sum, "none": np.asarray}
REDUCE_TENSOR = {"mean": lambda x: x.mean(), "sum": lambda x: x.sum(), "none": lambda x: x}
reductions = st.sampled_from(list(REDUCE))
positive = st.sampled_from([0.25, 0.5, 1.0, 3.0])


def _constant(lib, values, like):
    """Weights come as tuples, since PyTorch does not differentiate them."""
    return None if values is None else lib.tensor(values, dtype=like.dtype)


@st.composite
def pairs(draw, *more, prediction=(None, None), target=(None, None), min_dims=0, min_side=1):
    shape = draw(S.shapes(min_dims, 3, min_side))
    both = [draw(S.arrays(shape, min_value=a, max_value=b)) for a, b in (prediction, target)]
    return (*both, draw(reductions), *map(draw, more))


def regression(name, formula, arguments, setting=None, peer=None):
    def call(lib, x, y, reduction, *value):
        options = {setting: value[0]} if setting else {}
        return getattr(lib.nn.functional, name)(x, y, reduction=reduction, **options)

    def by_peer(torch, x, y, reduction):
        losses = peer(torch, x, y)
        return REDUCE_TENSOR[reduction](losses)

    def expected(x, y, reduction, *value):
        return REDUCE[reduction](formula(x, y, *value))

    return Row(name, call, arguments, expected, peer and by_peer)


def _huber(x, y, delta):
    inner = np.minimum(abs(x - y), delta)
    return inner**2 / 2 + delta * (abs(x - y) - inner)


def _unit(x, p, dim, eps):
    return x / np.maximum((abs(x) ** p).sum(dim, keepdims=True) ** (1 / p), eps)


def _cosine(x, y, dim=-1):
    x, y = np.broadcast_arrays(x, y)
    return (_unit(x, 2, dim, 1e-8) * _unit(y, 2, dim, 1e-8)).sum(dim)


def _long(x, dim=-1):
    """In either library, a direction's second derivative has rounding of 1e-16 / length²."""
    return np.all(np.linalg.norm(x, axis=dim) > 1e-2)


@st.composite
def vector_pairs(draw):
    x, dim = draw(S.axes(S.arrays(S.shapes(1, 3, 2))).filter(lambda both: _long(*both)))
    shape = [
        1 if axis != dim % x.ndim and draw(st.booleans()) else side
        for axis, side in enumerate(x.shape)
    ]
    return x, draw(S.arrays(tuple(shape)).filter(lambda y: _long(y, dim))), dim


@st.composite
def classified(draw, soft=False):
    """`(scores, target, weight, ignore_index, reduction, label_smoothing)`."""
    classes, rest = draw(st.integers(2, 4)), draw(S.shapes(int(soft), 3, max_side=3))
    scores = draw(S.arrays((*rest[:1], classes, *rest[1:])))
    weight = draw(st.none() | st.tuples(*[positive] * classes))
    ignored = -100 if soft else draw(st.sampled_from([-100, -100, -1, 1, 255]))
    if soft:
        target = draw(S.arrays(scores.shape, min_value=0.05, max_value=0.95))
    else:
        choices = st.sampled_from([*range(classes), *[ignored] * draw(st.booleans())])
        others = draw(st.tuples(*[choices] * (math.prod(rest) - 1)))
        counted = draw(st.sampled_from([0, *range(2, classes)]))
        target = np.array([*others, counted]).reshape(rest)
    smoothing = draw(st.sampled_from([0.0, 0.0, 0.1, 1.0]))
    return scores, target, weight, ignored, draw(reductions), smoothing


def _call_cross_entropy(lib, x, target, weight, ignored, reduction, smoothing):
    options = {"ignore_index": ignored, "reduction": reduction, "label_smoothing": smoothing}
    return lib.nn.functional.cross_entropy(x, target, _constant(lib, weight, x), **options)


def _call_nll(lib, x, target, weight, ignored, reduction, _):
    options = {"ignore_index": ignored, "reduction": reduction}
    return lib.nn.functional.nll_loss(x.contiguous(), target, _constant(lib, weight, x), **options)


def _nll(log_p, target, weight, ignored, reduction, smoothing):
    axis = min(log_p.ndim - 1, 1)
    log_p = np.moveaxis(log_p, axis, -1)
    classes = log_p.shape[-1]
    weight = np.array(weight or [1.0] * classes)
    if target.dtype.kind == "f":
        shares, counted, count = np.moveaxis(target, axis, -1), 1, target.size / classes
    else:
        counted = target != ignored
        shares = (target[..., None] == np.arange(classes)) & counted[..., None]
        count = (shares * weight).sum()
    losses = -(((1 - smoothing) * shares + smoothing / classes) * weight * log_p).sum(-1) * counted
    return losses.sum() / count if reduction == "mean" else REDUCE[reduction](losses)


@st.composite
def labelled_rows(draw):
    """The usual case, which has a shorter path: a matrix with a label for each row."""
    rows, classes = draw(st.integers(1, 5)), draw(st.integers(2, 5))
    labels = draw(st.lists(st.integers(0, classes - 1), min_size=rows, max_size=rows))
    return draw(S.arrays((rows, classes), min_value=-30, max_value=30)), np.array(labels)


def _plain(loss):
    return lambda x, labels: loss(x, labels, None, -100, "mean", 0)


def _cross_entropy(x, *rest):
    axis = min(x.ndim - 1, 1)
    shifted = x - x.max(axis, keepdims=True)
    return _nll(shifted - np.logaddexp.reduce(shifted, axis, keepdims=True), *rest)


@st.composite
def binary(draw, low=None, high=None):
    """`(prediction, target, reduction, weight, pos_weight)`. Integer targets are hard labels."""
    x, target, reduction = draw(pairs(prediction=(low, high), target=(0.05, 0.95)))
    if draw(st.booleans()):
        target = np.asarray(target > 0.3, np.int64)
    weights = st.none() | (st.tuples(*[positive] * x.shape[-1]) if x.ndim else positive)
    return x, target, reduction, draw(weights), draw(weights)


def _call_bce(lib, p, target, reduction, weight, _):
    arguments = p, target.to(p.dtype), _constant(lib, weight, p)
    return lib.nn.functional.binary_cross_entropy(*arguments, reduction=reduction)


def _call_bce_with_logits(lib, x, target, reduction, weight, pos_weight):
    arguments = x, target.to(x.dtype), _constant(lib, weight, x)
    options = {"reduction": reduction, "pos_weight": _constant(lib, pos_weight, x)}
    return lib.nn.functional.binary_cross_entropy_with_logits(*arguments, **options)


def _bce_with_logits(x, target, reduction, weight, pos_weight):
    losses = np.array(pos_weight or 1) * target * np.logaddexp(0, -x)
    losses = losses + (1 - target) * np.logaddexp(0, x)
    return REDUCE[reduction](losses * np.array(weight or 1))


@st.composite
def resizings(draw):
    """`(x, size, scale_factor, mode, align_corners)`."""
    sides = draw(st.integers(1, 2))
    x = draw(S.arrays((1, draw(st.integers(1, 2)), *draw(S.shapes(sides, sides, 2)))))
    size = draw(st.none() | st.tuples(*[st.integers(1, 7)] * sides))
    factor = None if size else draw(st.sampled_from([0.5, 1.5, 1.75, 2, 3]))
    if draw(st.booleans()):
        return x, size, factor, "nearest", None
    return x, size, factor, ["linear", "bilinear"][sides - 1], draw(st.booleans())


def _interpolate(x, size, factor, mode, align_corners):
    for axis, side in enumerate(x.shape[2:], 2):
        count = size[axis - 2] if size else int(side * factor)
        step, out = 1 / factor if factor else side / count, np.arange(count)
        if mode == "nearest":
            places = np.floor(out * step + 1e-9)
        elif align_corners:
            places = out * (side - 1) / max(count - 1, 1)
        else:
            places = (out + 0.5) * step - 0.5
        shares = [np.interp(places, range(side), pixel) for pixel in np.eye(side)]
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ np.array(shares), -1, axis)
    return x


@st.composite
def sequence_poolings(draw):
    size = draw(st.integers(1, 3))
    x = draw(S.arrays((*draw(S.shapes(1, 2, max_side=2)), size + draw(st.integers(0, 4)))))
    return x, size, draw(st.integers(1, 3)), draw(st.integers(0, size // 2))


def _max_pool1d(x, size, stride, padding):
    padded = np.pad(x, [(0, 0)] * (x.ndim - 1) + [(padding, padding)], constant_values=-np.inf)
    return np.lib.stride_tricks.sliding_window_view(padded, size, -1).max(-1)[..., ::stride]


def _functional(name):
    return lambda lib, *arguments: getattr(lib.nn.functional, name)(*arguments)


ROWS = [
    regression("mse_loss", lambda x, y: (x - y) ** 2, pairs()),
    regression("l1_loss", lambda x, y: abs(x - y), pairs()),
    regression("huber_loss", _huber, pairs(positive), "delta"),
    regression(
        "smooth_l1_loss",
        lambda x, y, beta: _huber(x, y, beta) / beta if beta else abs(x - y),
        pairs(positive | st.just(0.0)),
        "beta",
    ),
    regression(
        "log_cosh_loss",
        lambda x, y: np.log1p(2 * np.sinh((x - y) / 2) ** 2),
        pairs(prediction=(-30, 30), target=(-30, 30)),
        peer=lambda torch, x, y: torch.log1p(2 * torch.sinh((x - y) / 2) ** 2),
    ),
    regression(
        "mape_loss",
        lambda x, y: 100 * abs(x - y) / abs(y),
        pairs(target=(0.1, None)) | pairs(target=(None, -0.1)),
        peer=lambda torch, x, y: 100 * (x - y).abs() / y.abs(),
    ),
    regression(
        "msle_loss",
        lambda x, y: np.log((1 + x) / (1 + y)) ** 2,
        pairs(prediction=(-0.5, None), target=(-0.5, None)),
        peer=lambda torch, x, y: (x.log1p() - y.log1p()) ** 2,
    ),
    regression(
        "cosine_similarity_loss",
        lambda x, y: 1 - _cosine(x, y),
        pairs(min_dims=1, min_side=2).filter(lambda case: _long(case[0]) and _long(case[1])),
        peer=lambda torch, x, y: 1 - torch.nn.functional.cosine_similarity(x, y, -1),
    ),
    Row("cosine_similarity", _functional("cosine_similarity"), vector_pairs(), _cosine),
    Row(
        "normalize",
        _functional("normalize"),
        st.builds(
            lambda both, p: (both[0], p, both[1]),
            S.axes(S.arrays(min_dims=1)).filter(lambda both: _long(*both)),
            st.sampled_from([1.0, 2.0, 3.0]),
        ),
        lambda x, p, dim: _unit(x, p, dim, 1e-12),
    ),
    Row("cross_entropy", _call_cross_entropy, classified(), _cross_entropy),
    Row(
        "cross_entropy_plain",
        _functional("cross_entropy"),
        S.shapes(2, 2, 2).flatmap(
            lambda shape: st.tuples(
                S.arrays(shape), st.tuples(*[st.integers(0, shape[1] - 1)] * shape[0]).map(np.array)
            )
        ),
        lambda x, labels: _cross_entropy(x, labels, None, -100, "mean", 0),
    ),
    Row("cross_entropy_soft", _call_cross_entropy, classified(soft=True), _cross_entropy),
    Row("nll_loss", _call_nll, classified(), lambda *case: _nll(*case[:-1], 0)),
    Row(
        "plain_cross_entropy", _functional("cross_entropy"), labelled_rows(), _plain(_cross_entropy)
    ),
    Row("plain_nll_loss", _functional("nll_loss"), labelled_rows(), _plain(_nll)),
    Row(
        "binary_cross_entropy",
        _call_bce,
        binary(0.05, 0.95),
        lambda p, *rest: _bce_with_logits(np.log(p / (1 - p)), *rest[:-1], None),
    ),
    Row(
        "binary_cross_entropy_of_sigmoid",
        lambda lib, x, *rest: _call_bce(lib, x.sigmoid(), *rest),
        binary(-8, 8) | binary(-500, -100) | binary(100, 500),
        lambda *case: _bce_with_logits(*case[:-1], None),
        lambda torch, *case: _call_bce_with_logits(torch, *case[:-1], None),
    ),
    Row("binary_cross_entropy_with_logits", _call_bce_with_logits, binary(), _bce_with_logits),
    Row(
        "kl_div",
        lambda lib, x, y, reduction: lib.nn.functional.kl_div(x, y, reduction=reduction),
        pairs(target=(0.05, 0.95)),
        lambda x, y, reduction: REDUCE[reduction](y * (np.log(y) - x)),
        lambda torch, x, y, reduction: REDUCE_TENSOR[reduction](
            torch.nn.functional.kl_div(x, y, reduction="none")
        ),
    ),
    Row("interpolate", _functional("interpolate"), resizings(), _interpolate),
    Row("max_pool1d", _functional("max_pool1d"), sequence_poolings(), _max_pool1d),
]
