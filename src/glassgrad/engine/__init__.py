"""Reverse-mode differentiation.

Read `graph`, then `op`, then `backward`. The other three files can wait: `unbroadcast` gives a
gradient its tensor's shape, `masks` keeps NaN out of dropped elements, and `mode` is `no_grad`.
"""

from glassgrad.engine.backward import backpropagate
from glassgrad.engine.graph import Constant, Node, Value, Variable, plain, topological_order
from glassgrad.engine.mode import Scope, Watcher, enable_grad, no_grad, set_grad_enabled, state
from glassgrad.engine.op import JointOp, Kind, Op

__all__ = [
    "Constant",
    "JointOp",
    "Kind",
    "Node",
    "Op",
    "Scope",
    "Value",
    "Variable",
    "Watcher",
    "backpropagate",
    "enable_grad",
    "no_grad",
    "plain",
    "set_grad_enabled",
    "state",
    "topological_order",
]
