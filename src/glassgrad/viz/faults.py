"""Finding what went wrong in a graph."""

import math
import os

import numpy as np

from glassgrad.engine import Node
from glassgrad.geometry import Array
from glassgrad.observers.notes import Input, constants_of
from glassgrad.viz.record import Record

Faults = dict[Node, list[str]]

# With fewer samples than this, a healthy ReLU is often off for all of them.
ENOUGH_SAMPLES = 8
USE_CAPTURE = "Run it in gg.capture() for the {}."


def find_faults(record: Record, blamed: Node | None) -> Faults:
    """For each node at fault, a headline and any further lines."""
    faults = _dead_relus(record) | (_bad_value(record) or _bad_gradient(record))
    if blamed is not None and blamed.op:
        headline = f"The gradient checker blames {blamed.op.name}"
        faults[blamed] = [headline, source_line(blamed)]
    return faults


def _flaw(array: Array | float | None) -> str:
    if array is None or isinstance(array, int) or np.isfinite(array).all():
        return ""
    return "NaN" if np.isnan(array).any() else "Infinity"


def is_mask(array: Array | float | None) -> bool:
    """Whether it has -inf, as what is masked before a softmax has, and no NaN or +inf."""
    return array is not None and _flaw(array) == "Infinity" and not np.isposinf(array).any()


def source_line(node: Node) -> str:
    """`train.py:12: code`, without the folders, which are long and may be private."""
    place, separator, code = (node.note.origin or "").partition(": ")
    return os.path.basename(place) + separator + code


def _line(node: Node) -> str:
    return source_line(node) or USE_CAPTURE.format("source line")


def _bad_value(record: Record) -> Faults:
    """Follow a NaN or an infinity back from the output. One that was masked out is no fault."""
    trail = {root for root in record.roots if _flaw(record.values.get(root))}
    if not trail:
        return {}
    first = last = max(trail, key=record.index.__getitem__)
    for node in reversed(record.nodes):
        if node in trail and (node not in record.values or _flaw(record.values[node])):
            trail.update(parent for _, parent in node.parents)
            first = node if node in record.values else first

    flaw = _flaw(record.values[first])
    if first.op is None:
        return {first: [f"{flaw} began in this tensor"]}
    given = [
        (c.name, c.value) if isinstance(c, Input) else (None, c)
        for c in constants_of(first).values()
    ]
    if any(map(is_mask, [value for _, value in given])) and is_mask(record.values[last]):
        return {}
    for name, value in given:
        if entered := _flaw(value):
            source = name or "an input"
            return {first: [f"{entered} entered {first.op.name} in {source}", _line(first)]}
    inputs = [value for _, value in given] + [record.values.get(p) for _, p in first.parents]
    if any(value is None for value in inputs):
        return {first: [f"{flaw} began here or earlier", USE_CAPTURE.format("op and its line")]}
    return {first: [f"{flaw} began in {first.op.name}", _line(first)]}


def _bad_gradient(record: Record) -> Faults:
    """The first rule of the backward pass that made a gradient NaN or infinite."""
    for node in reversed(record.nodes):
        gradient = record.gradient(node)
        if gradient is None or not (flaw := _flaw(gradient.array)):
            continue
        for user in reversed(record.users[node]):
            if user.op and any(p is node and _flaw(share) for _, p, share in record.shares(user)):
                return {user: [f"{flaw} began in the gradient of {user.op.name}", _line(user)]}
        if node in record.grads and all(user in record.sent for user in record.users[node]):
            return {node: [f"{flaw} began in the gradient that arrived here"]}
        return {node: [f"{flaw} in {gradient.caption}", USE_CAPTURE.format("op and its line")]}
    return {}


def _dead_relus(record: Record) -> Faults:
    """ReLUs that are off altogether, or with half their units off for a whole batch."""
    faults: Faults = {}
    cleared = not any(grad.any() for node, grad in record.held.items() if node.op is None)
    starved: set[Node] = set()  # behind a ReLU that passes nothing
    for node in reversed(record.nodes):
        if node in starved:
            starved.update(parent for _, parent in node.parents)
        if node.op is None or node.op.name != "relu" or 0 in node.shape:
            continue
        if node in record.values:
            alive, symptom = _units(record.values[node]), "always 0 on this input"
        elif not cleared and node not in starved and (rows := _learning(record, node)) is not None:
            alive, symptom = rows, "without gradient"
        else:
            continue
        dead, samples = len(alive) - int(alive.sum()), math.prod(node.shape) // len(alive)
        if dead == len(alive):
            starved.update(parent for _, parent in node.parents)
        elif 2 * dead < len(alive) or samples < ENOUGH_SAMPLES:
            continue
        units = f"{dead} of {len(alive)} units" if len(alive) > 1 else "no gradient passes"
        faults[node] = [f"Dead ReLU: {units}", *([symptom] if len(alive) > 1 else [])]
    return faults


def _units(out: Array) -> Array:
    """Whether each channel of an image, or else each feature, is ever on."""
    units = np.moveaxis(np.atleast_1d(out), 1 if out.ndim == 4 else -1, 0)
    return np.asarray(units.reshape(len(units), -1).any(1))


def _learning(record: Record, relu: Node) -> Array | None:
    """Where the output was not kept, a dead unit still shows as zeros in its layer's `.grad`."""
    source = relu.parents[0][1]
    if source.op is None or source.op.name not in ("linear", "conv2d"):
        return None
    grads = [record.held.get(parent) for position, parent in source.parents if position]
    rows = [grad.reshape(len(grad), -1).any(1) for grad in grads if grad is not None]
    return np.asarray(np.any(rows, 0)) if rows else None


def is_of_gradient(fault: list[str]) -> bool:
    """Whether it is the backward pass that shows this fault."""
    return (not fault[0].startswith("Dead") and "grad" in fault[0]) or "without gradient" in fault


def has_only_masks(faults: Faults) -> bool:
    """Where no infinity is at fault, -inf is what a mask leaves."""
    return not any(fault[0].startswith("Infinity") for fault in faults.values())
