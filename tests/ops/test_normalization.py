"""Large inputs take other routes through the norms than the small ones of the table do."""

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.nn import functional as F


def by_definition(x, weight, bias, dim):
    distance = x - x.mean(dim, keepdim=True)
    return distance / (distance.square().mean(dim, keepdim=True) + 1e-5).sqrt() * weight + bias


NORMS = {
    0: lambda x, weight, bias: F.batch_norm(x, None, None, weight, bias, training=True),
    1: lambda x, weight, bias: F.layer_norm(x, x.shape[1:], weight, bias),
}


def value_and_derivatives(function, arrays, dtype):
    *inputs, seed = (gg.tensor(each, dtype=dtype, requires_grad=True) for each in arrays)
    out = function(*inputs)
    plain = gg.autograd.grad(out, inputs, seed * 1, retain_graph=True)
    recorded = gg.autograd.grad(out, inputs, seed, create_graph=True)
    second = gg.autograd.grad(sum(g.square().sum() for g in recorded), [*inputs[:2], seed])
    return [each.numpy() for each in (out, *plain, *recorded, *second)]


@pytest.mark.parametrize("offset", [0, 100])
@pytest.mark.parametrize("shape", [(9, 7), (70, 65), (150, 131)], ids=str)
@pytest.mark.parametrize("dim", NORMS, ids=["batch", "layer"])
def test_norms_follow_their_definition_at_every_size(dim, shape, offset):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(s, np.float32) for s in (shape, shape[1], shape[1], shape)]
    arrays[0] += offset
    actual = value_and_derivatives(NORMS[dim], arrays, gg.float32)
    exact = value_and_derivatives(lambda *args: by_definition(*args, dim), arrays, gg.float64)
    for ours, theirs in zip(actual, exact, strict=True):
        # The mean is rounded to float32, to 4e-6 near 100. A one-pass variance would be 1e-3 off.
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4 * abs(theirs).max())
