"""What is checked, in one form: a function from a vector to a vector, and its claimed gradient."""

import copy
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from glassgrad.autograd.functional import vjp_or_zeros
from glassgrad.engine import set_grad_enabled
from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap
from glassgrad.tensors.core.views import LockedError
from glassgrad.testing.arguments import Arguments, Packing, array_of, is_floats, leaves, pack
from glassgrad.testing.conventions import USE_CACHE

_LOCKED = "The function under test changed its input."
_CHANGED = "It changes its input{}. Work on a copy."
# How functions say that a point is outside their domain.
DOMAIN_ERRORS = (ValueError, ArithmeticError)


class EvidentFault(Exception):
    """A fault that takes no numerical reference to see."""


class Subject:
    """`y = values(x)`, and `vjp_at(x, g)`, which claims to be `g @ J`."""

    order = 1
    inputs: Packing
    outputs: Packing

    @np.errstate(all="ignore")
    def _begin(self, inputs: Packing) -> None:
        self.inputs, self.x = inputs, pack(inputs.models)
        results = self._results(self.x)
        self.y = pack(results)
        # How far the outputs are certain to be off, if they come in less than float64.
        coarse = any(result.dtype in (np.float32, np.float16) for result in results)
        self.precision = float(np.finfo(np.float32).eps) if coarse else 0.0
        if not np.allclose(self.y, self.values(self.x), 1e-5, 1e-9, equal_nan=True):
            raise EvidentFault(
                "It gives different results for the same input. Seed what is random in it anew "
                "on each call, and keep no state between calls."
            )
        names = [f"out[{at}]" for at in range(len(results))] if len(results) > 1 else ["out"]
        self.outputs = Packing([np.empty(np.shape(result)) for result in results], names)

    def random(self) -> np.random.Generator:
        """Random numbers that depend on the point alone, so that every failure can be repeated."""
        return np.random.default_rng(zlib.crc32(self.x.tobytes()))

    def transposed(self) -> Subject:
        """The same subject, given upstream gradients in column-major memory."""
        twin = copy.copy(self)
        twin.outputs = Packing(
            [model.copy("F") for model in self.outputs.models], self.outputs.names
        )
        return twin

    @np.errstate(all="ignore")
    def minds_memory_order(self) -> bool:
        """Whether the claim changes with the way the upstream gradient lies in memory."""
        if all(model.flags.f_contiguous for model in self.outputs.models):
            return False
        g = np.where(np.isfinite(self.y), np.linspace(1, 2, len(self.y)), 0)
        usual, other = self.vjp_at(self.x, g), self.transposed().vjp_at(self.x, g)
        return bool((abs(usual - other) > 1e-9 * abs(usual).max(initial=0)).any())

    def _failure(self, message: str) -> Exception:
        """For a gradient that raised. At a pole that only means that there is none."""
        return (EvidentFault if np.isfinite(self.y).all() else ArithmeticError)(message)

    def _results(self, x: Array) -> list[Array]:
        raise NotImplementedError

    def vjp_at(self, x: Array, g: Array) -> Array:
        raise NotImplementedError

    def values(self, x: Array) -> Array:
        """The outputs, or NaN outside the function's domain."""
        try:
            y = pack(self._results(x))
        except DOMAIN_ERRORS:
            return np.full(len(self.y), np.nan)
        return y if len(y) == len(self.y) else np.full(len(self.y), np.nan)

    def at(self, x: Array) -> Subject:
        """The same function at another point."""
        moved = copy.copy(self)
        moved.x, moved.y = x, self.values(x)
        if np.isnan(moved.y).all():
            raise ValueError("The point is outside the function's domain.")
        return moved

    def claim(self, x: Array, g: Array) -> Array:
        """`vjp_at`, or NaN beside the subject's point where the function has no such outputs."""
        if x is not self.x and np.isnan(self.values(x)).all():
            return np.full(len(x), np.nan)
        return self.vjp_at(x, g)


TensorFunction = Callable[[list[Tensor], bool], list[Tensor]]


class TensorSubject(Subject):
    """A function of tensors. At order n it is the (n - 1)th derivative that is checked.

    `function(tensors, recorded)` may skip recording its outputs unless `recorded` is set.
    """

    def __init__(self, function: TensorFunction, inputs: Packing, order: int = 1) -> None:
        self.function, self.order = function, order
        self._graph: tuple[Array, list[Tensor], list[Tensor]] | None = None
        self._begin(inputs)

    def run(self, x: Array, recorded: bool) -> tuple[list[Tensor], list[Tensor]]:
        """Leaves that hold x, and the outputs computed from them."""
        tensors = [wrap(array).requires_grad_() for array in self.inputs.unpack(x)]
        for tensor in tensors:
            tensor._locked = _LOCKED
        try:
            with set_grad_enabled(True):
                return tensors, self.function(tensors, recorded)
        except LockedError as error:
            raise EvidentFault(_CHANGED.format("")) from error

    def _results(self, x: Array) -> list[Array]:
        return [output._data for output in self.run(x, False)[1]]

    def vjp_at(self, x: Array, g: Array) -> Array:
        if self._graph is None or self._graph[0] is not x:
            self._graph = (x, *self.run(x, True))
        _, tensors, outputs = self._graph
        try:
            grads = vjp_or_zeros(outputs, tensors, list(map(wrap, self.outputs.unpack(g))), False)
        except (RuntimeError, ValueError, IndexError) as error:
            raise self._failure(f"Its backward pass fails: {error}") from error
        return pack([grad._data for grad in grads])

    def derivative(self) -> TensorSubject:
        """The gradient, as a function of the inputs and of the upstream gradients."""
        count, function = len(self.inputs.models), self.function

        def gradient(tensors: list[Tensor], recorded: bool) -> list[Tensor]:
            xs = tensors[:count]
            return vjp_or_zeros(function(xs, True), xs, tensors[count:], recorded)

        g = self.random().choice([1, -1, 2, -2, 0.5, -0.5, 1.5, -1.5], len(self.y))
        upstreams = self.outputs.unpack(np.where(np.isfinite(self.y), g, 0))
        names = [*self.inputs.names, *(f"upstream({name})" for name in self.outputs.names)]
        inputs = Packing([*self.inputs.models, *upstreams], names)
        derivative = TensorSubject(gradient, inputs, self.order + 1)
        derivative.outputs.names = [f"grad({name})" for name in self.inputs.names]
        return derivative


def float_tensors(result: Any) -> list[Tensor]:
    """The float tensors in what a function returned."""
    found = [leaf for _, leaf in leaves(result) if isinstance(leaf, Tensor) and is_floats(leaf)]
    if not found:
        raise TypeError(
            f"The function returned {type(result).__name__} with no float tensor in it, so there "
            "is no gradient to check. For NumPy functions use check_vjp."
        )
    return found


def _copy(value: Any) -> Any:
    return value.copy("K") if isinstance(value, np.ndarray) else value


def _own(value: Any) -> Any:
    return _copy(array_of(value) if isinstance(value, Tensor) else value)


class ArraySubject(Subject):
    """A NumPy function `f(*args)` and its `vjp(g, *args)`, each run as `call(f, *args)`."""

    def __init__(
        self,
        f: Callable[..., Any],
        vjp: Callable[..., Any],
        values: Sequence[Any],
        names: Sequence[str],
        call: Callable[..., Any],
    ) -> None:
        self.f, self.vjp, self.call = f, vjp, call
        self.arguments = whole = Arguments(values, names)
        self._begin(whole)
        self._refuse_changes("f", f, [])
        # An argument whose gradient is None is a constant, such as a label.
        upstream = self._upstream(np.linspace(-1.5, 1.25, len(self.y)))
        grads = self._by_position(self._refuse_changes("vjp", vjp, [upstream]))
        held = [position for position, grad in grads.items() if grad is None]
        if held:
            self.arguments = Arguments(values, names, held)
            if not self.arguments.models:
                raise EvidentFault("vjp returned None for every argument.")
            self._begin(self.arguments)

    def _filled(self, x: Array) -> list[Any]:
        return self.arguments.filled(self.arguments.unpack(x), _own)

    @np.errstate(all="ignore")
    def _refuse_changes(self, name: str, function: Callable[..., Any], first: list[Any]) -> Any:
        args = [*first, *self._filled(self.x)]
        titles = ["g"] * len(first) + self.arguments.titles
        found = [leaf for both in zip(args, titles, strict=True) for leaf in leaves(*both)]
        before = [_copy(leaf) for _, leaf in found]
        result = self._call(name, function, args)
        for (title, leaf), old in zip(found, before, strict=True):
            if isinstance(leaf, np.ndarray) and leaf.tobytes() != old.tobytes():
                raise EvidentFault(_CHANGED.format(f": {name} writes to {title}"))
        return result

    def _call(self, name: str, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        try:
            return self.call(function, *args)
        except (ValueError, IndexError, RuntimeError) as error:
            if name == "f":
                raise
            raise self._failure(f"vjp raises {type(error).__name__}: {error}") from error

    def _results(self, x: Array) -> list[Array]:
        result = self.call(self.f, *self._filled(x))
        self.several = isinstance(result, tuple)
        items = result if self.several else [result]
        results = [array_of(item) for item in items if not isinstance(item, tuple | dict)]
        if len(results) < len(items) or any(item.dtype.kind not in "fiub" for item in results):
            raise TypeError(f"f must return a real array, a number or a tuple of them. {USE_CACHE}")
        return results

    def _upstream(self, g: Array) -> Any:
        upstreams = self.outputs.unpack(g)
        return tuple(upstreams) if self.several else upstreams[0]

    def _by_position(self, returned: Any) -> dict[int, Any]:
        """The gradients of the arguments that vary. There may be one for every argument."""
        grads = returned if isinstance(returned, tuple) else (returned,)
        values = self.arguments.values
        floats = dict.fromkeys(Arguments(values, self.arguments.titles).positions)
        if len(grads) == len(floats):
            return dict(zip(floats, grads, strict=True))
        if len(grads) == len(values):
            return {position: grads[position] for position in floats}
        raise EvidentFault(
            f"vjp returned {len(grads)} gradient(s) for {len(floats)} float array(s). Return a "
            "tuple with one for each, and None for any that has no gradient."
        )

    def vjp_at(self, x: Array, g: Array) -> Array:
        returned = self._call("vjp", self.vjp, [self._upstream(g), *self._filled(x)])
        by_position, arguments = self._by_position(returned), self.arguments
        grads = []
        for position in dict.fromkeys(arguments.positions):
            grad = by_position[position]
            nested = isinstance(arguments.values[position], list | tuple | dict)
            grads += [array_of(leaf) for _, leaf in leaves(grad)] if nested else [array_of(grad)]
        if len(grads) != len(arguments.models) or any(grad.dtype == object for grad in grads):
            raise EvidentFault("vjp did not return an array for each float array in the arguments.")
        for name, model, grad in zip(arguments.names, arguments.models, grads, strict=True):
            if grad.shape != model.shape:
                hint = " Sum it over the broadcast axes." if grad.size > model.size else ""
                raise EvidentFault(
                    f"The gradient for {name} has shape {grad.shape}, not {model.shape}.{hint}"
                )
        return pack(grads)
