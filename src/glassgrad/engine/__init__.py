"""Reverse-mode differentiation. Read `graph`, then `op`, then `backward`."""

from glassgrad.engine.backward import backpropagate
from glassgrad.engine.graph import Constant, Node, Value, Variable, topological_order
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
    "set_grad_enabled",
    "state",
    "topological_order",
]
