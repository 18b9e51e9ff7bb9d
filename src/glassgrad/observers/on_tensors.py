"""`create_graph`: the same rules, run on tensors, so that their own work is recorded."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassgrad.engine import Edges, Node, Observer, Pass, Value


class OnTensors(Observer):
    def __init__(self, wrap: Callable[..., Any]) -> None:
        self.wrap = wrap

    def _saved_as_tensors(self, node: Node) -> Any:
        if type(node.saved) is not list:  # The op keeps no arrays, or sees to this itself.
            return node.saved
        origins = dict([*node.parents, (len(node.saved) - 1, node)])
        return [
            self.wrap(value, origins.get(slot))
            if isinstance(value, np.ndarray | np.generic) and slot not in node.op.settings
            else value
            for slot, value in enumerate(node.saved)
        ]

    def backward(self, order: Sequence[Node], steps: Pass) -> Pass:
        def vjp(node: Node, grad: Value, parents: Edges) -> Any:
            return node.op.vjp(grad, self._saved_as_tensors(node), parents) if parents else ()

        return steps._replace(vjp=vjp)
