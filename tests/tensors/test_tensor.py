"""Making, showing and copying tensors, and the names of the package."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest

import glassgrad as gg


@pytest.mark.parametrize(
    ("x", "text"),
    [
        (gg.tensor([1.0, 2.5]), "tensor([1. , 2.5])"),
        (gg.tensor([[1, 2], [3, 4]]), "tensor([[1, 2],\n        [3, 4]])"),
        (gg.tensor(np.ones(1)), "tensor([1.], dtype=float64)"),
        (gg.zeros(0, 3), "tensor([], shape=(0, 3))"),
        (gg.tensor(2.0, requires_grad=True, name="w"), "tensor(2., name='w', requires_grad=True)"),
        (gg.tensor(2.0, requires_grad=True) * 2, "tensor(4., grad_fn=<op mul>)"),
    ],
)
def test_repr_shows_values_and_what_is_not_the_default(x, text):
    assert repr(x) == text


def test_repr_of_a_large_tensor_is_short():
    assert len(repr(gg.zeros(1000, 1000))) < 500


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("shape", [(), (0,), (2, 20)])
def test_copy_is_an_independent_leaf_with_the_same_state(duplicate, shape):
    x = gg.ones(shape, requires_grad=True, name="w")
    (x * 3).sum().backward()
    y = duplicate(x)
    assert (y.name, y.requires_grad, y.tolist()) == ("w", True, x.tolist())
    assert y.dtype is y.grad.dtype is gg.float32
    y.data += 1
    y.sum().backward()
    assert [t.sum().item() for t in (x, x.grad, y, y.grad)] == [n * x.numel() for n in (1, 3, 2, 4)]


def test_tensor_with_a_graph_is_not_copied():
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(gg.ones(1, requires_grad=True) * 2)


def test_dlpack_goes_both_ways_as_a_copy(torch):
    x = gg.arange(6.0).reshape(2, 3).T.flip(0)
    there = torch.from_dlpack(x)
    back = gg.from_dlpack(there)
    there.zero_()
    assert back.tolist() == x.tolist() == [[2, 5], [1, 4], [0, 3]]
    assert back.dtype is gg.float32


CREATIONS = [
    lambda lib: lib.zeros(2, 3),
    lambda lib: lib.zeros(size=(2,), dtype=lib.long),
    lambda lib: lib.ones((2, 0), device=lib.device("cpu")),
    lambda lib: lib.full((2,), 7),
    lambda lib: lib.full_like(lib.ones(2), 7),
    lambda lib: lib.eye(2, 3),
    lambda lib: lib.eye(2, 3).permute(dims=(1, 0)).reshape(shape=(6,)).view(size=(2, 3)),
    lambda lib: lib.tensor(2.0).index_select(0, lib.tensor([0])),
    lambda lib: lib.arange(5),
    lambda lib: lib.arange(1, 2, 0.25),
    lambda lib: lib.linspace(0, 1, steps=5),
    lambda lib: lib.arange(2).new_zeros(2, 1),
    lambda lib: lib.ones(1).double().new_full((2,), 3),
    lambda lib: lib.ones(1).new_tensor([1, 2]),
    lambda lib: lib.eye(2).nonzero(),
    lambda lib: lib.stack(lib.where(lib.eye(2, 3) == 0)),
    lambda lib: lib.eye(2).count_nonzero(0),
    lambda lib: lib.bincount(lib.tensor([3, 1, 1]), minlength=5),
    lambda lib: lib.cat(lib.tensor([3, 1, 1]).unique(return_inverse=True, return_counts=True)),
    lambda lib: lib.logical_and(lib.arange(3), lib.tensor([1.0, 0.0, 0.5])),
    lambda lib: lib.logical_xor(lib.arange(3) > 0, ~(lib.arange(3) > 1)).logical_not(),
    lambda lib: lib.isclose(lib.tensor([1.0, 2.0]), lib.tensor([1.000001, 2.1])),
    lambda lib: lib.tensor([1.25, 12.5, -0.375]).round(decimals=1),
    lambda lib: lib.zeros(2, 3).scatter_(1, lib.tensor([[2], [0]]), value=1),
    lambda lib: lib.ones(2, 3).fill_diagonal_(0),
    lambda lib: lib.diag(lib.tensor([2**60 + 1])),
    lambda lib: lib.tensor([[1, 3, 3], [2, 2, 0]]).argmax(axis=1, keepdims=True),
    lambda lib: lib.tensor([[1, 3, 3], [2, 2, 0]]).argmin(),
    lambda lib: lib.tensor([2, 1, 2]).argsort(descending=True, stable=True),
    lambda lib: lib.tensor([[0, 1], [1, 1]]).all(1) | lib.zeros(2, 0).any(1),
    lambda lib: lib.nn.functional.pad(lib.arange(5), (-1, 2), value=9),
    lambda lib: lib.nn.functional.pad(lib.arange(5.0)[None], (-1, 2), "reflect"),
    lambda lib: lib.nn.functional.pad(lib.arange(5.0)[None], (2, -1), "replicate"),
    lambda lib: lib.nn.functional.pad(lib.arange(5.0)[None], (-1, 2), "circular"),
    lambda lib: lib.einsum("ij,jk", [lib.ones(2, 1), lib.ones(3, 2)]),
]


@pytest.mark.parametrize("call", CREATIONS)
def test_calls_without_a_gradient_give_what_pytorch_does(torch, call):
    np.testing.assert_array_equal(call(gg).numpy(), call(torch).numpy(), strict=True)


X = gg.ones(2, 3)
MISTAKES = [
    (lambda: X.to("cuda"), "cpu"),
    (lambda: X.to(0), "cpu"),
    (lambda: X.to(gg.device("cuda:0")), "cpu"),
    (lambda: gg.zeros(2, device="mps"), "cpu"),
    (lambda: gg.zeros(2, layout="sparse"), "layout"),
    (lambda: X.sum(out=X), "out"),
    (lambda: X.sum(dim=0, axis=1), "both"),
    (lambda: X.sum(dtype=gg.int32), "int64"),
    (lambda: gg.linalg.norm(X, 2), "matrix norm"),
    (lambda: X.sum(2), "out of bounds"),
    (lambda: X.item(), "6 elements"),
    (lambda: bool(X), "6 elements"),
    (lambda: X @ X, r"\(2, 3\) and \(2, 3\)"),
    (lambda: gg.bmm(X[None], gg.ones(2, 3, 1)), "broadcast"),
    (lambda: gg.dot(X, X.T), "dimensions"),
    (lambda: X[gg.tensor([0.5])], "integers"),
    (lambda: X.gather(1, gg.tensor([[-1]])), "size 3"),
    (lambda: X.scatter(1, gg.tensor([[0, 1]]), gg.ones(1, 1)), "src"),
    (lambda: X.masked_fill(X, 0), "boolean"),
    (lambda: X.div(2, rounding_mode="up"), "rounding_mode"),
    (lambda: X.narrow(1, 2, 2), "no 2 elements"),
    (lambda: X.topk(4), "top 4"),
    (lambda: gg.linspace(0, gg.ones((), requires_grad=True), 3), "cut the graph"),
    (lambda: gg.einsum("ij,jk", X, X), "size 3 and size 2"),
    (lambda: gg.einsum("ii", X), "size 2 and size 3"),
    (lambda: gg.einsum("ijk", X), "does not match"),
    (lambda: gg.einsum("ij->k", X), "each must be in"),
    (lambda: gg.einsum("ij,jk", X), "1 operands"),
    (lambda: gg.nn.functional.pad(X, (3, 0), "reflect"), "too short"),
    (lambda: gg.nn.functional.pad(X, (1,)), "two widths"),
    (lambda: gg.nn.functional.pad(X, (1, 1), "reflect", 2), "no value"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES)
def test_mistakes_and_unsupported_arguments_raise(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call()


def test_einsum_takes_the_small_products_first():
    # From left to right this would need a matrix of 10¹² elements.
    x = gg.ones(1_000_000)
    assert gg.einsum("i,j,i,j", x, x, x, x).item() == pytest.approx(1e12)


def test_programs_that_look_for_an_accelerator_settle_on_the_cpu():
    assert not any(kind.is_available() for kind in (gg.cuda, gg.accelerator, gg.backends.mps))
    assert X.device == gg.device("cpu") == X.device.type == "cpu"


def test_every_listed_name_exists_and_lazy_ones_are_listed():
    assert {"draw", "save", "fit", "data", "einsum", "float32"} <= set(dir(gg))
    assert all(hasattr(gg, name) for name in dir(gg))
    assert not hasattr(gg, "no_such_name")


def test_import_loads_nothing_heavy():
    code = "import sys, glassgrad; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "torch", "graphviz", "hypothesis", "safetensors", "tqdm"} & set(loaded)


def test_names_that_pytorch_programs_use_in_passing_are_there():
    from glassgrad.utils.data import DataLoader

    assert DataLoader is gg.utils.data.DataLoader is gg.data.DataLoader
    assert gg.__version__[0].isdigit()
    assert gg.backends.cudnn.deterministic


def test_a_label_of_text_is_the_name_and_any_other_is_only_kept():
    x = gg.tensor(1.0)
    x.label = "alpha"
    assert x.name == x.label == "alpha"
    x.label = 7
    assert (x.name, copy.deepcopy(x).label) == ("alpha", 7)


def test_a_shape_and_its_slices_count_their_elements_and_are_tuples():
    shape = gg.ones(2, 3, 4).size()
    assert (shape.numel(), shape[1:].numel(), gg.tensor(1).shape.numel()) == (24, 12, 1)
    assert {shape: str(shape)}[2, 3, 4] == "(2, 3, 4)"


@pytest.mark.parametrize("options", [{}, {"density": True}, {"range": (0.0, 2.0)}])
def test_a_histogram_is_pytorchs(torch, options):
    x = np.random.default_rng(0).normal(size=(9, 9)).astype(np.float32)
    ours, theirs = (lib.histogram(lib.tensor(x), 7, **options) for lib in (gg, torch))
    for name in "hist", "bin_edges":
        np.testing.assert_allclose(
            getattr(ours, name).numpy(), getattr(theirs, name).numpy(), atol=1e-6, strict=True
        )


def test_a_change_of_shape_in_place_keeps_the_graph_and_the_views():
    leaf = gg.tensor([1.0, 2.0], requires_grad=True)
    x = leaf * 2
    first = x[0]
    assert x.unsqueeze_(0) is x
    x[0, 0] = 5
    (x * x).sum().backward()
    assert (x.shape, x.grad.shape, first.item(), leaf.grad.tolist()) == ((1, 2), (1, 2), 5, [0, 16])
    assert x.squeeze_().tolist() == [5, 4]
    assert x.resize_(2, 1).tolist() == [[5], [4]]
    assert (x.new(1, 3).tolist(), x.long().new([2.0]).dtype) == ([[0, 0, 0]], gg.int64)
    with pytest.raises(RuntimeError, match="reshape"):
        leaf.unsqueeze_(0)


def test_random_fills_with_whole_numbers_of_a_range():
    assert set(gg.empty(99).random_(3).tolist()) == {0, 1, 2}
    assert set(gg.empty(99).long().random_(3, 5).tolist()) == {3, 4}


def test_printing_takes_options(monkeypatch):
    for name, value in {"precision": 4, "suppress_small": False}.items():
        monkeypatch.setitem(gg.printing.options, name, value)
    gg.set_printoptions(precision=2, sci_mode=False)
    assert repr(gg.tensor([1e-9, 1.234])) == "tensor([0.  , 1.23])"


def test_a_result_is_pickled_as_a_leaf_but_not_deep_copied():
    result = gg.ones(2, requires_grad=True) * 3
    again = pickle.loads(pickle.dumps(result))
    assert (again.tolist(), again.is_leaf, again.requires_grad) == ([3, 3], True, True)
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(result)
