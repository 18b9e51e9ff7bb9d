"""Rows for the recurrent and attention layers, whose weights are arguments too."""

import numpy as np
from hypothesis import strategies as st

import glassgrad as gg
from tests.table.inputs import arrays, masks
from tests.table.row import Row

FLAG, SIDE = st.booleans(), st.integers(1, 3)
SMALL = st.integers(1, 2)


def mild(*shape):
    return arrays(shape, -2, 2)


def with_weights(lib, layer, weights, *inputs, **options):
    """Call the layer with these tensors for its parameters, in order."""
    named = dict(zip(dict(layer.named_parameters()), weights, strict=True))
    if lib is not gg:
        return lib.func.functional_call(layer.double(), named, inputs, options)
    for path, weight in named.items():
        owner, _, name = path.rpartition(".")
        vars(dict(layer.named_modules())[owner])[name] = weight
    return layer(*inputs, **options)


def weights_for(draw, layer):
    return [draw(mild(*p.shape)) for p in layer.parameters()]


def flat(lib, parts):
    return lib.concat([part.flatten() for part in parts])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def step(kind, x, state, w_ih, w_hh, b_ih=0, b_hh=0):
    a, b = x @ w_ih.T + b_ih, state[0] @ w_hh.T + b_hh
    if kind == "RNN":
        return [np.tanh(a + b)]
    if kind == "GRU":
        (ar, az, an), (br, bz, bn) = np.split(a, 3, -1), np.split(b, 3, -1)
        z = sigmoid(az + bz)
        return [(1 - z) * np.tanh(an + sigmoid(ar + br) * bn) + z * state[0]]
    i, f, g, o = np.split(a + b, 4, -1)
    c = sigmoid(f) * state[1] + sigmoid(i) * np.tanh(g)
    return [sigmoid(o) * np.tanh(c), c]


def cell(kind):
    name, count = f"{kind}Cell", 1 + (kind == "LSTM")

    @st.composite
    def arguments(draw):
        settings, batch = (draw(SMALL), draw(SMALL), draw(FLAG)), draw(st.lists(SMALL, max_size=1))
        inputs = draw(mild(*batch, settings[0])), draw(mild(count, *batch, settings[1]))
        return settings, *inputs, *weights_for(draw, getattr(gg.nn, name)(*settings))

    def call(lib, settings, x, state, *weights):
        layer = getattr(lib.nn, name)(*settings)
        out = with_weights(lib, layer, weights, x, tuple(state) if count == 2 else state[0])
        return flat(lib, out if count == 2 else [out])

    return Row(name, call, arguments(), lambda _, *values: flat(np, step(kind, *values)))


def recurrent(kind):
    count = 1 + (kind == "LSTM")

    @st.composite
    def arguments(draw):
        settings = {name: draw(SMALL) for name in ("input_size", "hidden_size", "num_layers")}
        settings |= {name: draw(FLAG) for name in ("bias", "batch_first", "bidirectional")}
        steps, batch = draw(SIDE), draw(SMALL)
        lengths = draw(st.none() | st.tuples(*[st.integers(1, steps)] * batch))
        sweeps = settings["num_layers"] * (1 + settings["bidirectional"])
        x = draw(mild(steps, batch, settings["input_size"]))
        state = draw(mild(count, sweeps, batch, settings["hidden_size"]))
        return settings, lengths, x, state, *weights_for(draw, getattr(gg.nn, kind)(**settings))

    def call(lib, settings, lengths, x, state, *weights):
        first, steps, rnn = settings["batch_first"], len(x), lib.nn.utils.rnn
        x = x.transpose(0, 1) if first else x
        x = rnn.pack_padded_sequence(x, lengths, first, enforce_sorted=False) if lengths else x
        layer = getattr(lib.nn, kind)(**settings)
        out, end = with_weights(lib, layer, weights, x, tuple(state) if count == 2 else state[0])
        out = rnn.pad_packed_sequence(out, first, total_length=steps)[0] if lengths else out
        return flat(lib, [out.transpose(0, 1) if first else out, *(end if count == 2 else [end])])

    def expected(settings, lengths, x, state, *weights):
        """Each sequence on its own."""
        each, directions, end = (
            2 + 2 * settings["bias"],
            1 + settings["bidirectional"],
            state.copy(),
        )
        for layer in range(settings["num_layers"]):
            out = np.zeros((*x.shape[:2], directions, settings["hidden_size"]))
            for n, direction in np.ndindex(x.shape[1], directions):
                at = layer * directions + direction
                own = weights[at * each : (at + 1) * each]
                for t in range(lengths[n] if lengths else len(x))[:: -1 if direction else 1]:
                    end[:, at, n] = step(kind, x[t, n], end[:, at, n], *own)
                    out[t, n, direction] = end[0, at, n]
            x = out.reshape(*x.shape[:2], -1)
        return flat(np, [x, end])

    def peer(torch, settings, lengths, x, state, *weights):
        if not lengths:
            return call(torch, settings, None, x, state, *weights)
        # PyTorch's packing has no second derivative, so each sequence goes through alone.
        outs, ends = [], []
        for n, length in enumerate(lengths):
            alone = call(torch, settings, None, x[:length, [n]], state[:, :, [n]], *weights)
            out, end = alone.tensor_split([-state[:, :, 0].numel()])
            outs.append(torch.nn.functional.pad(out.view(length, -1), (0, 0, 0, len(x) - length)))
            ends.append(end.view(state[:, :, 0].shape))
        return flat(torch, [torch.stack(outs, 1), torch.stack(ends, 2)])

    return Row(kind, call, arguments(), expected, peer)


def attention_weights(query, key, seen, bias=0):
    scores = query @ key.swapaxes(-1, -2) / np.sqrt(query.shape[-1]) + bias
    scores = np.where(seen, scores, -np.inf)
    odds = np.where(seen, np.exp(scores - scores.max(-1, keepdims=True)), 0)
    return odds / np.where(odds.any(-1, keepdims=True), odds.sum(-1, keepdims=True), 1)


@st.composite
def attentions(draw):
    batch, queries, keys, width = draw(st.lists(SMALL, max_size=2)), *draw(st.tuples(*[SIDE] * 3))
    shapes = (queries, width), (keys, width), (keys, draw(SMALL))
    mask = draw(st.none() | masks((queries, keys)) | mild(*batch, queries, keys))
    return *(draw(mild(*batch, *shape)) for shape in shapes), mask, 0.0, mask is None and draw(FLAG)


def attention(query, key, value, mask, _, is_causal):
    seen = np.tri(query.shape[-2], key.shape[-2]) if is_causal else 1
    if mask is None or mask.dtype == bool:
        return attention_weights(query, key, seen if mask is None else mask) @ value
    return attention_weights(query, key, 1, mask) @ value


def by_plain_ops(torch, *values):
    # PyTorch's fused kernel has no second derivative.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        return torch.nn.functional.scaled_dot_product_attention(*values)


@st.composite
def heads(draw):
    count, batch, queries, keys = draw(st.tuples(SMALL, SMALL, SIDE, SIDE))
    width = count * draw(SMALL)
    settings = {"embed_dim": width, "num_heads": count, "batch_first": draw(FLAG)}
    settings |= {"kdim": draw(st.just(width) | SMALL)}
    shapes = (queries, width), (keys, settings["kdim"]), (keys, width)
    hidden = draw(masks((batch * count, queries, keys))), draw(masks((batch, keys)))
    # PyTorch gives NaN for a query that sees no key.
    hidden = [mask & (np.arange(keys) > 0) for mask in hidden]
    weights = weights_for(draw, gg.nn.MultiheadAttention(**settings))
    return settings, *(draw(mild(batch, *shape)) for shape in shapes), *hidden, *weights


def call_heads(lib, settings, query, key, value, mask, padding, *weights):
    def turned(x):
        return x if settings["batch_first"] else x.transpose(0, 1)

    layer, inputs = lib.nn.MultiheadAttention(**settings), map(turned, (query, key, value))
    out, shares = with_weights(lib, layer, weights, *inputs, padding, True, mask)
    return flat(lib, [turned(out), shares])


def multihead(settings, query, key, value, mask, padding, *weights):
    *projections, biases, out_weight, out_bias = weights
    count = settings["num_heads"]
    projections = projections if projections[1:] else np.split(projections[0], 3)
    parts = zip((query, key, value), projections, np.split(biases, 3), strict=True)
    q, k, v = (np.stack(np.split(x @ w.T + b, count, -1), 1) for x, w, b in parts)
    seen = ~mask.reshape(len(q), count, *mask.shape[1:]) & ~padding[:, None, None]
    shares = attention_weights(q, k, seen)
    out = np.concat((shares @ v).swapaxes(0, 1), -1) @ out_weight.T + out_bias
    return flat(np, [out, shares.mean(1)])


@st.composite
def blocks(draw, name):
    settings = {"d_model": 3, "nhead": 1, "dim_feedforward": 2, "dropout": 0.0}
    settings |= {"layer_norm_eps": 0.1, "batch_first": True, "norm_first": draw(FLAG)}
    weights = weights_for(draw, getattr(gg.nn, name)(**settings))
    return settings, draw(mild(1, draw(SMALL), 3)), draw(mild(1, 2, 3)), *weights


def block(name, attentions):
    def call(lib, settings, x, memory, *weights):
        layer = getattr(lib.nn, name)(activation=lib.tanh, **settings)
        return with_weights(lib, layer, weights, *(x, memory)[:attentions])

    def peer(torch, *values):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return call(torch, *values)

    def expected(settings, x, memory, *weights):
        def norm(x, scale, shift):
            centred = x - x.mean(-1, keepdims=True)
            return centred / np.sqrt(x.var(-1, keepdims=True) + 0.1) * scale + shift

        def part(number, x, w1, b1, w2, b2):
            if number == attentions:
                return np.tanh(x @ w1.T + b1) @ w2.T + b2
            q, _, _ = np.split(x @ w1.T + b1, 3, -1)
            _, k, v = np.split((memory if number else x) @ w1.T + b1, 3, -1)
            return attention_weights(q, k, 1) @ v @ w2.T + b2

        for number in range(attentions + 1):
            own, scaling = weights[4 * number :][:4], weights[4 * attentions + 4 + 2 * number :][:2]
            if settings["norm_first"]:
                x = x + part(number, norm(x, *scaling), *own)
            else:
                x = norm(x + part(number, x, *own), *scaling)
        return x

    return Row(name, call, blocks(name), expected, peer)


ROWS = [
    *(row(kind) for kind in ("RNN", "GRU", "LSTM") for row in (cell, recurrent)),
    Row(
        "scaled_dot_product_attention",
        lambda lib, *values: lib.nn.functional.scaled_dot_product_attention(*values),
        attentions(),
        attention,
        by_plain_ops,
    ),
    Row("MultiheadAttention", call_heads, heads(), multihead),
    block("TransformerEncoderLayer", 1),
    block("TransformerDecoderLayer", 2),
]
