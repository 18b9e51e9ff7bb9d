"""The versions of what `fit` keeps in its checkpoint, and reading the earlier ones."""

import ast
from pathlib import Path
from typing import Any

from glassgrad import checkpoint
from glassgrad.optim import lr_scheduler
from glassgrad.training import schedules
from glassgrad.training.settings import Settings, named, of_group

LAYOUT = 2


def read(path: Path) -> dict[str, Any]:
    """The checkpoint in today's layout."""
    state = checkpoint.load(path)
    layout = state.get("fit_layout", 1) if isinstance(state, dict) else 1
    if layout > LAYOUT:
        raise ValueError(
            f"{path} is a checkpoint of fit with layout {layout}, and this glassgrad reads up to "
            f"layout {LAYOUT}. Upgrade glassgrad."
        )
    if not isinstance(state, dict) or not {"setup", "streams"} <= state.keys():
        raise FileExistsError(f"{path} is not a checkpoint of fit. Choose another path.")
    return _from_layout_1(state) if layout == 1 else state


def _layer(name: str, text: str) -> Settings:
    """The settings in a text such as `Dropout(p=0.5, inplace=False)`."""
    kind, _, arguments = text.partition("(")
    values = {}
    try:
        call: Any = ast.parse(f"f({arguments or ')'}", mode="eval").body
        for keyword in call.keywords:
            values[keyword.arg] = ast.literal_eval(keyword.value)
    except SyntaxError, ValueError:  # Such as np.float64(0.5). The rest goes unchecked.
        pass
    return {name: kind} | named(values, name)


def _first_rates(state: dict[str, Any]) -> list[float | None]:
    """Each group's learning rate in the first epoch, where it can be worked out."""
    groups, schedule = state["optimizer"]["param_groups"], state["scheduler"]
    kind, rates = state["setup"]["scheduler"], [group["lr"] for group in groups]
    first, *_ = state["history"].get("lr") or rates
    if kind in ("StepLR", "ExponentialLR", "MultiStepLR", "CosineAnnealingLR"):
        if first == groups[0]["initial_lr"]:
            return [group["initial_lr"] for group in groups]
    elif kind in (None, "ReduceLROnPlateau") and first == rates[0] and not _at_a_floor(schedule):
        return list(rates)
    elif kind == "ReduceLROnPlateau" and not _at_a_floor(schedule):
        return [rate * first / rates[0] for rate in rates]
    return [first if kind != "OneCycleLR" else None, *[None] * (len(groups) - 1)]


def _at_a_floor(plateau: Any) -> bool:
    """Whether `ReduceLROnPlateau` may have lowered some groups and not others."""
    return plateau is not None and any(
        rate - max(rate * plateau["factor"], least) <= plateau["eps"]
        for rate, least in zip(plateau["lrs"], plateau["min_lrs"], strict=True)
    )


def _from_layout_1(state: dict[str, Any]) -> dict[str, Any]:
    """Layout 1 names few settings, but the saved optimiser and scheduler hold more."""
    old, optimizer, schedule = state["setup"], state["optimizer"], state["scheduler"]
    kept = "optimiser", "scheduler", "loss", "metrics", "layers"
    setup = {key: old[key] for key in old if key in kept or key.endswith((" examples", " split"))}
    setup |= named({key: old[key] for key in ("batch_size", "classes")}, "the training loader")
    for name, text in old.items():
        if name == "model" or name.startswith("layer "):
            setup |= _layer(name, text)
    setup["parameter groups"] = len(optimizer["param_groups"])
    for number, group in enumerate(optimizer["param_groups"]):
        setup |= of_group(group, number)
        for at, p in enumerate(group["params"]):
            if p in optimizer["state"]:
                setup[f"requires_grad of parameter {at} in group {number}"] = True
    setup |= schedules.of_state(schedule)

    # What a user's own scheduler holds may be a setting or may be its progress.
    users = schedule is not None and not hasattr(lr_scheduler, old["scheduler"])
    first, unknown = dict(setup), [*schedules.of_state(schedule)] if users else []
    for number, rate in enumerate(_first_rates(state)):
        first[f"lr of group {number}"] = rate
        unknown += [f"lr of group {number}"] * (rate is None)
        if users or old["scheduler"] == "OneCycleLR":
            unknown += [f"{name} of group {number}" for name in ("momentum", "betas[0]")]

    rates = {}
    if old["scheduler"] == "LambdaLR":
        steps, past = schedule["last_epoch"], state["history"].get("lr", [])
        rates = {schedules.rate_name(0, at): x for at, x in enumerate(past, steps - len(past))}
        rates |= {schedules.rate_name(g, steps): x for g, x in enumerate(schedule["lrs"])}
    start = {"setup": first, "unknown": unknown, "steps": 0}
    return state | {"setup": setup, "start": start, "rates": rates, "probe": {}, "loss": {}}
