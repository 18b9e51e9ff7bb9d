import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.nn.utils import clip_grad_norm_, clip_grad_value_
from glassgrad.testing import strategies as S


def with_gradients(lib, *arrays):
    parameters = [lib.tensor(np.array(array), requires_grad=True) for array in arrays]
    for p in parameters:
        p.grad = p.detach().clone()
    return parameters


@given(
    arrays=st.lists(S.arrays(), min_size=1, max_size=3),
    limit=st.sampled_from([0.1, 1, 100]),
    order=st.sampled_from([1, 2, 3.5, math.inf, None]),
)
def test_clipping_is_pytorchs(torch, arrays, limit, order):
    results = []
    for lib in gg, torch:
        parameters = with_gradients(lib, *arrays)
        listed = iter([*parameters, lib.zeros(2, requires_grad=True)])
        if order is None:
            norm = lib.nn.utils.clip_grad_value_(listed, limit) or 0
        else:
            norm = lib.nn.utils.clip_grad_norm_(listed, limit, order).item()
        results.append(np.concatenate([norm, *(p.grad.numpy() for p in parameters)], axis=None))
    np.testing.assert_allclose(*results, rtol=1e-10)


def test_a_gradient_whose_square_overflows_is_clipped_and_not_zeroed():
    (p,) = with_gradients(gg, np.float32([3e30, 4e30]))
    assert clip_grad_norm_(p, 1).item() == pytest.approx(5e30)
    assert p.grad.tolist() == pytest.approx([0.6, 0.8])


def test_a_nan_is_not_spread_to_the_other_gradients():
    good, bad = with_gradients(gg, [5.0], [math.nan])
    assert math.isnan(clip_grad_norm_([good, bad], 1).item())
    assert good.grad.item() == 5
    with pytest.raises(RuntimeError, match="norm of nan"):
        clip_grad_norm_([good, bad], 1, error_if_nonfinite=True)


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_clipping_before_backward_is_refused(clip):
    with pytest.raises(RuntimeError, match=r"between backward\(\) and step\(\)"):
        clip(gg.nn.Linear(2, 2).parameters(), 1)


@pytest.mark.parametrize("clip", [clip_grad_norm_, clip_grad_value_])
def test_clipping_does_not_hide_a_missing_zero_grad(clip):
    p = gg.ones(2, requires_grad=True)
    optimizer = gg.optim.SGD([p])
    p.sum().backward()
    optimizer.step()
    p.sum().backward()
    clip(p, 0.1)
    with pytest.raises(RuntimeError, match="zero_grad"):
        optimizer.step()
