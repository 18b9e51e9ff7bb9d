import itertools
from collections import Counter

import pytest

import glassgrad as gg
from glassgrad import data
from glassgrad.data import DataLoader


def batches(**options):
    loader = DataLoader(range(10, 15), **options)
    found = [batch.tolist() for batch in loader]
    assert len(found) == len(loader)
    return found


def test_batch_samplers_decide_the_batches():
    assert batches(batch_sampler=[[4], [0, 2]]) == [[14], [10, 12]]
    in_order = data.SequentialSampler(range(5))
    assert batches(batch_sampler=data.BatchSampler(in_order, 3, False)) == [[10, 11, 12], [13, 14]]
    assert batches(batch_sampler=data.BatchSampler(in_order, 3, True)) == [[10, 11, 12]]


def test_random_samplers_draw_what_they_are_asked_for_anew_on_each_pass():
    subset = data.SubsetRandomSampler(gg.arange(0, 40, 2))
    assert sorted(subset) == [*range(0, 40, 2)] != [*subset] != [*subset]
    assert Counter(data.RandomSampler(range(3), num_samples=6)) == {0: 2, 1: 2, 2: 2}
    assert len(set(data.RandomSampler(range(50), replacement=True))) < 50
    counts = Counter(data.WeightedRandomSampler([1, 0, 3], 2000))
    assert (counts[1], counts[2]) == (0, pytest.approx(1500, abs=80))
    assert sorted(data.WeightedRandomSampler([1, 0, 3], 2, replacement=False)) == [0, 2]


def test_an_endless_sampler_is_read_only_as_far_as_needed():
    sampler = data.RandomSampler(range(5), replacement=True, num_samples=10**12)
    assert len([*itertools.islice(DataLoader(range(5), 4, sampler=sampler), 3)]) == 3


def test_a_loader_always_has_a_sampler_to_count():
    assert len(DataLoader(range(7), 2).sampler) == len(DataLoader(range(7), 2, True).sampler) == 7


def test_fit_does_not_resume_with_other_weights_in_the_sampler(tmp_path):
    def fit(weights, epochs):
        model, rows = gg.nn.Linear(1, 1), data.TensorDataset(gg.ones(3, 1), gg.ones(3, 1))
        loader = DataLoader(rows, 2, sampler=data.WeightedRandomSampler(weights, 4))
        options = {"loss": gg.nn.MSELoss(), "optimizer": gg.optim.SGD(model.parameters())}
        return gg.fit(
            model, loader, epochs=epochs, checkpoint=tmp_path / "run", progress=False, **options
        )

    fit([1, 2, 3], 1)
    assert fit([1, 2, 3], 2).epochs == 2
    with pytest.raises(ValueError, match="sampler's weights"):
        fit([3, 2, 1], 3)
