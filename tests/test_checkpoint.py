import io
import math
import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad import checkpoint, nn
from glassgrad.tensors.core.tensor import wrap
from glassgrad.testing import strategies as S

# What gg.save was given to write the fixture, in format version 1. Never write that file again.
VERSION_1 = {
    "model": {"0.weight": gg.tensor([[1.0, 2, 3], [4, 5, 6]]).T, "steps": gg.tensor(7)},
    "optimizer": {"state": {0: {"step": 2}}, "param_groups": [{"betas": (0.9, 0.999)}]},
    "rest": [None, True, "é", math.inf, math.nan, 2**100, np.uint8([1, 255])],
}
FIXTURE = Path(__file__).parent / "fixtures" / "version_1.safetensors"

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def described(value):
    """`value` in a form that compares types, order and bits."""
    if isinstance(value, dict):
        return dict, [described(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    if isinstance(value, gg.Tensor | np.ndarray):
        return type(value), value.dtype, value.shape, np.asarray(value).tobytes()
    return repr(value)


dtypes = st.sampled_from(["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "bool"])
shapes = S.shapes(min_side=0)
arrays = S.arrays(shapes) | st.builds(
    np.ndarray.astype, S.arrays(min_value=0, max_value=99), dtypes
)
names = st.sampled_from(["a", "a.a", "", "0", "__metadata__", "tensor", "\ud800", 'é"\\'])
plain = st.none() | st.booleans() | st.integers() | st.floats() | names
states = st.recursive(
    plain | arrays | arrays.map(wrap),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(names | st.integers(0, 1) | st.tuples(names), inner, max_size=4)
    ),
    max_leaves=10,
)


@settings(max_examples=4 * settings().max_examples)
@given(state=states)
def test_what_is_saved_comes_back(state, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "state.safetensors"
    gg.save(state, path)
    assert described(gg.load(path)) == described(state)


def test_keys_that_make_the_same_path_or_look_like_metadata_stay_apart(path):
    a, b, c, d = gg.arange(4)
    state = {"a": {"b": a}, "a.b": b, "__metadata__": c, "glassgrad.sha256": "0" * 64, "": d}
    gg.save(state, path)
    assert described(gg.load(path)) == described(state)


def test_reversed_repeated_and_big_endian_arrays_keep_their_values(path):
    row = np.arange(3.0)
    state = [row[::-1], np.broadcast_to(row, (2, 3)), row.astype(">f4"), np.float32(0.5)]
    gg.save(state, path)
    assert [np.asarray(v).tolist() for v in gg.load(path)] == [v.tolist() for v in state]


def test_a_file_of_version_1_loads():
    assert described(gg.load(FIXTURE, map_location="cpu")) == described(VERSION_1)


def test_a_newer_version_is_refused(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "VERSION", checkpoint.VERSION + 1)
        gg.save({}, path)
    with pytest.raises(ValueError, match="Upgrade glassgrad"):
        gg.load(path)


def damaged_copies(data):
    for at, byte in enumerate(data):
        yield data[:at]
        for other in {byte ^ 1, byte ^ 3, ord("\t"), ord('"')} - {byte}:
            yield data[:at] + bytes([other]) + data[at + 1 :]
    yield data + b"\0"


def test_any_changed_byte_and_any_cut_is_called_damage(path, monkeypatch):
    # A header of 640 bytes makes a file begin as a pickle does.
    for size in range(640):
        gg.save({"w": gg.ones(3), "note": "x" * size * 8}, path)
        if (data := path.read_bytes()).startswith(b"\x80\x02"):
            break
    assert data.startswith(b"\x80\x02")
    for copy in damaged_copies(data):
        monkeypatch.setattr(Path, "read_bytes", lambda _, copy=copy: copy)
        with pytest.raises(ValueError, match="is damaged"):
            gg.load(path)


class Trap:
    def __init__(self, folder):
        self.folder = str(folder)

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize("protocol", range(2, pickle.HIGHEST_PROTOCOL + 1))
def test_a_pickle_is_refused_and_not_run(path, protocol):
    path.write_bytes(pickle.dumps(Trap(path.parent / "ran"), protocol))
    with pytest.raises(ValueError, match=r"(?s)is a pickle.*save_file"):
        gg.load(path, weights_only=False)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("zipped", [True, False])
def test_the_advice_on_a_file_from_torch_save_converts_it(torch, tmp_path, monkeypatch, zipped):
    import safetensors.torch

    monkeypatch.chdir(tmp_path)
    weight = torch.arange(6.0).reshape(2, 3)
    torch.save({"a": weight, "b": weight.T}, "m.pt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(ValueError, match="is a pickle") as error:
        gg.load("m.pt")
    advice = textwrap.dedent(str(error.value).split("\n", 1)[1])
    exec(advice, {"torch": torch, "safetensors": safetensors})
    assert gg.load("model.safetensors")["b"].tolist() == weight.T.tolist()


def network(nn):
    return nn.Sequential(nn.Conv2d(2, 3, (2, 3)), nn.BatchNorm2d(3), nn.Flatten(), nn.Linear(18, 4))


def test_weights_travel_to_pytorch_and_back(torch, path):
    from safetensors.torch import load_file, save_file

    x = np.random.default_rng(0).random((5, 2, 4, 4), np.float32)
    ours, theirs, back = network(nn), network(torch.nn), network(nn)
    expected = ours(gg.tensor(x)).numpy()
    gg.save(ours.state_dict(), path)
    theirs.load_state_dict(load_file(path))
    save_file(theirs.state_dict(), path, {"format": "pt"})
    back.load_state_dict(gg.load(path))
    assert described(back.state_dict()) == described(ours.state_dict())
    np.testing.assert_allclose(theirs(torch.tensor(x)).detach().numpy(), expected, atol=1e-5)


@pytest.mark.parametrize(("stored", "loaded"), [("bfloat16", "float32"), ("float16", "float16")])
def test_half_precision_from_pytorch_loads_exactly(torch, path, stored, loaded):
    from safetensors.torch import save_file

    weight = torch.tensor([[1.5, -3.14, 1e-7, math.inf]]).to(getattr(torch, stored))
    save_file({"weight": weight}, path)
    assert gg.load(path)["weight"].dtype == loaded
    layer = nn.Linear(4, 1, bias=False)
    layer.load_state_dict(gg.load(path))
    assert (layer.weight.dtype, layer.weight.tolist()) == (gg.float32, weight.tolist())


def test_a_dtype_that_no_tensor_has_is_named(torch, path):
    from safetensors.torch import save_file

    save_file({"w": torch.ones(1).to(torch.float8_e5m2)}, path)
    with pytest.raises(ValueError, match=r"w in .* has dtype F8_E5M2"):
        gg.load(path)


def test_other_readers_find_each_tensor_under_its_dotted_path(path):
    gg.save({"model": {"0.bias": gg.ones(1)}, "list": [3, gg.ones(1)]}, path)
    assert set(safetensors.numpy.load_file(path)) == {"model.0.bias", "list.1"}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"model": nn.ReLU()}, r"ReLU object at model\. Write save\(model.state_dict"),
        ({"a": [{1, 2}]}, r"set object at a\.0"),
        ({"a": np.ma.array([1], mask=[True])}, "MaskedArray object at a"),
        ({"a": np.datetime64(5, "ns")}, "datetime64 object at a"),
        ({"a": np.array(["x"])}, "a, whose dtype"),
    ],
)
def test_what_cannot_be_saved_is_named_and_the_earlier_file_stays(path, state, message):
    gg.save(1, path)
    with pytest.raises(TypeError, match=message):
        gg.save(state, path)
    assert gg.load(path) == 1


def test_more_text_than_a_header_can_hold_is_refused(path):
    with pytest.raises(ValueError, match="100 MB"):
        gg.save("x" * 10**8, path)
    assert not path.exists()


def test_a_failed_write_leaves_the_earlier_file_and_no_other(path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    gg.save(1, path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        gg.save(2, path)
    assert (gg.load(path), list(path.parent.iterdir())) == (1, [path])


def test_a_save_that_is_killed_leaves_the_earlier_file(path):
    gg.save(1, path)
    code = (
        "import os, sys, glassgrad as gg; os.fsync = lambda _: os._exit(9); gg.save(2, sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 9
    assert gg.load(path) == 1


@posix
def test_saving_again_keeps_a_link_and_the_files_permissions(path):
    gg.save(1, path)
    path.chmod(0o600)
    link = path.with_name("latest")
    link.symlink_to(path)
    gg.save(2, link)
    assert (link.is_symlink(), gg.load(path), path.stat().st_mode & 0o777) == (True, 2, 0o600)


def test_a_missing_folder_or_a_folder_in_the_files_place_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no folder .*runs"):
        gg.save(1, tmp_path / "runs" / "model")
    with pytest.raises(PermissionError, match="not a writable file"):
        gg.save(1, tmp_path)


def test_open_files_are_written_and_read(path):
    state, memory = {"w": gg.tensor([1.0, 2.0]), "epoch": 3}, io.BytesIO()
    gg.save(state, memory)
    with open(path, "wb") as file:
        gg.save(state, file)
    with open(path, "rb") as file:
        copies = [gg.load(file), gg.load(path), gg.load(io.BytesIO(memory.getvalue()))]
    assert [(copy["w"].tolist(), copy["epoch"]) for copy in copies] == [([1, 2], 3)] * 3
    with pytest.raises(ValueError, match="seek"):
        gg.load(memory)
    with open(path) as file, pytest.raises(TypeError, match="'rb'"):
        gg.load(file)


def held_for(monkeypatch, attempts):
    """Make renaming fail so many times, as it does on Windows while a scanner reads the file."""
    rename, left = Path.replace, iter(range(attempts))

    def replace(source, target):
        if next(left, None) is not None:
            raise PermissionError(13, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)


def test_saving_waits_for_a_file_that_another_program_holds(tmp_path, monkeypatch):
    gg.save(1, path := tmp_path / "run")
    held_for(monkeypatch, 3)
    gg.save(2, path)
    assert (gg.load(path), [*tmp_path.iterdir()]) == (2, [path])


def test_if_it_is_never_let_go_both_states_are_kept(tmp_path, monkeypatch):
    gg.save(1, path := tmp_path / "run")
    held_for(monkeypatch, 1000)
    monkeypatch.setattr("glassgrad.checkpoint.RENAME_SECONDS", 0.1)
    with pytest.raises(PermissionError, match="is whole in") as error:
        gg.save(2, path)
    assert (gg.load(path), gg.load(str(error.value).rpartition(" in ")[2][:-1])) == (1, 2)
