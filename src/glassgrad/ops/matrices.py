"""Matrix products. Both arguments have two dimensions or more; the leading ones broadcast."""

from glassgrad.engine import Op
from glassgrad.geometry import Array
from glassgrad.kernels.dispatch import tuned
from glassgrad.ops.shaping import swap_last


def _work(x: Array, y: Array, bias: Array | None = None) -> int:
    """The kernel takes over at 64 x 64 x 64, which is also where BLAS would wake its threads."""
    return int(x.size * y.shape[-1] if x.ndim >= y.ndim else x.shape[-2] * y.size) >> 5


@tuned("matmul.matmul", _work)
def _matmul(x: Array, y: Array, bias: Array | None = None) -> Array:
    out: Array = x.dot(y) if x.ndim == y.ndim == 2 else x @ y
    if bias is not None:
        out += bias
    return out


matmul: Op = Op(
    "matmul",
    _matmul,
    x=lambda g, y: matmul(g, swap_last(y)),
    y=lambda g, x: matmul(swap_last(x), g),
)

# A dense layer on a matrix of rows. Its weight is (out, in) in shape but (in, out) in memory,
# which is what the product reads fastest, so the weight's gradient is made that way too.
linear = Op(
    "linear",
    lambda x, weight, bias: _matmul(x, weight.T, bias),
    x=lambda g, weight: matmul(g, weight),
    weight=lambda g, x: matmul(x.T, g).T,
    bias=lambda g: g,
)
