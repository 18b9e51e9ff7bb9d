import copy

import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import DataLoader, TensorDataset
from glassgrad.nn import functional as F


def batches_of_training(model, shape, count=65, batch_size=64, **options):
    """The numbers of the examples in each batch of one epoch."""
    seen = []

    def loss(output, numbers):
        seen.append(numbers.tolist())
        return output.square().mean()

    data = DataLoader(TensorDataset(gg.randn(count, *shape), gg.arange(count)), batch_size, True)
    options.setdefault("optimizer", gg.optim.SGD(model.parameters(), 0.1))
    gg.fit(model, data, loss=loss, epochs=1, progress=False, **options)
    return seen


@pytest.mark.parametrize(
    ("layers", "shape", "sizes"),
    [
        ([nn.BatchNorm1d(2)], (2,), [64, 65]),
        ([nn.BatchNorm1d(2)], (2, 1), [64, 65]),
        ([nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2)], (2, 3, 3), [64, 65]),
        ([nn.BatchNorm1d(2)], (2, 2), [64, 64, 1]),
        ([nn.Conv2d(2, 2, 3), nn.BatchNorm2d(2)], (2, 4, 4), [64, 64, 1]),
        ([nn.Linear(2, 2)], (2,), [64, 64, 1]),
    ],
)
def test_a_lone_example_joins_the_batch_before_only_if_batch_norm_needs_it(layers, shape, sizes):
    model = nn.Sequential(*copy.deepcopy(layers))
    seen = batches_of_training(model, shape, count=129)
    assert [len(batch) for batch in seen] == sizes
    assert sorted(number for batch in seen for number in batch) == list(range(129))
    assert model.state_dict().get("0.num_batches_tracked", len(sizes)) == len(sizes)


def test_batch_norm_that_is_kept_in_eval_mode_takes_a_lone_example():
    class Frozen(nn.BatchNorm1d):
        def train(self, mode=True):
            return super().train(False)

    assert [len(batch) for batch in batches_of_training(Frozen(2), (2,))] == [64, 1]


def test_the_trial_of_a_lone_example_draws_no_random_numbers():
    class Noisy(nn.BatchNorm1d):
        def forward(self, x):
            return super().forward(x + gg.randn(*x.shape))

    model, data = Noisy(2), TensorDataset(gg.randn(5, 2, 3), gg.randn(5, 2, 3))
    twin = copy.deepcopy(model)
    gg.manual_seed(1)
    optimizer = gg.optim.SGD(model.parameters(), 0)
    gg.fit(model, DataLoader(data, 4), loss=nn.MSELoss(), optimizer=optimizer, epochs=1)
    gg.manual_seed(1)
    for x, _ in DataLoader(data, 4):
        twin(x)
    assert model.running_mean.equal(twin.running_mean)


def test_one_cycle_reaches_its_end_though_two_batches_were_joined():
    model = nn.BatchNorm1d(2)
    optimizer = gg.optim.SGD(model.parameters(), 0.1)
    scheduler = gg.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, epochs=1, steps_per_epoch=2)
    batches_of_training(model, (2,), optimizer=optimizer, scheduler=scheduler)
    assert scheduler.last_epoch == 2


def test_a_lone_example_that_fails_unforeseen_is_trained_with_others():
    class Functional(nn.Linear):
        def forward(self, x):
            return F.batch_norm(super().forward(x), None, None, training=True)

    first, last = batches_of_training(Functional(2, 2), (2,))
    assert last[:-1] == first[1:]
    assert {*first, last[-1]} == set(range(65))


def test_batches_that_are_all_of_one_example_are_still_refused():
    with pytest.raises(ValueError, match="more than one value"):
        batches_of_training(nn.BatchNorm1d(2), (2,), batch_size=1)


def test_batch_norm_without_running_statistics_is_evaluated_on_every_example():
    model, x = nn.BatchNorm1d(2, track_running_stats=False), gg.randn(65, 2)
    assert gg.predict(model, x).allclose(model(x))
    loss = gg.evaluate(model, (x, x), loss=F.mse_loss)["loss"]
    assert loss == pytest.approx(F.mse_loss(model(x), x).item())
