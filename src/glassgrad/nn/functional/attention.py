"""Attention: each query takes a mean of the values, weighted by how well their keys match it."""

import math

import numpy as np

from glassgrad.arrays import all_finite
from glassgrad.nn.functional.activations import dropout
from glassgrad.nn.functional.checks import running_layer
from glassgrad.ops.softmax import masked_softmax
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import as_floats, as_tensor
from glassgrad.tensors.functions.precision import halves_in_float32


def as_bias(mask: Tensor, hides: bool, dtype: object) -> Tensor:
    """What a mask adds to the scores. Where a boolean one equals `hides`, that is -inf."""
    mask = as_tensor(mask)
    if mask.is_floating_point():
        return mask.to(dtype)
    if mask.dtype.kind != "b":
        raise TypeError(
            f"An attention mask holds booleans or floats, not {mask.dtype}. Use .bool()."
        )
    return mask.new_zeros(mask.shape, dtype=dtype).masked_fill(mask == hides, -math.inf)


def causal(queries: int, keys: int, dtype: object) -> Tensor:
    """The bias that hides later keys from each query."""
    return as_tensor(np.where(np.tri(queries, keys, dtype=bool), 0, np.float32(-np.inf)), dtype)


@halves_in_float32
def weights_of(query: Tensor, key: Tensor, bias: Tensor | None, scale: float | None) -> Tensor:
    factor = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    with np.errstate(over="ignore"):
        scores = query.matmul(key.mT)
    if not all_finite(scores._data):  # They may be in range once they are scaled.
        scores, factor = (query * factor).matmul(key.mT), 1
    if bias is None:
        return masked_softmax(scores, scores.dtype.type(0), float(factor))
    pairs = zip(bias.shape[::-1], scores.shape[::-1], strict=False)
    if bias.ndim > scores.ndim or any(size not in (1, full) for size, full in pairs):
        raise ValueError(
            f"{running_layer('attention')} has scores of shape {scores.shape}, which end in "
            f"(queries, keys). A mask of shape {bias.shape} does not fit them."
        )
    return masked_softmax(scores, bias, float(factor))


@halves_in_float32
def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value`, from (..., L, E), (..., S, E) and (..., S, V).

    `scale` defaults to `1 / sqrt(E)`. A boolean mask is True where a query may see a key, and a
    mask of floats is added to the scores. With `is_causal` no query sees a later key.
    """
    query, key, value = map(as_floats, (query, key, value))
    shapes = q, k, v = query.shape, key.shape, value.shape
    if min(map(len, shapes)) < 2 or q[-1] != k[-1] or k[-2] != v[-2]:
        raise ValueError(
            f"{running_layer('attention')} needs a query (..., L, E), a key (..., S, E) and a "
            f"value (..., S, V), not {q}, {k} and {v}."
        )
    bias = None if attn_mask is None else as_bias(attn_mask, False, query.dtype)
    if is_causal:
        later = causal(q[-2], k[-2], query.dtype)
        bias = later if bias is None else later + bias
    return dropout(weights_of(query, key, bias, scale), dropout_p, True) @ value
