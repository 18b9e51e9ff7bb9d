import copy
import pickle

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn


class Holder(nn.Module):
    """Keeps a block and a parameter wherever `store` puts them."""

    def __init__(self, store):
        super().__init__()
        block, scale = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.1)), nn.Parameter(gg.ones(2))
        self.parts = store(block, scale)
        self.forward = lambda x: block(x) * scale


def values(model):
    return {key: value.tolist() for key, value in model.state_dict().items()}


def train_once(model):
    optimizer = gg.optim.SGD(model.parameters(), lr=0.1)
    optimizer.zero_grad()
    model(gg.randn(8, 2)).square().sum().backward()
    optimizer.step()


def small():
    return nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Linear(3, 1))


@pytest.mark.parametrize(
    ("store", "keys"),
    [
        (lambda a, b: [a, b], ["parts.1", "parts.0.0.weight", "parts.0.0.bias"]),
        (lambda a, b: (a, b), ["parts.1", "parts.0.0.weight", "parts.0.0.bias"]),
        (lambda a, b: {"a": [a], 7: b}, ["parts.7", "parts.a.0.0.weight", "parts.a.0.0.bias"]),
    ],
)
def test_layers_in_plain_containers_are_trained_saved_and_switched(store, keys):
    model = Holder(store)
    before = values(model)
    assert list(before) == keys
    train_once(model)
    assert all(value != before[key] for key, value in values(model).items())
    assert [module.training for module in model.eval().modules()] == [False] * 4
    model.load_state_dict(before)
    assert values(model) == before


def test_names_and_their_order_are_pytorchs(torch):
    def names(lib):
        model = lib.nn.Module()
        shared = lib.nn.Linear(2, 2)
        model.body = lib.nn.ModuleDict({"a": shared, "b": lib.nn.BatchNorm1d(2)})
        model.register_buffer("kept", lib.zeros(1))
        model.register_buffer("scratch", lib.zeros(1), persistent=False)
        model.scale = lib.nn.Parameter(lib.ones(1))
        model.tail = lib.nn.ModuleList([lib.nn.Sequential(lib.nn.ReLU(), shared)])
        kinds = "parameters", "buffers", "modules", "children"
        return [
            list(model.state_dict()),
            *(list(dict(getattr(model, f"named_{k}")())) for k in kinds),
        ]

    assert names(gg) == names(torch)


def test_a_child_may_point_back_at_its_parent():
    model = small()
    model[0].parent = [model]
    visited = []
    model.eval().apply(visited.append)
    assert visited == [*model, model]
    assert len(list(model.parameters())) == 6
    assert repr(model).count("Linear") == 2


def test_a_state_dict_is_a_snapshot():
    model = small()
    best, before = model.state_dict(), values(model)
    train_once(model)
    model[0].weight.data[0, 0] = 9
    assert {key: value.tolist() for key, value in best.items()} == before
    trained = values(model)
    for write in lambda x: x.zero_(), lambda x: x[:1].zero_():
        with pytest.raises(RuntimeError, match=r"0\.bias has changed since"):
            write(best["0.bias"])
    assert values(model) == trained
    assert best["0.bias"].tolist() == before["0.bias"]


@pytest.mark.parametrize("size", [2, 20_000])
@pytest.mark.parametrize("key", [..., 0, slice(1, None), [0]])
def test_a_write_to_a_state_dict_changes_the_model_and_no_other_snapshot(size, key):
    model = nn.Linear(2, size)
    earlier, state = model.state_dict(), model.state_dict()
    start = earlier["weight"].numpy().copy()
    expected = start.copy()
    for _ in range(2):
        state["weight"][key] *= 0.5
        expected[key] *= 0.5
    np.testing.assert_array_equal(model.weight.numpy(), expected)
    model(gg.ones(2)).sum().backward()
    gg.optim.SGD(model.parameters(), 1).step()
    np.testing.assert_array_equal(model.weight.numpy(), expected - 1)
    np.testing.assert_array_equal(state["weight"].numpy(), expected)
    np.testing.assert_array_equal(earlier["weight"].numpy(), start)


def test_weights_are_averaged_through_state_dicts():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    expected = (first.weight + second.weight) * 0.5
    total, other = first.state_dict(), second.state_dict()
    for key in total:
        total[key] += other[key]
    first.load_state_dict(total)
    for value in total.values():
        value *= 0.5
    assert first.weight.equal(expected)
    assert second.weight.equal(other["weight"])


def test_a_state_dict_outlives_its_model():
    state = nn.Linear(2, 2).state_dict()
    state["bias"].zero_()[0] = 1
    assert state["bias"].tolist() == [1, 0]


def listed_and_chained(nn):
    model = nn.Module()
    model.layers = [nn.Linear(1, 2), nn.Linear(2, 1)]
    model.between = nn.Linear(1, 1, bias=False)
    model.net = nn.Sequential(*model.layers)
    return model


def test_layers_in_a_list_and_in_a_sequential_have_pytorchs_keys(torch):
    ours, theirs = listed_and_chained(nn), listed_and_chained(torch.nn)
    for names in "named_parameters", "named_modules", "named_children", "state_dict":
        assert dict(getattr(ours, names)()).keys() == dict(getattr(theirs, names)()).keys()
    ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
    assert ours.layers[1].bias.item() == theirs.layers[1].bias.item()


def test_a_state_with_the_keys_of_the_list_too_loads_and_parameters_keep_its_order():
    saved, model = listed_and_chained(nn), listed_and_chained(nn)
    state = saved.state_dict()
    model.load_state_dict(state | {key.replace("net", "layers"): state[key] for key in state})
    assert values(model) == values(saved)
    assert [p.shape for p in model.parameters()] == [(2, 1), (2,), (1, 2), (1,), (1, 1)]


def test_a_loaded_state_does_not_follow_the_model_or_its_source():
    model = nn.Linear(1, 1)
    state = {"weight": gg.ones(1, 1), "bias": gg.ones(1)}
    model.load_state_dict(state)
    state["weight"][0] = 5
    model.bias.data[0] = 7
    assert (model.weight.item(), state["bias"].item()) == (1, 1)


def test_a_failed_load_lists_every_fault_and_changes_nothing():
    model, state = small(), small().state_dict()
    before = values(model)
    del state["1.bias"]
    state |= {
        "2.weight": gg.ones(3, 1),
        "2.bias": "text",
        "1.num_batches_tracked": gg.tensor([1, 2]),
        "x": 1,
    }
    with pytest.raises(RuntimeError) as error:
        model.load_state_dict(state)
    for fault in "1.bias is missing", "2.weight", "2.bias", "1.num_batches_tracked", "x is not":
        assert fault in str(error.value)
    assert values(model) == before


def test_tied_weights_refuse_two_different_values():
    tied, untied = (nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)) for _ in "ab")
    tied[1].weight = tied[0].weight
    tied.load_state_dict(tied.state_dict())
    with pytest.raises(RuntimeError, match=r"1\.weight differs from 0\.weight"):
        tied.load_state_dict(untied.state_dict())


def test_a_lenient_load_reports_what_it_passed_over():
    model = nn.Linear(1, 1)
    assert model.load_state_dict({"bias": [4.0], "x": 1}, strict=False) == (["weight"], ["x"])
    assert model.bias.item() == 4


def test_loading_and_initialising_keep_the_weights_layout_in_memory():
    layer = nn.Conv2d(3, 4, 2)
    strides = layer.weight.numpy().strides
    layer.load_state_dict({"weight": gg.ones(4, 3, 2, 2), "bias": gg.ones(4)})
    assert layer.weight.numpy().strides == strides
    assert nn.init.kaiming_normal_(layer.weight).numpy().strides == strides


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_trains_on_its_own(duplicate):
    model = small()
    train_once(model)
    before, twin = values(model), duplicate(model)
    assert values(twin) == before
    train_once(twin)
    assert values(twin) != before == values(model)


def test_hooks_see_and_replace_inputs_and_outputs_until_removed():
    layer = nn.Identity()
    first = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    with layer.register_forward_hook(lambda _, inputs, out: out * 10 + inputs[0]):
        assert layer(1) == 22
    assert layer(1) == 2
    first.remove()
    assert layer(1) == 1


def test_converting_keeps_the_parameters_that_an_optimiser_holds():
    model = small()
    parameters = list(model.parameters())
    state = model.to("cpu").double().state_dict()
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert {str(value.dtype) for value in state.values()} == {"float64", "int64"}


def test_sequential_can_be_sliced_extended_and_edited():
    model = small()
    tail = model[1:].append(nn.Tanh())
    assert [type(layer) for layer in tail] == [nn.BatchNorm1d, nn.Linear, nn.Tanh]
    model[-1] = nn.ReLU()
    assert repr(model[::2]) == (
        "Sequential(\n  (0): Linear(in_features=2, out_features=3)\n  (2): ReLU(inplace=False)\n)"
    )


def test_a_module_dict_is_a_dict_and_has_its_layers_as_attributes():
    layers = nn.ModuleDict({"a": nn.ReLU()})
    layers["b"] = nn.Tanh()
    assert dict(layers.items()) == {"a": layers.a, "b": layers["b"]}
    assert ("a" in layers, "c" in layers, len(layers)) == (True, False, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Module()(1), "Module has no forward"),
        (lambda: nn.ModuleList([nn.ReLU()])(1), "ModuleList has no forward.*Sequential"),
        (lambda: nn.Sequential([nn.ReLU()]), r"Unpack a list of them with \*"),
        (lambda: nn.Sequential(nn.ReLU), r"such as nn\.ReLU\(\)"),
        (lambda: nn.ModuleDict({"train": nn.ReLU()}), "another name"),
        (lambda: small().train([1, 2]), "True or False"),
        (lambda: small().load_state_dict("model.safetensors"), r"gg\.load"),
        (lambda: small().to("cuda"), "cpu"),
        (lambda: setattr(small()[0], "bias", gg.ones(3)), "would not be trained"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((TypeError, ValueError, KeyError, NotImplementedError), match=message):
        mistake()


def test_building_a_long_sequence_does_not_count_its_layers_for_each(monkeypatch):
    counts, names = [], nn.Sequential._names
    monkeypatch.setattr(nn.Sequential, "_names", lambda self: counts.append(1) or names(self))
    assert len(nn.Sequential(*[nn.ReLU() for _ in range(100)])) == 100
    assert len(counts) < 5


def test_a_copy_of_a_model_does_not_step_on_the_originals_gradients():
    model = nn.Linear(2, 1)
    model(gg.ones(2)).sum().backward()
    twin = copy.deepcopy(model)
    twin(gg.ones(2)).sum().backward()
    assert twin.weight.grad.tolist() == model.weight.grad.tolist() == [[1, 1]]


def test_tensor_takes_sizes_and_lists_as_in_pytorch():
    for made in gg.Tensor(3, 2), gg.Tensor(gg.ones(3, 2).shape), gg.FloatTensor(gg.Size([3, 2])):
        assert (made.tolist(), made.dtype) == ([[0, 0]] * 3, gg.float32)
    assert gg.Tensor().shape == nn.Parameter().shape == (0,)
    assert (gg.Tensor([1, 2]).dtype, gg.Tensor((3, 2)).tolist()) == (gg.float32, [3, 2])
    assert gg.Tensor(np.arange(2)).dtype == gg.tensor([1, 2]).dtype == gg.int64
    with pytest.raises(TypeError, match=r"zeros\(4\).*tensor\(4\)"):
        gg.Tensor(4)
    assert gg.Tensor(4.0).item() == gg.Tensor(4, requires_grad=True).item() == 4


@pytest.mark.parametrize("strict", [True, False])
def test_a_whole_checkpoint_is_not_taken_for_the_weights_in_it(strict):
    model = nn.Linear(1, 1)
    with pytest.raises(RuntimeError, match=r"state\['model'\]"):
        model.load_state_dict({"epoch": 1, "model": model.state_dict()}, strict)
    assert repr(model.load_state_dict(model.state_dict(), strict)) == "<All keys matched>"


def test_a_parameter_list_has_pytorchs_keys_and_makes_parameters_of_tensors():
    model = nn.Module()
    model.scales = nn.ParameterList([nn.Parameter(gg.ones(1))]).append(gg.zeros(2))
    assert list(model.state_dict()) == ["scales.0", "scales.1"]
    assert [p.shape for p in model.scales] == [p.shape for p in model.parameters()] == [(1,), (2,)]
    assert model.scales[-1] is model.scales[1:][0]


def test_the_mean_of_states_loads_though_batch_norms_count_is_a_fraction():
    norm = nn.BatchNorm1d(2)
    norm.load_state_dict(norm.state_dict() | {"num_batches_tracked": gg.tensor(2.5)})
    assert norm.num_batches_tracked.item() == 2
