"""Whole networks: from the same weights, the loss and every gradient are PyTorch's."""

import sys

import numpy as np
import pytest

import glassgrad as gg
from benchmarks.cases import batch
from benchmarks.workloads import WORKLOADS, draw
from glassgrad.kernels import dispatch


@pytest.fixture(params=["fast", "numpy"])
def _path(request, monkeypatch):
    if request.param == "fast":
        pytest.importorskip("numba")
        assert dispatch.threshold < sys.maxsize
    else:
        monkeypatch.setattr(dispatch, "threshold", sys.maxsize)


def gradients(lib, work, model, x, labels):
    for module in model.modules():
        if isinstance(module, lib.nn.Dropout):
            module.eval()
    loss = work.loss(lib, model, lib.tensor(x), lib.tensor(labels))
    loss.backward()
    return loss.item(), {name: p.grad.numpy() for name, p in model.named_parameters()}


def compare(torch, name, dtype, tolerance):
    work = draw(name)
    shape = work.shape if dtype == np.float32 else (2, *work.shape[1:])
    x, labels = batch(shape, work.classes, work.labels, work.reads_tokens)
    ours, theirs = work.build(gg.nn).to(dtype), work.build(torch.nn).double()
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    wide = x if work.reads_tokens else x.astype(np.float64)
    loss, grads = gradients(gg, work, ours, x if dtype == np.float32 else wide, labels)
    expected_loss, expected = gradients(torch, work, theirs, wide, labels)
    assert loss == pytest.approx(expected_loss, rel=tolerance)
    assert grads.keys() == expected.keys()
    for key, grad in grads.items():
        # A bias before batch norm has a gradient of 0, so its scale is its weight's.
        scale = max(abs(expected[k]).max() for k in (key, key.replace("bias", "weight")))
        np.testing.assert_allclose(grad, expected[key], rtol=0, atol=tolerance * scale, err_msg=key)


# Among `vgg`'s seven million ReLUs, float32 rounding usually flips some. It is compared in float64.
@pytest.mark.usefixtures("_path")
@pytest.mark.parametrize("name", ["xor", "mlp", "lenet", "convnet", "gpt", "lstm"])
def test_float32_gradients_are_pytorchs(torch, name):
    compare(torch, name, np.float32, 1e-5)


@pytest.mark.usefixtures("_path")
@pytest.mark.parametrize("name", WORKLOADS)
def test_float64_gradients_are_pytorchs(torch, name):
    compare(torch, name, np.float64, 1e-11)
