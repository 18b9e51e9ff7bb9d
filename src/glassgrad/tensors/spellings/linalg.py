"""The norms that programs call as `linalg.norm` and `linalg.vector_norm`."""

from glassgrad.tensors.core.tensor import Tensor
from glassgrad.tensors.functions import reducing
from glassgrad.tensors.functions.arguments import Dims, numpy_names, to_axes


@numpy_names
def vector_norm(x: Tensor, ord: float = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The norm of the elements along `dim`, taken as a vector."""
    return reducing.norm(x, ord, dim, keepdim)


@numpy_names
def norm(
    x: Tensor, ord: float | str | None = None, dim: Dims = None, keepdim: bool = False
) -> Tensor:
    """A norm of vectors, or the Frobenius norm of matrices."""
    if ord not in (None, "fro") and len(to_axes(dim, x.ndim)) > 1:
        raise ValueError(f'The only matrix norm here is "fro", not {ord!r}. See vector_norm.')
    return reducing.norm(x, ord, dim, keepdim)
