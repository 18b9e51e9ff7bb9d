"""Reverse-mode differentiation: the chain rule and nothing else.

Read `graph`, then `op`, then `backward`. The other files can wait: `unbroadcast` gives a gradient
its tensor's shape, `mode` is `no_grad`, and `observer` lets other code watch.
"""

from glassgrad.engine.backward import backpropagate
from glassgrad.engine.graph import Node, Value, Variable, topological_order, unwrap
from glassgrad.engine.mode import enable_grad, no_grad, set_grad_enabled, state
from glassgrad.engine.observer import Kind, Observer, Pass, is_watched, observing
from glassgrad.engine.op import SETTING, Edges, Op

__all__ = [
    "SETTING", "Edges", "Kind", "Node", "Observer", "Op", "Pass", "Value", "Variable",
    "backpropagate", "enable_grad", "is_watched", "no_grad", "observing", "set_grad_enabled",
    "state", "topological_order", "unwrap",
]  # fmt: skip
