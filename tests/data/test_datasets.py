from collections import namedtuple

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.data import DataLoader, Dataset, Subset, TensorDataset, default_collate, random_split


class Squares(Dataset[tuple]):
    def __len__(self):
        return 10

    def __getitem__(self, index):
        assert type(index) is int
        return np.full(2, index, np.float32), index * index


def test_a_tensor_dataset_is_indexed_as_its_tensors_are():
    data = TensorDataset(gg.arange(8).reshape(4, 2), np.arange(4))
    assert [part.tolist() for part in data[-1]] == [[6, 7], 3]
    assert data[1:3][1].tolist() == data[[1, 2]][1].tolist() == [1, 2]
    assert data[np.array([False, True, True, False])][1].tolist() == [1, 2]
    assert data[gg.tensor(2)][1].item() == 2
    assert data[4:][0].shape == (0, 2)
    assert len(list(data)) == 4


def test_a_fraction_is_no_index():
    with pytest.raises(TypeError):
        TensorDataset(gg.arange(4))[1.5]


@pytest.mark.parametrize("tensors", [([1, 2], [1, 2, 3]), (), (1,)])
def test_tensors_of_unequal_length_are_refused(tensors):
    with pytest.raises(ValueError, match="same number of rows"):
        TensorDataset(*tensors)


def test_gradients_flow_back_through_a_batch():
    x = gg.ones(3, requires_grad=True)
    TensorDataset(x)[[0, 0, 2]][0].sum().backward()
    assert x.grad.tolist() == [2, 0, 1]


def test_writing_to_a_batch_leaves_the_data_set_alone():
    data = TensorDataset(gg.zeros(4))
    [batch] = next(iter(DataLoader(data, 4)))
    batch += 1
    assert data[:][0].tolist() == [0] * 4


def test_array_backed_data_is_batched_without_fetching_single_examples(monkeypatch):
    for kind in TensorDataset, Subset:
        monkeypatch.setattr(kind, "_item", None)
    part = Subset(Subset(TensorDataset(gg.arange(10)), range(2, 10)), [5, 0, 1])
    assert [x.tolist() for [x] in DataLoader(part, 2)] == [[7, 2], [3]]


def test_a_subclass_with_its_own_getitem_is_not_bypassed():
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    assert next(iter(DataLoader(Subset(Doubled(gg.arange(4)), [1, 3]), 2))).tolist() == [2, 6]


def test_a_users_data_set_is_batched_example_by_example():
    x, y = next(iter(DataLoader(Subset(Squares(), [3, 4]), 2)))
    assert (x.tolist(), x.dtype) == ([[3, 3], [4, 4]], np.float32)
    assert (y.tolist(), y.dtype) == ([9, 16], np.int64)


def test_collating_keeps_the_structure_of_an_example():
    Pair = namedtuple("Pair", "x name")
    batch = default_collate([{"a": Pair(np.float32(i), f"n{i}"), "b": i / 2} for i in range(2)])
    assert (batch["a"].x.tolist(), batch["a"].name) == ([0, 1], ["n0", "n1"])
    assert batch["b"].tolist() == [0, 0.5]


def test_examples_of_mixed_shapes_are_refused():
    with pytest.raises(ValueError, match=r"\(2,\), \(3,\).*collate_fn"):
        default_collate([np.zeros(2), np.zeros(3)])


@pytest.mark.parametrize("lengths", [[7, 3], [0.7, 0.3], [0.34, 0.33, 0.33], [0, 1], [10, 0]])
def test_a_split_deals_every_example_once(lengths):
    parts = random_split(range(10), lengths)
    assert sorted(example for part in parts for example in part) == list(range(10))


def test_fractions_are_rounded_as_pytorch_rounds_them(torch):
    for count, fractions in (11, [0.8, 0.2]), (100, [0.29, 0.71]), (8, [0.3, 0.3, 0.4]):
        theirs = torch.utils.data.random_split(range(count), fractions)
        assert list(map(len, random_split(range(count), fractions))) == list(map(len, theirs))


@pytest.mark.parametrize("lengths", [[7, 2], [0.7, 0.2], [11, -1]])
def test_a_split_that_does_not_add_up_is_refused(lengths):
    with pytest.raises(ValueError, match=r"add up|cannot be split"):
        random_split(range(10), lengths)


def test_a_split_follows_its_generator():
    def first(seed):
        return list(random_split(range(50), [25, 25], gg.Generator().manual_seed(seed))[0])

    assert first(1) == first(1) != first(2)


def test_a_mask_is_not_taken_for_indices():
    with pytest.raises(TypeError, match="flatnonzero"):
        Subset(range(2), [True, False])
