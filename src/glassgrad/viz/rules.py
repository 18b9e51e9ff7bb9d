"""Explaining an op's derivative, from the very code that the backward pass runs."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from glassgrad.autograd.origin import lambda_of
from glassgrad.engine import Kind, Node
from glassgrad.geometry import Array
from glassgrad.observers.notes import Input, constants_of
from glassgrad.viz.record import Record

# Besides the ops of Kind.SCALES, these multiply each element of the gradient by a slope.
SLOPED = {"add", "sub", "neg", "relu", "abs", "maximum", "minimum", "clamp"}

NO_SOURCE = "(the source of this rule is not available)"

IN_WORDS = {
    "add": "A sum passes the gradient on unchanged.",
    "sub": "A difference passes the gradient on, with its sign flipped for what was subtracted.",
    "mul": "Each factor gets the gradient times the other factor.",
    "relu": "The gradient passes where the input was positive, and stops elsewhere.",
    "sigmoid": "The slope is at most 1/4, so every sigmoid shrinks the gradient.",
    "tanh": "The slope is 1 at 0, and falls towards 0 as the output nears 1 or -1.",
    "sum": "Every term gets the gradient of the sum.",
    "mean": "Every term gets an equal share of the gradient.",
    "matmul": "Each matrix gets the gradient multiplied by the transpose of the other.",
    "linear": "The input gets the gradient through the weights; a weight gets it times its input.",
    "conv2d": "The input gets the gradient spread by the filters; a filter, times what it saw.",
    "max_pool2d": "The gradient goes only to the element that won each window.",
    "dropout": "The gradient passes, scaled up, only through the elements that were kept.",
    "cross_entropy": "Each logit gets its probability, less 1 at the label, over the batch size.",
    "reshape": "The gradient is put back into the input's shape.",
}


def rule_of(node: Node, position: int) -> tuple[str, list[int]]:
    """The source of the rule for an argument, and which arguments it reads. -1 is the result."""
    assert node.op
    rule, count = node.op.rules.get(position), len(node.op.arguments)
    if rule is None:
        return f"{node.op.name} works out all its gradients in one function", []
    reads = [-1 if slot == count else slot for slot in rule.reads if slot <= count]
    return _source(inspect.unwrap(rule.function)), reads


@functools.lru_cache(maxsize=256)
def _source(function: Callable[..., Any]) -> str:
    try:
        if function.__name__ == "<lambda>":
            return ast.unparse(lambda_of(function.__code__).body)
        return textwrap.dedent(inspect.getsource(function)).strip()
    except OSError, TypeError, AttributeError:
        return NO_SOURCE


def operands(record: Record, node: Node) -> dict[int, Any]:
    """The values that were kept of an op's arguments, by position, and of its result at -1."""
    values: dict[int, Any] = {
        position: constant.value if isinstance(constant, Input) else constant
        for position, constant in constants_of(node).items()
    }
    values |= {position: record.values.get(p) for position, p in [*node.parents, (-1, node)]}
    return {position: value for position, value in values.items() if value is not None}


@np.errstate(all="ignore")
def slope(node: Node, edge: tuple[int, Node], values: dict[int, Any]) -> Array | None:
    """The local derivative of an elementwise op: what its rule makes of a gradient of ones."""
    op = node.op
    if not op or edge[0] not in op.rules or (op.kind is not Kind.SCALES and op.name not in SLOPED):
        return None
    if not all(slot in values for slot in rule_of(node, edge[0])[1]):
        return None
    saved = [values.get(slot) for slot in (*range(len(op.arguments)), -1)]
    return np.asarray(op.vjp(np.ones(node.shape, node.dtype), saved, [edge])[0])
