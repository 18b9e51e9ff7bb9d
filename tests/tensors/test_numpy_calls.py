"""A NumPy call on a tensor is recorded or raises. None cuts the graph."""

from collections import deque

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.tensors.spellings.numpy_calls import _RECORDED

VALUES = np.array([[0.25, 0.5, 0.75], [0.6, 0.4, 0.2]])
UFUNCS = [f for f in _RECORDED if isinstance(f, np.ufunc) and not f.signature]
CALLS = {
    "sum": lambda x: np.sum(x, axis=0, keepdims=True),
    "mean": lambda x: np.mean(x, 1),
    "prod": np.prod,
    "max": lambda x: np.max(x, axis=1),
    "min": np.min,
    "var": np.var,
    "std": lambda x: np.std(x, 0, ddof=1),
    "cumsum": np.cumsum,
    "where": lambda x: np.where(x > 0.45, x, -1),
    "clip": lambda x: np.clip(x, a_min=0.3, a_max=None),
    "dot": lambda x: np.dot(x, VALUES.T),
    "matmul": lambda x: VALUES.T @ x,
    "einsum": lambda x: np.einsum("ij,kj", x, VALUES),
    "reshape": lambda x: np.reshape(x, (3, -1)),
    "ravel": np.ravel,
    "transpose": np.transpose,
    "swapaxes": lambda x: np.swapaxes(x, 0, 1),
    "squeeze": lambda x: np.squeeze(np.expand_dims(x, axis=1), axis=1),
    "broadcast_to": lambda x: np.broadcast_to(x, (2, 2, 3)),
    "concatenate": lambda x: np.concatenate([x, VALUES], axis=1),
    "stack": lambda x: np.stack([VALUES, x], -1),
    "triu": lambda x: np.triu(x, 1) + np.tril(x),
    "array on the left": lambda x: VALUES / x,
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_function_is_recorded_and_means_what_it_does_in_numpy(call):
    out = call(gg.tensor(VALUES, requires_grad=True))
    assert out.requires_grad
    np.testing.assert_allclose(out.numpy(), call(VALUES), 1e-14, strict=True)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda f: f.__name__)
def test_ufunc_is_recorded_and_means_what_it_does_in_numpy(ufunc):
    floats = any(types.startswith("d") for types in ufunc.types)
    first, *rest = [VALUES, VALUES[::-1]][: ufunc.nin] if floats else [VALUES > 0.3] * ufunc.nin
    out, expected = ufunc(gg.tensor(first, requires_grad=floats), *rest), ufunc(first, *rest)
    np.testing.assert_allclose(out.numpy(), expected, 1e-14, strict=True)
    assert out.requires_grad == (expected.dtype.kind == "f" and ufunc is not np.floor_divide)


UNRECORDED = {
    "asarray": np.asarray,
    "list of tensors": lambda x: np.mean([x[0, 0], x[0, 1]]),
    "new tensor": lambda x: gg.tensor([x[0, 0], x[0, 1]]).numpy(),
    "other function": np.median,
    "other module": np.linalg.norm,
    "other ufunc": np.cbrt,
    "other argument": lambda x: np.sum(x, dtype=np.float32),
    "ufunc method": np.add.reduce,
    "out": lambda x: np.add(VALUES, x, out=np.empty((2, 3))),
    "keyword": lambda x: np.average(VALUES, weights=x),
    "deque": lambda x: np.vstack(deque([x, x])),
    "dlpack": np.from_dlpack,
}


@pytest.mark.parametrize("call", UNRECORDED.values(), ids=UNRECORDED)
def test_other_calls_raise_only_where_there_is_a_graph_to_cut(call):
    x = gg.tensor(VALUES, requires_grad=True)
    with pytest.raises(TypeError, match="cut the graph"):
        call(x)
    np.testing.assert_allclose(call(x.detach()), call(VALUES))


def test_questions_without_a_gradient_may_be_asked_of_any_tensor():
    x = gg.tensor(VALUES, requires_grad=True)
    assert np.allclose(x, VALUES)
    assert (np.shape(x), np.size(x), int(np.argmax(x))) == ((2, 3), 6, 2)


def test_numpy_cannot_write_into_a_tensor():
    x = gg.zeros(2)
    for write in (
        lambda: np.add(x, 1, out=x),
        lambda: np.add.at(x, [0], 1),
        lambda: np.put(x, 0, 1),
    ):
        with pytest.raises((ValueError, TypeError), match=r"read-only|write"):
            write()
    assert x.tolist() == [0, 0]
