"""Recurrent and attention layers as modules. The table of ops has their derivatives."""

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.nn import functional as F
from glassgrad.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def noise(lib, *shape):
    return lib.tensor(np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32))


def arrays_in(value):
    if isinstance(value, tuple):
        return [array for part in value for array in arrays_in(part)]
    return [] if value is None else [value.detach().numpy()]


def packed(lib, lengths, **options):
    return lib.nn.utils.rnn.pack_padded_sequence(noise(lib, 4, 3, 6), lengths, **options)


def translate(lib, model):
    ahead = lib.nn.Transformer.generate_square_subsequent_mask(3) < 0
    padding = lib.tensor([[False, False, False, True], [False] * 4])
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    return model(noise(lib, 4, 2, 6), noise(lib, 3, 2, 6), tgt_mask=ahead, **masks)


CALLS = {
    "relu": (("RNN", 6, 4, 2, "relu", False, True), lambda lib, m: m(noise(lib, 2, 5, 6))),
    "no batch": (("LSTM", 6, 4, 2, True, True), lambda lib, m: m(noise(lib, 5, 6))),
    "no batch, with a state": (("GRU", 6, 4), lambda lib, m: m(noise(lib, 5, 6), noise(lib, 1, 4))),
    "all dropped between layers": (
        ("GRU", 6, 4, 2, True, False, 1.0, True),
        lambda lib, m: m(noise(lib, 5, 2, 6)),
    ),
    "packed": (("LSTM", 6, 4), lambda lib, m: m(packed(lib, [4, 2, 2]))),
    "packed in any order": (
        ("GRU", 6, 4),
        lambda lib, m: m(packed(lib, [1, 4, 2], enforce_sorted=False)),
    ),
    "cell": (("LSTMCell", 6, 4), lambda lib, m: m(noise(lib, 2, 6))),
    "each head": (
        ("MultiheadAttention", 6, 2, 0.0, False),
        lambda lib, m: m(
            *[noise(lib, 5, 6)] * 3, attn_mask=noise(lib, 5, 5), average_attn_weights=False
        ),
    ),
    "transformer": (("Transformer", 6, 2, 2, 2, 8, 0.0, "gelu"), translate),
}


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("name", CALLS)
def test_keys_and_results_are_pytorchs(torch, name):
    (kind, *settings), call = CALLS[name]
    ours, theirs = (getattr(lib.nn, kind)(*settings) for lib in (gg, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    pairs = zip(arrays_in(call(gg, ours)), arrays_in(call(torch, theirs)), strict=True)
    for found, expected in pairs:
        np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)


def test_packing_and_padding_again_gives_the_sequences_back():
    x = gg.tensor([[1, 2, 9], [3, 4, 5]])
    padded, lengths = pad_packed_sequence(pack_padded_sequence(x, [2, 3], True, False), True, -1, 4)
    assert (padded.tolist(), lengths.tolist()) == ([[1, 2, -1, -1], [3, 4, 5, -1]], [2, 3])


def test_a_query_that_sees_no_key_gets_zeros_and_finite_gradients():
    x, layer = gg.randn(3, 2, 4, requires_grad=True), nn.MultiheadAttention(4, 2)
    out, weights = layer(x, x, x, key_padding_mask=gg.tensor([[True] * 3, [False] * 3]))
    out.sum().backward()
    assert not weights[0].any()
    assert x.grad.isfinite().all()


def test_a_hidden_key_may_be_nan_and_float16_scores_may_be_large():
    query, key = gg.full((1, 4), 300.0).half(), gg.tensor([[300.0] * 4, [np.nan] * 4]).half()
    out = F.scaled_dot_product_attention(query, key, gg.eye(2).half(), gg.tensor([True, False]))
    assert (out.tolist(), out.dtype) == ([[1, 0]], gg.float16)


def test_is_causal_needs_no_mask_beside_it():
    x, layer = gg.randn(3, 1, 4), nn.TransformerEncoderLayer(4, 2, 8, dropout=0)
    assert layer(x, is_causal=True)[:2].allclose(layer(x[:2], is_causal=True), atol=1e-6)


def test_attention_drops_weights_only_in_training():
    x, layer = gg.randn(3, 1, 4), nn.MultiheadAttention(4, 2, dropout=1.0)
    assert not layer(x, x, x)[1].any()
    assert layer.eval()(x, x, x)[1].sum(-1).allclose(gg.ones(1, 3))
    assert not F.scaled_dot_product_attention(x, x, x, dropout_p=1.0).any()


X = gg.zeros(5, 2, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.LSTM(3, 4)(X), r"LSTM expects \(steps, batch, 3\)"),
        (
            lambda: nn.LSTM(4, 3)(X, gg.zeros(1, 2, 3)),
            r"a pair \(h, c\), each of shape \(1, 2, 3\)",
        ),
        (lambda: nn.GRU(4, 3, batch_first=True)(X, gg.zeros(1, 2, 3)), r"\(1, 5, 3\)"),
        (lambda: nn.GRUCell(4, 3)(X), r"\(batch, 4\)"),
        (lambda: nn.RNN(4, 3)(X[:0]), "one step"),
        (lambda: nn.RNN(4, 3, nonlinearity="gelu"), "nonlinearity"),
        (lambda: pack_padded_sequence(X, [2, 5]), "enforce_sorted"),
        (lambda: pack_padded_sequence(X, [6, 5]), "from 1 to 5"),
        (lambda: nn.MultiheadAttention(4, 3), "3 heads"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X[:, :1], X[:, :1]), "one batch size"),
        (lambda: nn.MultiheadAttention(4, 2)(X, X, X, gg.zeros(5, 2)), "batch_first"),
        (lambda: F.scaled_dot_product_attention(X, X, X, gg.zeros(5, 5)), "does not fit"),
        (lambda: F.scaled_dot_product_attention(X, X, X, gg.ones(2, 2).long()), "bool"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_attention_scores_that_overflow_only_before_they_are_scaled():
    query = gg.full((2, 16), 6e18)
    out = nn.functional.scaled_dot_product_attention(query, query, gg.tensor([[1.0], [3.0]]))
    assert out.tolist() == [[2.0], [2.0]]
