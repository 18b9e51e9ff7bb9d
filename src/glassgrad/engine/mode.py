"""What the engine is doing in this thread: recording or not, in which layer, watched by whom."""

import threading
from collections.abc import Callable
from functools import wraps
from inspect import isgeneratorfunction
from typing import Any


class State(threading.local):
    recording = True
    scope: Any = None  # the call of a layer that is running
    observers: tuple[Any, ...] = ()
    passes = 0  # how often `backward()` has been called


state = State()


class Recording:
    """Switches recording in this thread, for a `with` block or a decorated function."""

    def __init__(self, on: bool) -> None:
        self.on = on
        self.before: list[bool] = []

    def __enter__(self) -> None:
        self.before.append(state.recording)
        state.recording = self.on

    def __exit__(self, *error: object) -> None:
        state.recording = self.before.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with Recording(self.on):
                return function(*args, **kwargs)

        # A generator's body runs in pieces, with its caller's code in between.
        def generate(*args: Any, **kwargs: Any) -> Any:
            resume, sent = self(function(*args, **kwargs).send), None
            while True:
                try:
                    item = resume(sent)
                except StopIteration as end:
                    return end.value
                sent = yield item

        return wraps(function)(generate if isgeneratorfunction(function) else call)


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record no graph in this thread, inside a `with` block or a decorated function."""
    return Recording(False)(function) if function else Recording(False)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """Record again inside `no_grad`."""
    return Recording(True)(function) if function else Recording(True)


class set_grad_enabled(Recording):
    """Switch recording on or off: from now on, or for a `with` block or a decorated function."""

    def __init__(self, mode: bool) -> None:
        super().__init__(mode)
        super().__enter__()

    def __enter__(self) -> None:
        if not self.before:
            super().__enter__()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return Recording(self.on)(function)


def inference_mode(mode: Any = True) -> Any:
    """`no_grad`; or, with a `mode` of False, `enable_grad`."""
    return no_grad(mode) if callable(mode) else Recording(not mode)


def is_grad_enabled() -> bool:
    """Whether this thread is recording."""
    return state.recording
