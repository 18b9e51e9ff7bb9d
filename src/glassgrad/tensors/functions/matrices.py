"""Matrix products."""

from collections.abc import Callable

from glassgrad.ops import matrices, shaping
from glassgrad.tensors.core.promotion import pair
from glassgrad.tensors.core.tensor import Operand, Tensor, as_tensor
from glassgrad.tensors.functions.arguments import named
from glassgrad.tensors.functions.precision import halves_in_float32

__all__ = ["bmm", "dot", "matmul", "mm", "mv", "outer"]


def matmul(x: Operand, y: Operand) -> Tensor:
    """`x @ y`. A vector counts as a row or a column, and leading dimensions broadcast."""
    both: tuple[Tensor, Tensor] = pair(as_tensor(x), as_tensor(y))
    return _matmul(*both)


@halves_in_float32
def _matmul(left: Tensor, right: Tensor) -> Tensor:
    a, b = left.shape, right.shape
    if not a or not b or a[-1] != b[-min(2, len(b))]:
        raise ValueError(
            f"Shapes {a} and {b} cannot be multiplied as matrices: the first must have as many "
            "columns as the second has rows."
        )
    if len(a) > 2 and len(b) == 2:
        # One tall product is quicker than many, and its gradient needs no sum over the batch.
        rows = shaping.reshape(left, (left.numel() // (a[-1] or 1), a[-1])) if a[-1] else left
        return shaping.reshape(matrices.matmul(rows, right), (*a[:-1], b[1]))
    if len(a) > 1 and len(b) > 1:
        return matrices.matmul(left, right)
    left = shaping.reshape(left, (1, *a)) if len(a) == 1 else left
    right = shaping.reshape(right, (*b, 1)) if len(b) == 1 else right
    out = matrices.matmul(left, right)
    return shaping.reshape(out, (*out.shape[:-2], *a[-2:-1], *(b[-1:] if b[1:] else ())))


def _strictly(name: str, x: Tensor, y: Tensor, *ndims: int) -> None:
    if (x.ndim, y.ndim) != ndims or x.shape[:-2] != y.shape[:-2]:
        raise ValueError(
            f"{name} needs operands of {ndims[0]} and {ndims[1]} dimensions and does not "
            f"broadcast, but got shapes {x.shape} and {y.shape}. See matmul."
        )


def _product(name: str, ndims: tuple[int, int], doc: str) -> Callable[[Tensor, Tensor], Tensor]:
    def product(x: Tensor, y: Tensor) -> Tensor:
        _strictly(name, x, y, *ndims)
        return matmul(x, y)

    return named(product, name, doc)


dot = _product("dot", (1, 1), "The inner product of two vectors.")
mv = _product("mv", (2, 1), "A matrix times a vector.")
mm = _product("mm", (2, 2), "The product of two matrices.")
bmm = _product("bmm", (3, 3), "The products of two batches of matrices.")


def outer(x: Tensor, y: Tensor) -> Tensor:
    """The matrix of `x[i] * y[j]`."""
    _strictly("outer", x, y, 1, 1)
    return matmul(x[:, None], y[None])
