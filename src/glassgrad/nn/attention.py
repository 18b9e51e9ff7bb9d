"""Multi-head attention."""

from glassgrad.nn import functional as F
from glassgrad.nn import init
from glassgrad.nn.functional.attention import as_bias, causal, weights_of
from glassgrad.nn.functional.checks import like_weight, running_layer
from glassgrad.nn.layers import Linear, takes_dtype
from glassgrad.nn.module import Module, Parameter
from glassgrad.tensors import Tensor
from glassgrad.tensors.functions.creation import zeros


class MultiheadAttention(Module):
    """Attention by `num_heads` heads: `out, weights = attention(query, key, value)`.

    The query is (L, N, embed_dim) and the key and value (S, N, ...), or N first with
    `batch_first`. Masks are True where a key is hidden, or are floats to add to the scores:
    `key_padding_mask` is (N, S), and `attn_mask` (L, S) or (N * num_heads, L, S).
    """

    _is_one_layer = True  # in a drawing, though it holds another

    @takes_dtype
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
    ) -> None:
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(f"{embed_dim} features cannot be divided among {num_heads} heads.")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.batch_first = dropout, batch_first
        self.in_proj_weight: Parameter | None = None
        shapes = {"in": (3 * embed_dim, embed_dim)}
        if not self.kdim == self.vdim == embed_dim:
            widths = {"q": embed_dim, "k": self.kdim, "v": self.vdim}
            shapes = {name: (embed_dim, width) for name, width in widths.items()}
        for name, shape in shapes.items():
            setattr(self, f"{name}_proj_weight", Parameter(init.xavier_uniform_(zeros(shape))))
        self.in_proj_bias = Parameter(zeros(3 * embed_dim)) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias)
        if self.out_proj.bias is not None:
            init.zeros_(self.out_proj.bias)

    def _heads(self, *inputs: Tensor) -> list[Tensor]:
        """The query, key and value projected, each as (N, heads, length, head_dim)."""
        joint, bias = self.in_proj_weight, self.in_proj_bias
        weights = (
            [getattr(self, f"{n}_proj_weight") for n in "qkv"] if joint is None else joint.chunk(3)
        )
        projected = map(F.linear, inputs, weights, [None] * 3 if bias is None else bias.chunk(3))
        split = [x.unflatten(-1, (self.num_heads, self.head_dim)) for x in projected]
        if inputs[0].ndim == 2:
            return [x.transpose(0, 1)[None] for x in split]
        return [x.permute((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)) for x in split]

    def _bias(
        self, q: Tensor, k: Tensor, mask: Tensor | None, padding: Tensor | None
    ) -> Tensor | None:
        (size, heads, queries, _), keys, bias = q.shape, k.shape[2], None
        for name, given, shapes in (
            ("attn_mask", mask, [(queries, keys), (size * heads, queries, keys)]),
            ("key_padding_mask", padding, [(size, keys), *[(keys,)] * (size == 1)]),
        ):
            if given is not None and given.shape not in shapes:
                raise ValueError(
                    f"{running_layer('attention')} needs a {name} of shape "
                    f"{' or '.join(map(str, shapes))}, not {given.shape}. Check batch_first, "
                    f"which is {self.batch_first}."
                )
        if mask is not None:
            bias = as_bias(
                mask if mask.ndim == 2 else mask.unflatten(0, (size, heads)), True, q.dtype
            )
        if padding is not None:
            bias = as_bias(padding.reshape(size, 1, 1, keys), True, q.dtype) + (
                0 if bias is None else bias
            )
        return bias

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        query, key, value = (like_weight(x, self.out_proj.weight) for x in (query, key, value))
        batch = 0 if self.batch_first else 1
        fits = query.ndim == key.ndim in (2, 3) and key.shape[:-1] == value.shape[:-1]
        if not fits or (query.ndim == 3 and query.shape[batch] != key.shape[batch]):
            raise ValueError(
                f"{running_layer('attention')} got a query {query.shape}, a key {key.shape} and a "
                f"value {value.shape}. They need one batch size in dimension {batch}, and the last "
                "two one length."
            )
        q, k, v = self._heads(query, key, value)
        if is_causal and attn_mask is None:
            attn_mask = causal(q.shape[2], k.shape[2], q.dtype)
        weights = weights_of(q, k, self._bias(q, k, attn_mask, key_padding_mask), None)
        weights = F.dropout(weights, self.dropout, self.training)
        order = (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        out = self.out_proj((weights @ v).permute(order).reshape(query.shape))
        if not need_weights:
            return out, None
        weights = weights if query.ndim == 3 else weights[0]
        return out, weights.mean(-3) if average_attn_weights else weights
