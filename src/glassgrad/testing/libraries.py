"""Running a function of PyTorch or JAX on arrays, in float64, with that library's derivatives."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np

from glassgrad.geometry import Array

# From the library's own float arrays to others. The flag asks for results that have derivatives.
type Pure = Callable[[Sequence[Any], bool], Sequence[Any]]


class Library:
    name: str
    refusal: type[Exception]  # what it raises for a bad shape, where NumPy raises ValueError

    @contextmanager
    def in_float64(self) -> Iterator[None]:
        raise NotImplementedError

    def native(self, array: Array, varies: bool = False) -> Any:
        raise NotImplementedError

    def array(self, value: Any) -> Array:
        return np.array(value)

    def is_floats(self, value: Any) -> bool:
        raise NotImplementedError

    def vjp(self, f: Pure, count: int) -> Pure:
        """From f's `count` arguments and a gradient for each result, to the arguments' own."""
        raise NotImplementedError

    def has_products(self, f: Pure, xs: Sequence[Any]) -> bool:
        """Whether f holds a matrix product or a convolution, outside any custom derivative."""
        raise NotImplementedError

    def repeats_backward(self, f: Pure, xs: Sequence[Any]) -> bool:
        """False if a second backward pass through one graph of f silently gives other gradients."""
        return True

    def run(self, f: Pure, arrays: Sequence[Array]) -> list[Array]:
        try:
            with self.in_float64():
                return [*map(self.array, f([self.native(x, True) for x in arrays], False))]
        except self.refusal as error:
            raise ValueError(str(error)) from error


class Torch(Library):
    name, refusal = "torch", RuntimeError

    def __init__(self) -> None:
        self.torch = import_module("torch")

    @contextmanager
    def in_float64(self) -> Iterator[None]:
        before = self.torch.get_default_dtype()
        self.torch.set_default_dtype(self.torch.float64)
        try:
            with self.torch.enable_grad():
                yield
        finally:
            self.torch.set_default_dtype(before)

    def native(self, array: Array, varies: bool = False) -> Any:
        x = self.torch.from_numpy(np.array(array))
        if not array.flags.forc and min(array.strides) > 0:  # A copy has closed the gaps.
            steps = [stride // array.itemsize for stride in array.strides]
            x = self.torch.empty_strided(x.shape, steps, dtype=x.dtype).copy_(x)
        return x.requires_grad_(varies)

    def array(self, value: Any) -> Array:
        return super().array(value.numpy(force=True))

    def is_floats(self, value: Any) -> bool:
        return isinstance(value, self.torch.Tensor) and bool(value.is_floating_point())

    def vjp(self, f: Pure, count: int) -> Pure:
        def gradients(values: Sequence[Any], recorded: bool) -> Sequence[Any]:
            xs = values[:count]
            pairs = zip(f(xs, True), values[count:], strict=True)
            # One number, since for a tensor of gradients PyTorch takes a second to import SymPy.
            if not (live := [(y * g).sum() for y, g in pairs if y.requires_grad]):
                return [*map(self.torch.zeros_like, xs)]
            found = self.torch.autograd.grad(
                live, xs, create_graph=recorded, materialize_grads=True
            )
            return [*found]

        return gradients

    def has_products(self, f: Pure, xs: Sequence[Any]) -> bool:
        nodes = [y.grad_fn for y in f(xs, True) if y.grad_fn]
        for node in nodes:  # The list grows as the loop finds more.
            nodes += {parent for parent, _ in node.next_functions if parent}.difference(nodes)
        names = "(Mm|Bmm|Addmm|Baddbmm|Mv|Addmv|Dot|Convolution)Backward"
        return any(re.match(names, node.name()) for node in nodes)

    def repeats_backward(self, f: Pure, xs: Sequence[Any]) -> bool:
        def gradients() -> list[Array]:
            found = self.torch.autograd.grad(live, xs, retain_graph=True, materialize_grads=True)
            return [*map(self.array, found)]

        try:
            live = [(1.5 * y).sum() for y in f(xs, True) if y.requires_grad]
            pairs = zip(gradients(), gradients(), strict=True)
        except Exception:  # To refuse a second pass is no fault, and the search judges the first.
            return True
        return all(np.allclose(first, second, equal_nan=True) for first, second in pairs)


class Jax(Library):
    name, refusal = "jax", TypeError

    def __init__(self) -> None:
        self.jax = import_module("jax")

    @contextmanager
    def in_float64(self) -> Iterator[None]:
        with self.jax.enable_x64(True):
            yield

    def native(self, array: Array, varies: bool = False) -> Any:
        return self.jax.numpy.array(array)

    def is_floats(self, value: Any) -> bool:
        return isinstance(value, self.jax.Array) and value.dtype.kind == "f"

    def vjp(self, f: Pure, count: int) -> Pure:
        def gradients(values: Sequence[Any], recorded: bool) -> Sequence[Any]:
            _, pull_back = self.jax.vjp(lambda *xs: [*f(xs, True)], *values[:count])
            return [*pull_back([*values[count:]])]

        return gradients

    def has_products(self, f: Pure, xs: Sequence[Any]) -> bool:
        def holds(jaxpr: Any) -> bool:
            return any(
                holds(op.params["jaxpr"])
                if op.primitive.name == "jit"
                else op.primitive.name in ("dot_general", "conv_general_dilated")
                for op in jaxpr.eqns
            )

        try:
            return holds(self.jax.make_jaxpr(lambda *xs: f(xs, True))(*xs))
        except self.jax.errors.JAXTypeError:  # It branches on values, and so cannot be traced.
            return False


def is_of_torch(fn: Any, kind: str) -> bool:
    """Whether `fn` is an instance of PyTorch's "Module" or a subclass of its "Function"."""
    torch = sys.modules.get("torch")
    if torch is None or torch.__name__ != "torch":  # `python -m glassgrad` puts glassgrad there.
        return False
    if kind == "Module":
        return isinstance(fn, torch.nn.Module)
    return isinstance(fn, type) and issubclass(fn, torch.autograd.Function)


def library_of(fn: Any, name: str | None) -> Library | None:
    """None for glassgrad."""
    if name not in (None, "torch", "jax"):
        raise ValueError(f'library must be "torch" or "jax", not {name!r}.')
    if name == "torch" or is_of_torch(fn, "Module") or is_of_torch(fn, "Function"):
        return Torch()
    return Jax() if name else None


def library_used_by(fn: Any) -> str | None:
    """The library that `fn` belongs to, or that its code names."""
    used = [fn]
    if inspect.isfunction(fn):
        scope = inspect.getclosurevars(fn)
        used += [*scope.globals.values(), *scope.nonlocals.values()]
    if any(is_of_torch(x, kind) for x in used for kind in ("Module", "Function")):
        return "torch"
    homes = [getattr(x, "__name__" if inspect.ismodule(x) else "__module__", None) for x in used]
    packages = {str(home).partition(".")[0] for home in homes}
    return next((name for name in ("torch", "jax") if name in packages), None)


def from_library(value: Any) -> tuple[Any, str | None]:
    """An argument as the checker takes it, and its library if it is PyTorch's or JAX's."""
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if "torch" in packages and hasattr(value, "detach"):
        wide = value.detach().double() if value.is_floating_point() else value
        return wide.numpy() if value.requires_grad else wide, "torch"
    if packages & {"jax", "jaxlib"} and hasattr(value, "shape"):
        return np.asarray(value), "jax"
    return value, None
