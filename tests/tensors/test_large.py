"""Functions that take another way on large arguments."""

import numpy as np
import pytest

import glassgrad as gg


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dim", [0, 1])
def test_a_long_sort_is_stable_with_nan_last_and_both_zeros_equal(dim, descending):
    pool = [0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1e-45, -1e-45, 1, -1, 2.5, -3e38]
    x = np.random.default_rng(0).choice(pool, (70, 90))
    found = gg.tensor(x, dtype=gg.float32).argsort(dim, descending)
    assert found.equal(gg.tensor(x).argsort(dim, descending))


def test_a_median_is_where_a_stable_sort_puts_it_or_at_the_first_nan():
    x = np.random.default_rng(0).integers(4, size=(50, 8)).astype(np.float32)
    expected = x.argsort(1, stable=True)[:, 3]
    x[7, [2, 5]], expected[7] = np.nan, 2
    assert gg.tensor(x).median(1).indices.tolist() == expected.tolist()


def test_many_normal_draws_are_normal_independent_and_seeded():
    gg.manual_seed(0)
    z = gg.randn(1000, 1000)
    gg.manual_seed(0)
    assert gg.normal(3, 2, (1000, 1000)).allclose(3 + 2 * z, atol=1e-6)
    assert (z.dtype, z.shape) == (gg.float32, (1000, 1000))
    assert not gg.zeros(1000, 1000).normal_().equal(z)
    z = z.numpy().ravel().astype(float)
    # Each is the mean of a million terms of that mean and variance: five deviations are allowed.
    tail = 0.0026998
    for terms, mean, variance in [
        *((z, 0, 1), (z**2, 1, 2), (z**3, 0, 15), (z**4, 3, 96)),
        *((z[1:] * z[:-1], 0, 1), (abs(z) > 3, tail, tail)),
    ]:
        assert abs(terms.mean() - mean) < 5 * (variance / z.size) ** 0.5
    with pytest.raises(ValueError, match="scale"):
        gg.normal(0, -1, (1000, 1000))


@pytest.mark.parametrize("used", [(2, 0, 1), (0, 2), (1, 1, 0, 2), (1,)])
def test_the_pieces_of_a_split_send_back_their_own_gradients(used):
    x = gg.ones(40, 90, requires_grad=True)
    pieces = x.chunk(3, 1)
    total = sum((at + 1) * pieces[at].square().sum() for at in used)
    slopes = [2.0 * (at + 1) * used.count(at) for at in range(3)]
    expected = gg.tensor(slopes).repeat_interleave(30).expand(40, 90)
    (first,) = gg.autograd.grad(total, x, create_graph=True)
    assert first.equal(expected)
    assert gg.autograd.grad(first.sum(), x, retain_graph=True)[0].equal(expected)
    assert gg.autograd.grad(total, x)[0].equal(expected)


@pytest.mark.parametrize("name", ["prod", "cumprod"])
def test_long_products_have_the_same_gradient_with_and_without_a_zero_elsewhere(name):
    rng = np.random.default_rng(0)
    values = np.float32(rng.uniform(0.8, 1.2, (100, 100)) * rng.choice([1, -1], (100, 100)))
    results = []
    for first in 1, 0:
        values[0, 0] = first
        x = gg.tensor(values, requires_grad=True)
        (out := getattr(x, name)(1)).square().sum().backward()
        results.append([out[1:].numpy(force=True), x.grad[1:].numpy()])
    for usual, careful in zip(*results, strict=True):
        np.testing.assert_allclose(usual, careful, 1e-5)


def test_masks_and_pairs_of_arrays_pick_from_a_transposed_tensor():
    rng = np.random.default_rng(0)
    values, rows = rng.random((150, 130)), rng.integers(-130, 130, (2, 9000))
    for key in (values.T < 0.5,), tuple(rows):
        x, counts = gg.tensor(values, requires_grad=True), np.zeros((130, 150))
        (picked := x.T[key]).sum().backward()
        np.add.at(counts, key, 1)
        np.testing.assert_array_equal(picked.numpy(force=True), values.T[key])
        np.testing.assert_array_equal(x.grad.numpy(), counts.T)
