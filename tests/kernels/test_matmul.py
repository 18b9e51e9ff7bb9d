from unittest import mock

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from glassgrad.kernels.library import streams
from glassgrad.ops import matrices
from tests.kernels.compare import arrays, assert_same, dtypes, runs, widths

sides = widths | st.sampled_from([0, 257, 400, 777])
stacks = mutually_broadcastable_shapes(num_shapes=2, max_dims=2, max_side=3)


@runs("matmul.matmul")
@settings(max_examples=4 * settings.default.max_examples)
@given(st.data(), stacks, sides, sides, sides, dtypes)
def test_matmul(both_ways, data, stacks, m, k, n, dtype):
    x = data.draw(arrays((*stacks.input_shapes[0], m, k), dtype))
    y = data.draw(arrays((*stacks.input_shapes[1], k, n), dtype))
    assert_same(*both_ways(lambda: matrices.matmul(x, y)))


@runs("matmul.matmul", share=1)
def test_products_with_attentions_heads_can_be_joined_without_a_copy():
    rng = np.random.default_rng(0)
    heads, weights = rng.random((5, 40, 3, 24)).swapaxes(1, 2), rng.random((5, 3, 40, 40))
    for out in matrices.matmul(weights, heads), matrices.matmul(heads.mT, weights.mT.copy()).mT:
        np.testing.assert_allclose(out, weights @ heads)
        assert out.swapaxes(1, 2).flags.c_contiguous


@runs("matmul.matmul")
@given(st.data(), sides, sides, sides, dtypes)
def test_linear(both_ways, data, m, k, n, dtype):
    x, weight, bias = (data.draw(arrays(shape, dtype)) for shape in [(m, k), (n, k), (n,)])
    assert_same(*both_ways(lambda: matrices.linear(x, weight, bias)))


@runs("matmul.matmul", "streams.reading_rows", "streams.reading_columns", "streams.writing")
@given(st.data(), st.integers(1, 30), st.integers(1000, 2100), st.integers(1, 600), dtypes)
def test_the_three_products_of_a_dense_layer_as_streams(both_ways, data, m, k, n, dtype):
    x, bias, g = (data.draw(arrays(shape, dtype)) for shape in [(m, k), (n,), (m, n)])
    weight, g = np.ascontiguousarray(data.draw(arrays((k, n), dtype))).T, np.ascontiguousarray(g)
    with mock.patch.object(streams, "LARGE", 0):
        assert_same(*both_ways(lambda: matrices.linear(x, weight, bias)))
        assert_same(*both_ways(lambda: matrices.matmul(g, weight)))
        assert_same(*both_ways(lambda: matrices.matmul(x.T, g)))
