import pytest

import glassgrad as gg
from glassgrad.data import DataLoader, TensorDataset


def order(loader):
    return [index for batch in loader for index in batch.tolist()]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("count", [0, 2, 6, 7])
def test_batches_are_those_of_pytorch(torch, count, drop_last):
    ours, theirs = (
        kind(range(count), 3, drop_last=drop_last, num_workers=0, pin_memory=False)
        for kind in (DataLoader, torch.utils.data.DataLoader)
    )
    assert len(ours) == len(theirs)
    assert [batch.tolist() for batch in ours] == [batch.tolist() for batch in theirs]


def test_each_pass_has_a_new_order_that_the_seed_decides():
    loader = DataLoader(range(20), 6, shuffle=True)
    gg.manual_seed(3)
    first, second = order(loader), order(loader)
    gg.manual_seed(3)
    assert order(loader) == first != second
    assert sorted(first) == sorted(second) == list(range(20))


def test_a_generator_makes_the_order_independent_of_other_draws():
    def shuffled():
        gg.rand(3)
        return order(DataLoader(range(20), 6, True, generator=gg.Generator().manual_seed(1)))

    assert shuffled() == shuffled()


def test_a_sampler_gives_the_order():
    loader = DataLoader(range(10), 2, sampler=[4, 4, 1])
    assert (len(loader), order(loader)) == (2, [4, 4, 1])


def test_a_collate_function_is_given_the_examples():
    assert list(DataLoader(["a", "b", "c"], 2, collate_fn="".join)) == ["ab", "c"]


def test_a_transform_changes_the_inputs_and_not_the_targets():
    [(x, y)] = DataLoader(TensorDataset([1, 2], [1, 2]), 2, transform=lambda x: -x)
    assert (x.tolist(), y.tolist()) == ([-1, -2], [1, 2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch_size": 0}, "batch_size"),
        ({"batch_size": None}, "batch_size"),
        ({"shuffle": True, "sampler": [0]}, "sampler"),
        ({"batch_sampler": [[0]], "batch_size": 2}, "batch_sampler"),
        ({"dataset": iter([1])}, "__len__"),
    ],
)
def test_arguments_that_cannot_work_are_refused(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DataLoader(**{"dataset": range(3), **options})
