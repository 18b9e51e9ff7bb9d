"""Every public function on large arguments: the rows of the tests' table of ops, forward and
backward, and then the functions that have no gradient.

Arguments are written as Python, in which `f(*shape)` makes normal floats, `p` floats between 0.1
and 0.9, `i(below, *shape)` integers and `b` booleans. `n` is a side of about 1,000, and a capital
letter is a usual array of about n² elements.
"""

import numpy as np

from tests.table import TABLE
from tests.table.row import as_tensors

ROWS = {row.name: row for row in TABLE}

_USUAL = {
    "X": "f(n, n)",
    "P": "p(n, n)",
    "B": "b(n, n)",
    "I": "i(n, n, n)",
    "V": "f(n * n)",
    "M": "f(n // 32, 32, 32, n // 32)",  # maps
    "C": "f(32)",  # a number for each of their channels
}

# Rows that are not named here take a tensor X for each argument of their simplest example.
_ARGUMENTS = {
    "P": "sqrt, rsqrt, log, log1p, log2, log10, reciprocal, asin, acos, tan",
    "P, P": "pow, div, remainder",
    "X, X, P": "addcdiv",
    "X, 3": "with numbers, pow of a number",
    "X, 0.5": "clamp_min, clamp_max, leaky_relu, elu",
    "X, -1, 1": "clamp",
    "X, 1, 20": "softplus",
    "B, X, X": "where",
    "X, B, 0.5": "masked_fill",
    "X, (slice(1, None), slice(None, None, 2))": "index with slices",
    "X, (i(n, n * n // 8), i(n, n * n // 8))": "index with arrays",
    "X, i(n, n)": "index with rows, cross_entropy_plain, plain_cross_entropy, plain_nll_loss",
    "X, B": "index with a mask",
    "X, slice(1, None), f(n - 1, n)": "assign to slices",
    "X, np.arange(n)[::-1].copy(), X": "assign to arrays",
    "X, B, f()": "assign to a mask",
    "f(4)": "parts of a table",
    "X, 1, I": "gather",
    "X, 1, X.argsort(), X": "scatter",
    "X, 1, I, X": "scatter_add",
    "X, 1, i(n, n)": "index_select",
    "X, 1, 2": "repeat_interleave, roll",
    "M, f(32, 32, 3, 3), C, 1, 1, 1, 1": "conv2d",
    "M, f(32, 32, 3, 3), C, 1, 'same', 1, 1": "conv2d with the same size",
    "f(n // 32, 32, n), f(32, 32, 5), C, 1, 2, 1, 1": "conv1d",
    "M, f(32, 16, 4, 4), f(16), 2, 1": "conv_transpose2d",
    "M, f(3, 2)": "Conv2d with mirrored edges",
    "M": "MaxUnpool2d",
    "M, 2": "max_pool2d, avg_pool2d, pixel_shuffle, ZeroPad2d, ConstantPad2d, ConstantPad1d, "
    "ReflectionPad2d, ReplicationPad2d",
    "M, (2, 2, 2, 2)": "pad constant, pad reflect, pad replicate, pad circular",
    "f(n // 32, 32, n), 2": "max_pool1d",
    "M, (3, 3)": "adaptive_avg_pool2d",
    "M, None, 2, 'bilinear', False": "interpolate",
    "M, C": "prelu",
    "M, [[0.0] * 32, [1.0] * 32], C, C": "batch_norm in training, batch_norm in evaluation",
    "M, 4, C, C": "group_norm",
    "M, C, C": "InstanceNorm2d",
    "X, (n,), f(n), f(n)": "layer_norm",
    "X, X, f(n)": "linear",
    "i(n, 8, n // 8), X": "embedding",
    "X, X, 'mean'": "mse_loss, l1_loss, log_cosh_loss, cosine_similarity_loss",
    "P, P, 'mean'": "mape_loss, msle_loss",
    "X, P, 'sum'": "kl_div",
    "X, X, 'mean', 1.0": "huber_loss, smooth_l1_loss",
    "X, X, 1": "cosine_similarity",
    "X, 2.0, 1": "normalize",
    "X, i(n, n), None, 0, 'mean', 0.1": "cross_entropy, nll_loss",
    "X, P, None, -100, 'mean', 0.0": "cross_entropy_soft",
    "P, B, 'mean', None, None": "binary_cross_entropy",
    "X, B, 'mean', None, None": "binary_cross_entropy_of_sigmoid, binary_cross_entropy_with_logits",
    "X, X": "matmul, mm",
    "f(n // 8, 90, 90), f(n // 8, 90, 90)": "bmm",
    "X, f(n)": "mv",
    "V, V": "dot",
    "f(n), f(n)": "outer",
    "'bij,bkj->bik', f(n // 8, 90, 90), f(n // 8, 90, 90)": "einsum",
    "X, 1, False": "sum, mean, amax, amin, var, var with no correction, std, norm 1, norm 2, "
    "norm 3, norm inf, norm -inf, logsumexp, max along a dimension, min along a dimension, sort",
    "1 + X / 100, 1, False": "prod",
    "1 + X / 1000": "prod of all",
    "1 + X / 100, 1": "cumprod",
    "X, 1": "median along a dimension, cumsum, softmax, log_softmax, log of softmax, unflatten, "
    "unsqueeze, narrow, unbind, tril, triu, diag",
    "X, 1, None": "linalg.norm",
    "X, 10, 1, True": "topk",
    "X, (-1,)": "reshape, flip",
    "X, 0, 1": "flatten, transpose, movedim",
    "X, (1, 0)": "permute",
    "f(n), (n, n)": "expand",
    "f(n // 2, n // 2), (2, 2)": "repeat, tile",
    "1, X, X": "cat, stack",
    "X, 1, n // 4": "split",
    "X, 1, 4": "chunk",
    "f(n), f(n), 'ij'": "meshgrid",
    "X, 0, 1, 0": "diagonal",
    "f(8, 8, n // 8, 64), f(8, 8, n // 8, 64), f(8, 8, n // 8, 64), None, 0.0, True": (
        "scaled_dot_product_attention"
    ),
}
ARGUMENTS = {name: text for text, names in _ARGUMENTS.items() for name in names.split(", ")}

# Rows that make a layer or seed in every call. Here a layer is made, with these arguments,
# for these inputs.
_TOKENS = "f(n // 16, 32, 128)"
LAYERS = {
    **dict.fromkeys(["dropout", "dropout2d"], ((0.5,), "M")),
    **dict.fromkeys(["RNNCell", "GRUCell", "LSTMCell"], ((256, 256), "f(n, 256)")),
    **dict.fromkeys(["RNN", "GRU", "LSTM"], ((128, 256), _TOKENS)),
    "MultiheadAttention": ((128, 4), ", ".join([_TOKENS] * 3)),
    "TransformerEncoderLayer": ((128, 4, 512, 0.0), _TOKENS),
    "TransformerDecoderLayer": ((128, 4, 512, 0.0), f"{_TOKENS}, {_TOKENS}"),
}

# As calls on `lib`, where `F` is its `nn.functional`. Each is named by its text.
_CALLS = {
    "lib.{}(X, P)": "eq ne lt le gt ge isclose floor_divide normal",
    "lib.{}(X, X)": "allclose equal",
    "lib.{}(X)": "isfinite isinf isnan argmax count_nonzero empty_like zeros_like ones_like "
    "rand_like randn_like",
    "lib.{}(X, 1)": "argmax argmin argsort full_like",
    "lib.{}(B)": "all any nonzero logical_not bitwise_not",
    "lib.{}(B, B)": "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor",
    "lib.{}(n, n)": "empty zeros ones eye rand randn",
    "lib.{}(n * n)": "arange randperm",
    "lib.{}(I.flatten())": "bincount unique",
    "lib.{}(X.numpy())": "tensor from_numpy from_dlpack",
    "lib.{}": "full((n,n),2.0) linspace(0,1,n*n) randint(9,(n,n)) randint_like(I,9) bernoulli(P) "
    "multinomial(P,1) histogram(X,100) broadcast_to(X,(2,n,n))",
    "X.{}()": "double half long bool t().contiguous uniform_ normal_",
    "{}": "F.one_hot(I[0],n) I.float() B.float() X.copy_(P) X.fill_(2) X.add_(P) X.mul_(-1)",
}
WITHOUT_GRADIENT = [call.format(name) for call, names in _CALLS.items() for name in names.split()]

NAMES = [*ROWS, *WITHOUT_GRADIENT]


def _scope(side):
    rng = np.random.default_rng(0)
    scope = {
        "np": np,
        "n": side,
        "f": lambda *shape: rng.standard_normal(shape),
        "p": lambda *shape: rng.uniform(0.1, 0.9, shape),
        "i": lambda below, *shape: rng.integers(below, size=shape),
        "b": lambda *shape: rng.random(shape) < 0.5,
    }

    class Usual(dict):
        def __missing__(self, letter):
            return eval(_USUAL[letter], scope)

    return scope, Usual()


def _arguments(lib, text, side):
    return as_tensors(lib, eval(f"[{text}]", *_scope(side)), np.float32)


def _default_arguments(row):
    from hypothesis import Phase, find, settings

    once = settings(database=None, phases=[Phase.generate])
    return ", ".join("X" * len(find(row.arguments, lambda _: True, settings=once)))


def _layer(lib, name, side):
    settings, text = LAYERS[name]
    inputs = _arguments(lib, text, side)
    layer = getattr(lib.nn, name[0].upper() + name[1:])(*settings)

    def call(_, *values):
        out = layer(*values[: len(inputs)])
        return out[0] if isinstance(out, tuple) else out

    return call, [*inputs, *layer.parameters()]


def case(lib, name, side):
    """A function to time, and no results: the tests compare those with PyTorch's."""
    if name in WITHOUT_GRADIENT:
        code = compile(name, name, "eval")
        given = {x: _arguments(lib, x, side)[0].detach() for x in code.co_names if x in _USUAL}
        given |= {"lib": lib, "F": lib.nn.functional, "n": side}
        return lambda: eval(code, given), []
    if name in LAYERS:
        call, arguments = _layer(lib, name, side)
    else:
        row = ROWS[name]
        arguments = _arguments(lib, ARGUMENTS.get(name) or _default_arguments(row), side)
        # PyTorch lacks some of the losses.
        lacking = name.endswith("_loss") and not hasattr(lib.nn.functional, name)
        call = (lacking and row.peer) or row.call
    inputs = [x for x in arguments if getattr(x, "requires_grad", False)]
    seed = lib.rand(call(lib, *arguments).shape)

    def run():
        if (out := call(lib, *arguments)).requires_grad:
            lib.autograd.grad(out, inputs, seed, allow_unused=True)

    return run, []
