"""The transformer of "Attention Is All You Need", and its parts."""

import copy
from collections.abc import Callable
from typing import Any

from glassgrad.hardware import check_device
from glassgrad.nn import functional as F
from glassgrad.nn import init
from glassgrad.nn.activations import Dropout
from glassgrad.nn.attention import MultiheadAttention
from glassgrad.nn.containers import ModuleList
from glassgrad.nn.functional.attention import causal
from glassgrad.nn.layers import Linear, takes_dtype
from glassgrad.nn.module import Module
from glassgrad.nn.normalization import LayerNorm
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.conversion import float32

type Mask = Tensor | None

_ACTIVATIONS = {"relu": F.relu, "gelu": F.gelu}


class _Layer(Module):
    _attentions: tuple[str, ...]
    self_attn: MultiheadAttention
    norm1: LayerNorm

    @takes_dtype
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
    ) -> None:
        if not callable(activation) and activation not in _ACTIVATIONS:
            raise ValueError(
                f'activation must be "relu", "gelu" or a function, not {activation!r}.'
            )
        for name in self._attentions:
            attention = MultiheadAttention(d_model, nhead, dropout, bias, batch_first=batch_first)
            self.add_module(name, attention)
        self.linear1, self.dropout = Linear(d_model, dim_feedforward, bias), Dropout(dropout)
        self.linear2, self.norm_first = Linear(dim_feedforward, d_model, bias), norm_first
        for number in range(1, len(self._attentions) + 2):
            self.add_module(f"norm{number}", LayerNorm(d_model, layer_norm_eps, bias=bias))
            self.add_module(f"dropout{number}", Dropout(dropout))
        self.activation: Any = activation if callable(activation) else _ACTIVATIONS[activation]

    def _blocks(self, x: Tensor, *attentions: tuple[Mask, Mask, Mask, bool | None]) -> Tensor:
        """Each attention, given as (memory, mask, padding, is_causal), then the dense layers."""
        for number, attention in enumerate([*attentions, None], 1):
            norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
            inner = norm(x) if self.norm_first else x
            if attention is None:
                inner = self.linear2(self.dropout(self.activation(self.linear1(inner))))
            else:
                memory, mask, padding, is_causal = attention
                seen, attend = (
                    inner if memory is None else memory,
                    getattr(self, self._attentions[number - 1]),
                )
                inner, _ = attend(inner, seen, seen, padding, False, mask, is_causal=is_causal)
            x = x + dropout(inner) if self.norm_first else norm(x + dropout(inner))
        return x


class TransformerEncoderLayer(_Layer):
    """Self-attention, then two dense layers. Each part is added to its input and normalised."""

    _attentions = ("self_attn",)

    def forward(
        self,
        src: Tensor,
        src_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = False,
    ) -> Tensor:
        return self._blocks(src, (None, src_mask, src_key_padding_mask, is_causal))


class TransformerDecoderLayer(_Layer):
    """An encoder layer that also attends to `memory`, the encoder's output."""

    _attentions = ("self_attn", "multihead_attn")

    def forward(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
        tgt_is_causal: bool | None = False,
        memory_is_causal: bool = False,
    ) -> Tensor:
        own = None, tgt_mask, tgt_key_padding_mask, tgt_is_causal
        return self._blocks(
            tgt, own, (memory, memory_mask, memory_key_padding_mask, memory_is_causal)
        )


class _Stack(Module):
    def __init__(self, layer: Module, num_layers: int, norm: Module | None) -> None:
        self.layers = ModuleList(copy.deepcopy(layer) for _ in range(num_layers))
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Tensor, *args: Any, **options: Any) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **options)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """`num_layers` copies of a layer. `enable_nested_tensor` is PyTorch's, and changes nothing."""

    def __init__(
        self,
        encoder_layer: Module,
        num_layers: int,
        norm: Module | None = None,
        enable_nested_tensor: bool = True,
    ) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(
        self,
        src: Tensor,
        mask: Mask = None,
        src_key_padding_mask: Mask = None,
        is_causal: bool | None = None,
    ) -> Tensor:
        padding = src_key_padding_mask
        return self._run(src, src_mask=mask, src_key_padding_mask=padding, is_causal=is_causal)


class TransformerDecoder(_Stack):
    """`num_layers` copies of a decoder layer. It is called as the layer is."""

    def __init__(self, decoder_layer: Module, num_layers: int, norm: Module | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(self, tgt: Tensor, memory: Tensor, *masks: Any, **options: Any) -> Tensor:
        return self._run(tgt, memory, *masks, **options)


class Transformer(Module):
    """An encoder and a decoder. Further keywords are those of their layers."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Tensor], Tensor] = "relu",
        **options: Any,
    ) -> None:
        settings = d_model, nhead, dim_feedforward, dropout, activation
        first = TransformerEncoderLayer(*settings, **options)
        second = TransformerDecoderLayer(*settings, **options)
        self.encoder = TransformerEncoder(first, num_encoder_layers, copy.deepcopy(first.norm1))
        self.decoder = TransformerDecoder(second, num_decoder_layers, copy.deepcopy(first.norm1))
        self.d_model, self.nhead, self.batch_first = d_model, nhead, first.self_attn.batch_first
        for p in self.parameters():
            if p.ndim > 1:
                init.xavier_uniform_(p)

    def forward(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        *masks: Mask,
        src_is_causal: bool | None = None,
        **options: Any,
    ) -> Tensor:
        memory = self.encoder(src, src_mask, src_key_padding_mask, src_is_causal)
        return self.decoder(tgt, memory, tgt_mask, memory_mask, *masks, **options)  # type: ignore[no-any-return]

    @staticmethod
    def generate_square_subsequent_mask(
        sz: int, device: object = None, dtype: Any = None
    ) -> Tensor:
        """The mask that hides later positions: -inf above the diagonal, and 0 elsewhere."""
        check_device(device)
        return causal(sz, sz, float32 if dtype is None else dtype)
