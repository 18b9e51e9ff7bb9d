"""Indices that NumPy and PyTorch read differently."""

import itertools

import numpy as np
import pytest

import glassgrad as gg

PARTS = 0, slice(None), None, ..., [0, 1], np.eye(2, dtype=bool)


def test_an_index_is_refused_just_where_numpy_and_pytorch_disagree(torch):
    values, refused = np.arange(16).reshape(2, 2, 2, 2), 0
    x, twin = gg.tensor(values), torch.tensor(values)
    for key in itertools.chain(*[itertools.product(PARTS, repeat=count) for count in (2, 3, 4)]):
        try:
            expected = values[key]
        except IndexError:
            continue
        theirs = tuple(torch.tensor(part) if type(part) is np.ndarray else part for part in key)
        if np.array_equal(expected, twin[theirs].numpy()):
            assert np.array_equal(x[key].numpy(), expected), key
        else:
            refused += 1
            with pytest.raises(IndexError, match="two steps"):
                x[key]
    assert refused


def test_an_ambiguous_index_is_refused_for_writing_and_its_remedy_works():
    x, values = gg.zeros(2, 2, 2), gg.tensor([[1.0, 2.0], [3.0, 4.0]])
    with pytest.raises(IndexError, match="two steps"):
        x[0, :, [0, 1]] = values
    assert not x.any()
    x[0][:, [0, 1]] = values
    assert x[0].equal(values)


@pytest.mark.parametrize(
    ("key", "remedy"),
    [
        (gg.tensor([1, 0], dtype=gg.uint8), r"\.bool\(\)"),
        ((slice(None), np.uint8([1, 0])), r"\.long\(\)"),
        ([[0, 1], [1, 0]], "tuple"),
        ([gg.tensor(0), gg.tensor(1)], "tuple"),
    ],
)
def test_bytes_and_lists_of_indices_must_say_what_they_mean(key, remedy):
    with pytest.raises(IndexError, match=remedy):
        gg.eye(2)[key]


def test_a_few_elements_of_a_large_tensor_add_up_their_repeats():
    x = gg.zeros(30, 200, requires_grad=True)
    x[[[0], [-1], [0]], [5, -195, 7]].backward(gg.arange(9.0).reshape(3, 3))
    assert x.grad[[0, 0, 29, 29], [5, 7, 5, 7]].tolist() == [0 + 1 + 6 + 7, 2 + 8, 3 + 4, 5]
    assert x.grad.count_nonzero() == 4


def test_one_number_is_an_index_for_scattering_and_gathering_along_a_vector():
    assert gg.zeros(4).scatter_(0, gg.tensor(3), value=1).tolist() == [0, 0, 0, 1]
    assert gg.tensor([5, 6]).gather(0, gg.tensor(1)).tolist() == 6
