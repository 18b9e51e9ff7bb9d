import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad.optim.lr_scheduler import (
    CosineAnnealingLR,
    LRScheduler,
    OneCycleLR,
    ReduceLROnPlateau,
    StepLR,
)

STEPS = 18
flags, counts, factors = st.booleans(), st.integers(1, 9), st.sampled_from([0.1, 0.5, 0.8])
per_group = factors | st.lists(factors, min_size=2, max_size=2)
some = st.fixed_dictionaries
OPTIONS = {
    "StepLR": some({"step_size": counts}, optional={"gamma": factors}),
    "ExponentialLR": some({"gamma": factors}),
    "MultiStepLR": some({"milestones": st.lists(st.integers(0, 9))}, optional={"gamma": factors}),
    "LambdaLR": some({"lr_lambda": counts.map(lambda n: lambda step: min(1, (step + 1) / n))}),
    "CosineAnnealingLR": some({"T_max": counts}, optional={"eta_min": st.just(0.01)}),
    "OneCycleLR": some(
        {"max_lr": per_group, "epochs": st.integers(4, 5), "steps_per_epoch": st.just(5)},
        optional={
            "pct_start": st.sampled_from([0.0, 0.12, 0.25, 0.5]),
            "anneal_strategy": st.just("linear"),
            "cycle_momentum": flags,
            "base_momentum": per_group,
            "max_momentum": per_group,
            "div_factor": counts,
            "final_div_factor": counts,
            "three_phase": flags,
        },
    ),
    "ReduceLROnPlateau": some(
        {"patience": st.integers(0, 2)},
        optional={
            "mode": st.just("max"),
            "factor": factors,
            "threshold": factors,
            "threshold_mode": st.just("abs"),
            "cooldown": st.integers(1, 2),
            "min_lr": st.just([0.01, 0.001]),
        },
    ),
}
every_schedule = pytest.mark.parametrize("name", OPTIONS)
kinds = st.sampled_from(["SGD", "Adam"])


def optimiser(lib=gg, kind="SGD"):
    a, b = (lib.ones(1, requires_grad=True) for _ in "ab")
    (a + b).backward()
    return getattr(lib.optim, kind)([{"params": [a]}, {"params": [b], "lr": 0.3}], lr=0.1)


def make(lib, kind, name, options):
    return getattr(lib.optim.lr_scheduler, name)(optimiser(lib, kind), **options)


def follow(schedule, steps):
    """Each group's learning rate and momentum before each of the steps."""
    seen = []
    for step in steps:
        groups = schedule.optimizer.param_groups
        assert schedule.get_last_lr() == [group["lr"] for group in groups]
        seen.append([[g["lr"], *g.get("betas", [g.get("momentum")])] for g in groups])
        schedule.optimizer.step()
        schedule.step(*[2 + np.sin(step * step)] * hasattr(schedule, "patience"))
    return seen


@every_schedule
@given(data=st.data(), kind=kinds)
def test_the_schedule_is_pytorchs(torch, name, data, kind):
    options = data.draw(OPTIONS[name])
    ours, theirs = (follow(make(lib, kind, name, options), range(STEPS)) for lib in (gg, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-15)


@every_schedule
@given(data=st.data(), kind=kinds, stop=counts)
def test_a_schedule_resumes_from_a_file(name, data, kind, stop, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "schedule.safetensors"
    options = data.draw(OPTIONS[name])
    schedule, resumed = (make(gg, kind, name, options) for _ in "ab")
    follow(schedule, range(stop))
    gg.save(schedule.state_dict(), path)
    resumed.load_state_dict(gg.load(path))
    assert follow(resumed, range(stop, STEPS)) == follow(schedule, range(stop, STEPS))


def test_two_schedules_on_one_optimiser_combine_as_in_pytorch(torch):
    rates = []
    for lib in gg, torch:
        first = make(lib, "SGD", "CosineAnnealingLR", {"T_max": 9})
        second = lib.optim.lr_scheduler.StepLR(first.optimizer, 2, 0.5)
        for _ in range(5):
            first.optimizer.step()
            first.step()
            second.step()
        rates.append(second.get_last_lr())
    assert rates[0] == pytest.approx(rates[1])


@pytest.mark.parametrize("total", [1, 2, 10])
def test_one_cycle_ends_at_its_lowest_rate_and_then_refuses_to_go_on(total):
    schedule = OneCycleLR(optimiser(), 1.0, total, pct_start=0.1, anneal_strategy="linear")
    follow(schedule, range(total))
    assert schedule.get_last_lr() == pytest.approx([4e-6] * 2)
    with pytest.raises(ValueError, match=f"all its {total} steps"):
        schedule.step()


def test_a_negative_loss_that_stands_still_is_a_plateau():
    schedule = ReduceLROnPlateau(optimiser(), patience=1)
    for _ in range(3):
        schedule.step(gg.tensor(-5.0))
    assert schedule.get_last_lr() == pytest.approx([0.01, 0.03])


def test_a_subclass_needs_only_get_lr():
    class Harmonic(LRScheduler):
        def get_lr(self):
            return [base / (1 + self.last_epoch) for base in self.base_lrs]

    assert follow(Harmonic(optimiser()), range(2))[-1] == [[0.05, 0], [0.15, 0]]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda o: StepLR(o, 0), "step_size"),
        (lambda o: CosineAnnealingLR(o, 0), "T_max"),
        (lambda o: OneCycleLR(o, 0.1, epochs=3), "steps_per_epoch"),
        (lambda o: OneCycleLR(o, [0.1], 9), "1 values for 2"),
        (lambda o: OneCycleLR(o, 0.1, 9, pct_start=30), "pct_start"),
        (lambda o: OneCycleLR(o, 0.1, 9, anneal_strategy="cosine"), "anneal_strategy"),
        (lambda o: ReduceLROnPlateau(o, factor=2), "factor"),
        (lambda o: StepLR(o, 1).load_state_dict(CosineAnnealingLR(o, 1).state_dict()), "not of"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(optimiser())
