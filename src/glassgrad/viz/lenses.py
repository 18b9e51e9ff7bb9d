"""What the page needs to show how one element of an op's result came about. See page/lenses.js."""

import math
from typing import Any

import numpy as np

from glassgrad.engine import Node
from glassgrad.ops import activations, convolution, likelihood, matrices, pooling, shaping
from glassgrad.viz.shelf import Shelf

_WITHOUT_SETTINGS = {
    activations.relu: "gate",
    shaping.reshape: "reshaping",
    matrices.matmul: "matrixProduct",
    matrices.linear: "matrixProduct",
}


def argument(node: Node, name: str) -> Any:
    """As the op was given it, if that was in `capture()`."""
    given = dict(zip(node.op.arguments, node.note.arguments, strict=False))
    return given.get(name)


def labels_of(node: Node) -> Any:
    is_loss = node.op in (likelihood.cross_entropy, likelihood.mean_nll)
    return np.ravel(argument(node, "labels")) if is_loss and node.note.captured else None


def lens_on(node: Node, shelf: Shelf) -> dict[str, Any] | None:
    op = node.op
    if op in _WITHOUT_SETTINGS:
        several = math.prod(node.shape) > 1 or (op is not activations.relu and node.shape)
        return {"kind": _WITHOUT_SETTINGS[op]} if several and node.parents[0][1].shape else None
    if not node.note.captured:
        return None
    if op is convolution.conv:
        return {
            "kind": "convolution",
            "groups": argument(node, "groups"),
            **argument(node, "windows")._asdict(),
        }
    if op in (pooling.max_pool, pooling.avg_pool):
        divisors = shelf.tensor(argument(node, "divisors"))
        return {"kind": "pooling", "divisors": divisors, **argument(node, "windows")._asdict()}
    if op is activations.dropout and node.shape:
        factors = op.forward(np.ones(node.shape, node.dtype), *node.note.arguments[1:])
        return {"kind": "gate", "factors": shelf.tensor(factors)}
    if (labels := labels_of(node)) is not None:
        return {"kind": "classification", "labels": shelf.tensor(labels)}
    return None
