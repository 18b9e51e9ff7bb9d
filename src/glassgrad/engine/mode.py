"""What the engine is doing in this thread: recording or not, in which layer, watched by whom."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

if TYPE_CHECKING:
    from glassgrad.engine.graph import Node
    from glassgrad.engine.op import Op

# One call of a layer: a weak reference to the layer, its class, and the call around it.
Scope: TypeAlias = "tuple[Callable[[], Any], type, Scope | None]"


class Watcher(Protocol):
    """Sees every op on tensors as it runs, forward and backward. It is given plain arrays."""

    def forward(self, op: Op, inputs: Sequence[Any], out: Any, node: Node | None) -> None: ...

    def backward(self, node: Node, grad: Any, sent: Sequence[Any]) -> None: ...


class State(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.scope: Scope | None = None
        self.watchers: tuple[Watcher, ...] = ()


state = State()


@contextmanager
def _recording(on: bool) -> Iterator[None]:
    before, state.recording = state.recording, on
    try:
        yield
    finally:
        state.recording = before


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record no graph in this thread, inside a `with` block or a decorated function."""
    return _recording(False)(function) if function else _recording(False)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record again inside `no_grad`."""
    return _recording(True)(function) if function else _recording(True)


class set_grad_enabled:
    """Switch recording on or off: from now on, or for the length of a `with` block."""

    def __init__(self, mode: bool) -> None:
        self.before, state.recording = state.recording, mode

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        state.recording = self.before
