"""A scheduler's part in resuming: its settings, its progress, and a change to its length."""

from typing import Any

from glassgrad.optim import lr_scheduler
from glassgrad.training.settings import Settings, named

OWNER = "the scheduler"
PROGRESS = "last_epoch", "lrs", "best", "num_bad_epochs", "cooldown_counter"

# The settings that a script may reckon from its number of epochs.
_LENGTHS: dict[type, tuple[str, ...]] = {
    lr_scheduler.CosineAnnealingLR: ("T_max",),
    lr_scheduler.OneCycleLR: ("total_steps", "turns"),
    lr_scheduler.StepLR: ("step_size",),
    lr_scheduler.MultiStepLR: ("milestones",),
}


def of_state(state: Any) -> Settings:
    own = state.items() if isinstance(state, dict) else ()
    return named({name: value for name, value in own if name not in PROGRESS}, OWNER)


def of_scheduler(scheduler: Any) -> Settings:
    if scheduler is None:
        return {"scheduler": None}
    return {"scheduler": type(scheduler).__name__} | of_state(scheduler.state_dict())


def lengths(scheduler: Any) -> list[str]:
    """The settings that may differ when a run is resumed to train on."""
    if isinstance(scheduler, lr_scheduler.LambdaLR):
        # Its function sets the first rates too. What the optimiser was given is in initial_lr.
        return [f"lr of group {number}" for number in range(len(scheduler.base_lrs))]
    return list(named(dict.fromkeys(_LENGTHS.get(type(scheduler), ())), OWNER))


def steps_of(state: Any) -> int:
    """How many steps a scheduler with this state has taken."""
    return int(state.get("last_epoch", 0)) if isinstance(state, dict) else 0


def rates(scheduler: Any, steps: int) -> Settings:
    """A `LambdaLR`'s function cannot be saved, but the rates that it gave so far can."""
    if not isinstance(scheduler, lr_scheduler.LambdaLR):
        return {}
    pairs = enumerate(zip(scheduler.base_lrs, scheduler.lr_lambdas, strict=True))
    return {
        rate_name(group, step): float(base * factor(step))
        for group, (base, factor) in pairs
        for step in range(steps + 1)
    }


def rate_name(group: int, step: int) -> str:
    return f"lr of group {group} at step {step} of LambdaLR"


def resume(scheduler: Any, state: Any) -> None:
    own = scheduler.state_dict()
    # A setting that the file lacks is newer than the file.
    scheduler.load_state_dict(own | state if isinstance(own, dict) else state)


def replay(scheduler: Any, first_rates: list[Any], first_step: int, steps: int) -> None:
    """Bring the scheduler to where it would be, had it had its present settings all along."""
    for group, rate in zip(scheduler.optimizer.param_groups, first_rates, strict=True):
        group["lr"] = group["initial_lr"] if rate is None else rate
    scheduler.last_epoch = first_step
    for _ in range(steps - first_step):
        scheduler.step()
