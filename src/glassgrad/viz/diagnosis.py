"""Reading the signs of trouble in a run. A fault is named only if it lasts to the end."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from glassgrad.geometry import Array
from glassgrad.viz.numbers import written

type Series = Mapping[str, Mapping[str, Array]]

# Healthy networks often have half of a layer's units off for a whole batch.
DEAD, SATURATED = 0.8, 0.9
VANISHED = 1e-4  # of the largest gradient of any layer
# Adam's first steps move the weights by a tenth of their size or more, and then settle.
RESTLESS, VIOLENT, SOARED = 0.1, 0.3, 5
WINDOW = 9  # readings, over which a sign must hold for the most part


def _since(holds: Array, steps: Array) -> int | None:
    """The step from which `holds` has been mostly true, if it still is."""
    width = min(WINDOW, len(holds))
    mostly = np.convolve(holds, np.ones(width), "valid") > width / 2
    if not mostly[-1]:
        return None
    start = len(mostly) - np.argmin([*mostly[::-1], False])
    return int(steps[start + holds[start:].argmax()])


def _lasting(signs: Mapping[str, Array], steps: Array) -> tuple[list[str], str]:
    """The layers whose sign lasts, and words for where and since when."""
    found = {name: at for name, holds in signs.items() if (at := _since(holds, steps)) is not None}
    names = list(found)
    where = (
        ", ".join(names) if len(names) <= 3 else f"{len(names)} layers, {names[0]} to {names[-1]}"
    )
    return names, f"{where}, from step {min(found.values(), default=0):,}"


def _recent(values: Array) -> float:
    return float(np.nanmedian(values[-WINDOW:]))


def _too_high_a_rate(steps: Array, losses: Array, updates: Mapping[str, Array]) -> Iterator[str]:
    advice = "Lower the learning rate."
    names, where = _lasting({name: update > RESTLESS for name, update in updates.items()}, steps)
    if names and len(steps) >= 2 * WINDOW:
        size = written(max(_recent(updates[name]) for name in names), 2)
        yield (
            f"Too high a rate in {where}: each step moves the weights by {size} of their size. "
            f"{advice}"
        )
        return
    soared = np.flatnonzero(~(losses < SOARED * losses[0]) & (losses[0] > 0))
    if len(soared) and not np.median(losses[-WINDOW:]) < losses[0] / 2:
        before = {name: np.nan_to_num(update[: soared[0] + 1]) for name, update in updates.items()}
        name = max(before, key=lambda name: before[name].max(), default="")
        if name and (size_then := before[name].max()) > VIOLENT:
            yield (
                f"Too high a rate in {name}, from step "
                f"{steps[(before[name] > VIOLENT).argmax()]:,}: "
                f"one step moved the weights by {written(size_then, 2)} times their size, and the "
                f"loss rose from {written(losses[0], 2)} to {written(losses[soared[0]], 2)}. "
                f"{advice}"
            )


@np.errstate(all="ignore")
def diagnose(
    steps: Array,
    losses: Array,
    series: Series,
    matrices: Collection[str],
    broken: Mapping[int, list[str]],
) -> Iterator[str]:
    """`matrices` are the layers with a matrix of weights. `broken` has those with a NaN by step."""
    if not series:
        return
    weighted = {name: own for name, own in series.items() if name in matrices}
    yield from _too_high_a_rate(steps, losses, {n: own["update"] for n, own in weighted.items()})
    if first := next(((step, names[-1]) for step, names in broken.items() if names), None):
        yield (
            f"NaN or infinite gradient in {first[1]}, from step {first[0]:,}. gg.detect_anomaly() "
            "finds the op."
        )
        return

    dead, where = _lasting({name: own["dead"] >= DEAD for name, own in series.items()}, steps)
    if dead:
        share = max(_recent(series[name]["dead"]) for name in dead)
        yield (
            f"Dead ReLUs after {where}: {share:.0%} of the units are 0 for the whole batch. Try a "
            "lower rate or LeakyReLU."
        )
    # A confident model saturates its last sigmoid.
    hidden = {name: own["saturated"] >= SATURATED for name, own in [*series.items()][:-1]}
    names, where = _lasting(hidden, steps)
    if names:
        share = max(_recent(series[name]["saturated"]) for name in names)
        yield (
            f"Saturated units after {where}: {share:.0%} of the values have almost no slope. Scale "
            "the inputs or the weights down."
        )

    top = np.fmax.reduce([own["gradient"] for own in series.values()])
    shares = {name: own["gradient"] / top for name, own in weighted.items()}
    # Behind dead units the gradient is exactly 0, which has been said.
    signs = {
        name: (share < VANISHED) & ((share > 0) | (not dead)) for name, share in shares.items()
    }
    vanished, where = _lasting(signs, steps)
    if vanished:
        least = written(min(_recent(shares[name]) for name in vanished), 2)
        yield (
            f"Vanishing gradient in {where}: down to {least} of the largest layer's. Try ReLU, "
            "normalisation or skip connections."
        )

    still = {
        name: np.full(len(steps), np.nanmax(own["update"], initial=-1) == 0)
        for name, own in series.items()
        if name not in vanished and np.nanmax(own["gradient"], initial=0) > 0
    }
    names, where = _lasting(still, steps)
    if names and len(steps) >= 2 * WINDOW:
        yield (
            f"No update in {where}: there is a gradient, but the weights never move. Give them to "
            "the optimiser."
        )
