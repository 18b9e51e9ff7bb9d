"""Each family of ops: a function of either library, and its arguments' small and large shapes."""

import functools

import numpy as np

MATRIX = [(16, 32)], [(1024, 1024)]
MATRICES = [(16, 32)] * 2, [(1024, 1024)] * 2
IMAGES = [(2, 4, 8, 8)], [(32, 32, 32, 32)]


@functools.cache
def _integers(lib, count, below):
    return lib.tensor(np.random.default_rng(0).integers(below, size=count))


def _batch_norm(lib, x, weight, bias):
    return lib.nn.functional.batch_norm(x, None, None, weight, bias, training=True)


def _layer_norm(lib, x, weight, bias):
    return lib.nn.functional.layer_norm(x, x.shape[-1:], weight, bias)


def _gather(lib, x):
    return x.gather(1, _integers(lib, (len(x), 8), x.shape[1]))


def _enlarge(lib, x):
    return lib.nn.functional.interpolate(x, scale_factor=2, mode="bilinear")


def _cross_entropy(lib, x):
    return lib.nn.functional.cross_entropy(x, _integers(lib, *x.shape))


@functools.cache
def _cube(lib):
    class Cube(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * x * x

        @staticmethod
        def backward(ctx, g):
            (x,) = ctx.saved_tensors
            return 3 * g * x * x

    return Cube.apply


FAMILIES = {
    "arithmetic": (lambda lib, x, y: x * y + x, *MATRICES),
    "broadcasting": (lambda lib, x, y: x * y, [(16, 32), (32,)], [(1024, 1024), (1024,)]),
    "exp and log": (lambda lib, x: (x.exp() + 1).log(), *MATRIX),
    "power": (lambda lib, x: x**3, *MATRIX),
    "sin": (lambda lib, x: x.sin(), *MATRIX),
    "ReLU": (lambda lib, x: x.relu(), *MATRIX),
    "tanh and sigmoid": (lambda lib, x: x.tanh().sigmoid(), *MATRIX),
    "GELU": (lambda lib, x: lib.nn.functional.gelu(x), *MATRIX),
    "where": (lambda lib, x, y: lib.where(x > y, x, y), *MATRICES),
    "sum and mean": (lambda lib, x: x.sum(0).mean() + x.mean(1).sum(), *MATRIX),
    "max": (lambda lib, x: x.amax(1), *MATRIX),
    "top 5": (lambda lib, x: x.topk(5, 1).values, *MATRIX),
    "running sum": (lambda lib, x: x.cumsum(1), *MATRIX),
    "variance": (lambda lib, x: x.var(1), *MATRIX),
    "softmax": (lambda lib, x: x.softmax(1), *MATRIX),
    "cross-entropy": (_cross_entropy, *MATRIX),
    "matmul": (lambda lib, x, y: x @ y, [(16, 32), (32, 16)], [(512, 512)] * 2),
    "batched matmul": (lambda lib, x, y: x @ y, [(4, 8, 8)] * 2, [(64, 64, 64)] * 2),
    "reshape and transpose": (lambda lib, x: x.t().reshape(-1), *MATRIX),
    "slice and cat": (lambda lib, x, y: lib.cat([x[1:], y[:-1]], 1), *MATRICES),
    "index by array": (lambda lib, x: x[_integers(lib, len(x), len(x))], *MATRIX),
    "gather": (_gather, *MATRIX),
    "convolution": (
        lambda lib, x, w: lib.nn.functional.conv2d(x, w, padding=1),
        [(2, 4, 8, 8), (4, 4, 3, 3)],
        [(32, 32, 32, 32), (32, 32, 3, 3)],
    ),
    "max pooling": (lambda lib, x: lib.nn.functional.max_pool2d(x, 2), *IMAGES),
    "average pooling": (lambda lib, x: lib.nn.functional.avg_pool2d(x, 2), *IMAGES),
    "bilinear resizing": (_enlarge, *IMAGES),
    "batch norm": (_batch_norm, [(2, 4, 8, 8), (4,), (4,)], [(32, 32, 32, 32), (32,), (32,)]),
    "layer norm": (_layer_norm, [(16, 32), (32,), (32,)], [(1024, 1024), (1024,), (1024,)]),
    "custom Function": (lambda lib, x: _cube(lib)(x), *MATRIX),
}

SIZES = ["small", "large"]
MODES = ["float32", "float64", "create_graph"]


def case(lib, family, size, mode):
    """A forward and backward pass. With `create_graph`, a backward pass through that as well."""
    function, *shapes = FAMILIES[family]
    rng = np.random.default_rng(0)
    dtype = np.float64 if mode == "float64" else np.float32
    inputs = [
        lib.tensor(rng.standard_normal(shape).astype(dtype), requires_grad=True)
        for shape in shapes[SIZES.index(size)]
    ]
    seed = lib.tensor(rng.standard_normal(tuple(function(lib, *inputs).shape)).astype(dtype))
    seed.requires_grad_(mode == "create_graph")
    directions = [lib.tensor(rng.standard_normal(tuple(x.shape)).astype(dtype)) for x in inputs]

    def run():
        out = function(lib, *inputs)
        grads = lib.autograd.grad(out, inputs, seed, create_graph=seed.requires_grad)
        if seed.requires_grad:
            return lib.autograd.grad(grads, [seed, *inputs], directions, allow_unused=True)[:1]
        return out, *grads

    return run, [tensor.detach().numpy() for tensor in run()]
