"""Deciding whether a checkpoint is of the run that `fit` was asked for."""

from pathlib import Path
from typing import Any

from glassgrad.training import schedules
from glassgrad.training.history import History
from glassgrad.training.settings import Settings, differing, same

SEED_FIRST = "If the data is drawn or split at random, call gg.manual_seed before that."
_SCHEDULED = "lr of group", "momentum of group", "betas[0] of group"


def another_run(path: Path, changes: str) -> ValueError:
    advice = f" {SEED_FIRST}" if " split" in changes or " data" in changes else ""
    return ValueError(
        f"{path} is of another run, which differs in {changes}. "
        f"Choose another path to start afresh.{advice}"
    )


def changed_settings(state: dict[str, Any], setup: Settings, steps: int) -> list[str]:
    """The names in `setup` that the saved run had otherwise, both at its start and at its end.

    A script that is run again has the first values, and a notebook's live objects the last.
    `steps` is how many the scheduler has taken.
    """
    start, last = state["start"], state["setup"]
    between = steps not in (start["steps"], schedules.steps_of(state["scheduler"]))

    def is_setting(key: str) -> bool:
        if key in start["unknown"] or (between and key.startswith(_SCHEDULED)):
            return False
        # Whatever else training has changed is state, and may have any value after Ctrl-C.
        return key.startswith("lr of") or key not in last or same(start["setup"][key], last[key])

    changed = filter(is_setting, differing(start["setup"], setup))
    return [key for key in changed if key not in last or not same(last[key], setup[key])]


def out_of_patience(history: History, patience: int | None) -> bool:
    return patience is not None and history.epochs - (history.best_epoch or 0) >= patience
