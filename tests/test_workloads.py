"""Whole networks: from the same weights, the loss and every gradient are PyTorch's."""

import sys

import numpy as np
import pytest

import glassgrad as gg
from benchmarks.cases import batch
from benchmarks.workloads import WORKLOADS
from glassgrad.kernels import dispatch


@pytest.fixture(params=["fast", "numpy"])
def _path(request, monkeypatch):
    if request.param == "fast":
        pytest.importorskip("numba")
        assert dispatch.threshold < sys.maxsize
    else:
        monkeypatch.setattr(dispatch, "threshold", sys.maxsize)


def gradients(lib, model, x, labels):
    for module in model.modules():
        if isinstance(module, lib.nn.Dropout):
            module.eval()
    loss = lib.nn.functional.cross_entropy(model(lib.tensor(x)), lib.tensor(labels))
    loss.backward()
    return loss.item(), {name: p.grad.numpy() for name, p in model.named_parameters()}


def compare(torch, name, dtype, tolerance):
    build, shape, classes = WORKLOADS[name]
    x, labels = batch(shape if dtype == np.float32 else (4, *shape[1:]), classes)
    ours, theirs = build(gg.nn).to(dtype), build(torch.nn).double()
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    loss, grads = gradients(gg, ours, x, labels)
    expected_loss, expected = gradients(torch, theirs, x.astype(np.float64), labels)
    assert loss == pytest.approx(expected_loss, rel=tolerance)
    assert grads.keys() == expected.keys()
    for key, grad in grads.items():
        # A bias before batch norm has a gradient of 0, so its scale is its weight's.
        scale = max(abs(expected[k]).max() for k in (key, key.replace("bias", "weight")))
        np.testing.assert_allclose(grad, expected[key], rtol=0, atol=tolerance * scale, err_msg=key)


# Among `vgg`'s seven million ReLUs, float32 rounding usually flips some. It is compared in float64.
@pytest.mark.usefixtures("_path")
@pytest.mark.parametrize("name", ["xor", "mlp", "lenet", "convnet"])
def test_float32_gradients_are_pytorchs(torch, name):
    compare(torch, name, np.float32, 1e-5)


@pytest.mark.usefixtures("_path")
@pytest.mark.parametrize("name", WORKLOADS)
def test_float64_gradients_are_pytorchs(torch, name):
    compare(torch, name, np.float64, 1e-11)
