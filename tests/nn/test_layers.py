"""Every layer as a module, beside PyTorch's layer of the same name and arguments."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad import nn
from glassgrad.nn import functional as F
from glassgrad.testing import strategies as S

flags, few = st.booleans(), st.integers(1, 3)
fractions = st.sampled_from([0.01, 0.3, 1.0])


def sides(count, low, high):
    return st.integers(low, high) | st.tuples(*[st.integers(low, high)] * count)


def simple(shapes=None, **options):
    """A strategy for `(keyword arguments, input shape)`."""
    shapes = S.shapes(1, 4) if shapes is None else shapes
    return st.tuples(st.fixed_dictionaries({}, optional=options), shapes)


def fixed(shapes, optional=None, **options):
    return st.tuples(st.fixed_dictionaries(options, optional=optional), shapes)


def maps(count, channels=None):
    batch = st.sampled_from([(), (1,), (2,)])
    rest = st.tuples(few if channels is None else st.just(channels), *[st.integers(5, 7)] * count)
    return st.builds(tuple.__add__, batch, rest)


@st.composite
def linear(draw):
    shape = draw(S.shapes(1, 4))
    return {"in_features": shape[-1], "out_features": draw(few), "bias": draw(flags)}, shape


@st.composite
def convolution(draw, count, transposed=False):
    groups = draw(st.integers(1, 2))
    options = {"in_channels": groups * draw(few), "out_channels": groups * draw(few)}
    options |= {"kernel_size": draw(sides(count, 1, 3)), "groups": groups, "bias": draw(flags)}
    options |= {"stride": draw(sides(count, 1, 3)), "padding": draw(sides(count, 0, 2))}
    options["dilation"] = draw(sides(count, 1, 2))
    if transposed:
        options["output_padding"] = draw(st.integers(0, int(np.min(options["stride"])) - 1))
    elif draw(flags):
        options |= {"stride": 1, "padding": draw(st.sampled_from(["same", "valid"]))}
    if not transposed and draw(flags):
        options["padding_mode"] = draw(st.sampled_from(["reflect", "replicate", "circular"]))
    return options, draw(maps(count, options["in_channels"]))


def pooling(count, **options):
    usual = {"stride": sides(count, 1, 3), "padding": sides(count, 0, 1), "ceil_mode": flags}
    return fixed(maps(count), usual | options, kernel_size=sides(count, 2, 3))


@st.composite
def batch_norm(draw, least, most):
    shape = draw(S.shapes(least, most, 2))
    options = {"eps": fractions, "momentum": st.none() | fractions}
    options = draw(simple(**options, affine=flags, track_running_stats=flags))[0]
    return {"num_features": shape[1], **options}, shape


@st.composite
def layer_norm(draw):
    options, shape = draw(simple(eps=fractions, elementwise_affine=flags, bias=flags))
    last = draw(st.sampled_from([shape[-1], shape[-1:], list(shape[-2:])]))
    return {"normalized_shape": last, **options}, shape


@st.composite
def prelu(draw):
    options, shape = draw(simple(S.shapes(2, 4), init=fractions))
    return {"num_parameters": draw(st.sampled_from([1, shape[1]])), **options}, shape


dims, sure = st.integers(-1, 0), st.sampled_from([0.0, 1.0])
LAYERS = {
    "Linear": linear(),
    "Conv1d": convolution(1),
    "Conv2d": convolution(2),
    "ConvTranspose2d": convolution(2, transposed=True),
    "Embedding": fixed(
        S.shapes(),
        {"padding_idx": st.integers(-3, 2)},
        num_embeddings=st.just(3),
        embedding_dim=few,
    ),
    "MaxPool1d": pooling(1, dilation=sides(1, 1, 2)),
    "MaxPool2d": pooling(2, dilation=sides(2, 1, 2)),
    "AvgPool2d": pooling(2, count_include_pad=flags),
    "AdaptiveAvgPool2d": fixed(maps(2), output_size=sides(2, 1, 8) | st.tuples(st.none(), few)),
    "BatchNorm1d": batch_norm(2, 3),
    "BatchNorm2d": batch_norm(4, 4),
    "LayerNorm": layer_norm(),
    "GroupNorm": fixed(
        st.just((2, 6, 3)), {"affine": flags}, num_groups=few, num_channels=st.just(6)
    ),
    "InstanceNorm2d": fixed(
        maps(2, 2),
        {"affine": flags, "track_running_stats": flags, "momentum": fractions},
        num_features=st.just(2),
    ),
    "PixelShuffle": fixed(maps(2, 36), upscale_factor=few),
    "ZeroPad2d": fixed(maps(2), padding=few | st.tuples(*[st.integers(-1, 2)] * 4)),
    "ReflectionPad2d": fixed(maps(2), padding=few),
    "ReplicationPad2d": fixed(maps(2), padding=few),
    "ConstantPad1d": fixed(maps(1), padding=sides(2, 0, 2), value=fractions),
    "ConstantPad2d": fixed(maps(2), padding=sides(4, 0, 2), value=fractions),
    "ReLU6": simple(inplace=flags),
    "ReLU": simple(inplace=flags),
    "LeakyReLU": simple(negative_slope=fractions, inplace=flags),
    "PReLU": prelu(),
    "ELU": simple(alpha=fractions, inplace=flags),
    "GELU": simple(approximate=st.sampled_from(["none", "tanh"])),
    "SiLU": simple(inplace=flags),
    "Softplus": simple(beta=fractions, threshold=fractions),
    "Sigmoid": simple(),
    "Tanh": simple(),
    "Identity": simple(anything=flags),
    "Softmax": fixed(S.shapes(1), dim=dims),
    "LogSoftmax": fixed(S.shapes(1), dim=dims) | fixed(S.shapes(1, 2)),
    "Dropout": fixed(S.shapes(), {"inplace": flags}, p=sure),
    "Dropout2d": fixed(S.shapes(4), {"inplace": flags}, p=sure),
    "Flatten": simple(S.shapes(3, 4), start_dim=st.integers(0, 1), end_dim=st.integers(-2, -1)),
    "Unflatten": fixed(
        st.just((6, 2, 6)), dim=dims, unflattened_size=st.sampled_from([(2, 3), (-1, 1, 2)])
    ),
    "Upsample": fixed(
        S.shapes(4, 4, 2, 7),
        {"mode": st.just("bilinear")},
        scale_factor=st.sampled_from([0.5, 1.1, 1.7, 2, (2, 3)]),
    )
    | fixed(
        S.shapes(4, 4, 1, 7), mode=st.just("bilinear"), align_corners=flags, size=sides(2, 1, 9)
    )
    | fixed(S.shapes(3, 3, 1, 30), size=st.integers(1, 50)),
}


def test_every_layer_is_in_the_table():
    others = {
        "Module",
        "Parameter",
        "Sequential",
        "ModuleList",
        "ModuleDict",
        "ParameterList",
        "CosineSimilarity",
    }
    names = {name for name in nn.__all__ if name[0].isupper() and not name.endswith("Loss")}
    # These take or give several tensors. See test_sequences.py and the table of ops.
    several = ("RNN", "GRU", "LSTM", "Multihead", "Transformer", "MaxUnpool")
    assert {name for name in names - others if not name.startswith(several)} == set(LAYERS)


def history(lib, layer, shape, seed):
    """The outputs, gradients and state over two batches of training and one of evaluation."""
    rng, seen = np.random.default_rng(seed), []
    for training in True, True, False:
        layer.train(training).zero_grad()
        x = lib.tensor(rng.normal(size=shape), requires_grad=True)
        rows = lib.tensor(rng.integers(3, size=shape))
        out = layer(rows if isinstance(layer, lib.nn.Embedding) else x.clone())
        out.backward(lib.tensor(rng.normal(size=tuple(out.shape))))
        now = [out, x.grad, *(p.grad for p in layer.parameters()), *layer.state_dict().values()]
        seen += [t if t is None else t.detach().numpy().copy() for t in now]
    return seen


@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Implicit dimension")
@pytest.mark.parametrize("name", LAYERS)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), seed=st.integers(0, 99))
def test_outputs_gradients_and_state_are_pytorchs(torch, name, data, seed):
    options, shape = data.draw(LAYERS[name])
    ours, theirs = (getattr(lib.nn, name)(**options).double() for lib in (gg, torch))
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(dict(ours.named_parameters())) == list(dict(theirs.named_parameters()))
    with gg.no_grad():
        for p in ours.parameters():
            p += gg.randn_like(p)
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    found, expected = history(gg, ours, shape, seed), history(torch, theirs, shape, seed)
    for a, b in zip(found, expected, strict=True):
        assert (a is None) == (b is None)
        if a is not None:
            np.testing.assert_allclose(a, b, rtol=1e-8, atol=1e-10, strict=True)


WITH_STATE = [
    ("Linear", 50, 600),
    ("Conv1d", 8, 600, 5),
    ("Conv2d", 12, 600, (3, 2), 1, 0, 1, 3),
    ("ConvTranspose2d", 12, 600, 3, 1, 0, 0, 2),
    ("Embedding", 40, 50, 3),
    ("BatchNorm2d", 4),
    ("LayerNorm", (3, 4)),
    ("PReLU", 3),
    ("GroupNorm", 2, 4),
    ("LSTM", 5, 150),
    ("GRUCell", 5, 200),
]


@pytest.mark.parametrize("recipe", WITH_STATE, ids=lambda recipe: recipe[0])
@pytest.mark.parametrize("reset", [False, True])
def test_initial_values_are_distributed_as_pytorchs(torch, recipe, reset):
    torch.manual_seed(0)
    ours, theirs = (getattr(lib.nn, recipe[0])(*recipe[1:]) for lib in (gg, torch))
    if reset:
        ours.load_state_dict({k: v + 5 for k, v in ours.state_dict().items()})
        ours.reset_parameters()
    levels = np.linspace(0.05, 0.95, 7)
    for key, value in theirs.state_dict().items():
        own, value = ours.state_dict()[key].numpy(), value.numpy()
        assert (own.shape, own.dtype) == (value.shape, value.dtype)
        slack = 6 * value.std() / np.sqrt(value.size)
        np.testing.assert_allclose(np.quantile(own, levels), np.quantile(value, levels), atol=slack)


@pytest.mark.parametrize(
    ("layer", "expected"), [(nn.MaxPool2d, [20, 30, 112, 37]), (nn.AvgPool2d, [13, 8, 79, 19.5])]
)
def test_pooling_and_flattening_a_small_image(layer, expected):
    image = [[12, 20, 30, 0], [8, 12, 2, 0], [34, 70, 37, 4], [112, 100, 25, 12]]
    assert nn.Sequential(layer(2), nn.Flatten())(gg.tensor([[image]])).tolist() == [expected]


def test_a_small_network_learns_xor():
    x, y = gg.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), gg.tensor([0, 1, 1, 0])
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1), nn.Sigmoid())
    optimizer = gg.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(150):
        optimizer.zero_grad()
        F.binary_cross_entropy(model(x), y).backward()
        optimizer.step()
    np.testing.assert_allclose(model(x).flatten().numpy(), y.numpy(), atol=0.02)


@pytest.mark.parametrize("layer", [nn.Dropout, nn.Dropout2d])
def test_dropout_drops_its_share_scales_the_rest_and_stops_in_eval(layer):
    drop, x = layer(0.2), gg.ones(40, 50, 2, 1, requires_grad=True)
    out = drop(x)
    out.sum().backward()
    assert set(out.flatten().tolist()) == {0, 1.25}
    assert (out == 0).float().mean().item() == pytest.approx(0.2, abs=0.03)
    assert x.grad.equal(out)
    assert out[:, :, 0].equal(out[:, :, 1]) == (layer is nn.Dropout2d)
    assert drop.eval()(x).equal(x)


@pytest.mark.parametrize("function", [F.dropout, F.dropout2d])
def test_functional_dropout_is_stopped_only_where_it_would_go_on_after_eval(function):
    class Careless(nn.Module):
        def forward(self, x):
            return function(x, 1.0)

    x = gg.ones(1, 1, 2, 2)
    assert not function(x, 1.0).any()
    assert not Careless()(x).any()
    with pytest.raises(TypeError, match=r"training=self\.training"):
        Careless().eval()(x)


def test_a_dense_layer_of_the_wrong_width_says_which_width_to_use():
    model = nn.Sequential({"flat": nn.Flatten(), "classifier": nn.Sequential(nn.Linear(18, 5))})
    message = r"classifier\.0 \(Linear\) expects 18 features .*\(2, 36\)\.\nUse Linear\(36, 5\)"
    with pytest.raises(ValueError, match=message):
        model(gg.ones(2, 4, 3, 3))


@pytest.mark.parametrize(
    ("recipe", "shape", "order"),
    [
        (("Conv2d", 3, 4, 3), (2, 8, 8, 3), "0, 3, 1, 2"),
        (("Conv2d", 3, 4, 3), (8, 8, 3), "2, 0, 1"),
        (("ConvTranspose2d", 3, 4, 3), (2, 8, 8, 3), "0, 3, 1, 2"),
        (("BatchNorm2d", 3), (2, 8, 8, 3), "0, 3, 1, 2"),
        (("PReLU", 3), (2, 8, 8, 3), "0, 3, 1, 2"),
        (("Conv1d", 3, 4, 3), (2, 8, 3), "0, 2, 1"),
        (("Conv1d", 3, 4, 3), (8, 3), "1, 0"),
        (("BatchNorm1d", 3), (2, 8, 3), "0, 2, 1"),
    ],
)
def test_channels_last_input_gets_the_permute_that_mends_it(recipe, shape, order):
    with pytest.raises(ValueError, match=rf"{recipe[0]} expects 3 .*permute\({order}\)"):
        getattr(nn, recipe[0])(*recipe[1:])(gg.ones(shape))


def test_grey_images_without_a_channel_dimension_are_told_to_add_one():
    with pytest.raises(ValueError, match=r"\(5, 8, 8\).*unsqueeze\(1\)"):
        nn.Conv2d(1, 4, 3)(gg.ones(5, 8, 8))


def test_a_float64_batch_works_in_a_float32_model():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3))
    loss = F.mse_loss(model(gg.tensor(np.ones((2, 1, 4, 4)))), np.zeros((2, 3)))
    assert loss.dtype == gg.float32


def test_batch_norm_stops_tracking_when_told_to():
    layer = nn.BatchNorm1d(2)
    layer.track_running_stats = False
    assert layer(gg.tensor([[1.0, 5], [3, 9]])).round().tolist() == [[-1, -1], [1, 1]]
    assert (layer.running_mean.tolist(), layer.num_batches_tracked.item()) == ([0, 0], 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either size or scale_factor"),
        ({"size": 2, "scale_factor": 2}, "either size or scale_factor"),
        ({"size": 2, "mode": "bicubic"}, "bilinear"),
        ({"size": 2, "align_corners": True}, "align_corners"),
        ({"scale_factor": 0.1}, "scaled size"),
    ],
)
def test_resizing_refuses_what_it_cannot_do(options, message):
    with pytest.raises(ValueError, match=message):
        F.interpolate(gg.ones(1, 1, 4, 4), **options)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("shape", [(2, 3, 7, 6), (3, 7, 6), (2, 16, 60, 61)])
def test_max_poolings_indices_are_pytorchs(torch, shape, dtype):
    x = np.random.default_rng(0).integers(4, size=shape).astype(dtype)
    ours, theirs = (
        lib.nn.MaxPool2d(3, 2, 1, return_indices=True, ceil_mode=True)(lib.tensor(x))
        for lib in (gg, torch)
    )
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(found.numpy(), expected.numpy(), strict=True)


def test_unpooling_to_the_wrong_size_is_refused():
    peaks, indices = F.max_pool2d(gg.arange(25.0).view(1, 5, 5), 2, return_indices=True)
    with pytest.raises(ValueError, match="output_size"):
        F.max_unpool2d(peaks, indices, 2)


@pytest.mark.parametrize("recipe", [*WITH_STATE[:-4], *WITH_STATE[-3:]], ids=lambda r: r[0])
def test_layers_take_a_dtype_and_the_cpu(recipe):
    build = getattr(nn, recipe[0])
    layer = build(*recipe[1:], device="cpu", dtype=gg.float64)
    assert {p.dtype for p in layer.parameters()} == {gg.float64}
    with pytest.raises(ValueError, match="cpu"):
        build(*recipe[1:], device="cuda")


@pytest.mark.parametrize("freeze", [True, False])
def test_an_embedding_is_made_from_a_table(freeze):
    out = nn.Embedding.from_pretrained(gg.tensor([[1.0, 2], [3, 4]]), freeze)(gg.tensor([1]))
    assert (out.tolist(), out.requires_grad) == ([[3, 4]], not freeze)
