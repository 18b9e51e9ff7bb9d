"""One example of a check: a function and its arguments, and how to make subjects of them."""

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from glassgrad.autograd import Function
from glassgrad.geometry import Array
from glassgrad.nn import Module
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap
from glassgrad.testing.arguments import Arguments, Packing, array_of, is_floats, mapped
from glassgrad.testing.bridge import Bridge
from glassgrad.testing.conventions import with_cache, without_cache
from glassgrad.testing.holding import FixedDraws, modules_in, standing_in
from glassgrad.testing.libraries import is_of_torch, library_of
from glassgrad.testing.quoting import MOST_QUOTED, reach, source
from glassgrad.testing.subjects import (
    ArraySubject,
    EvidentFault,
    Subject,
    TensorSubject,
    float_tensors,
)


def _is_function(fn: Any) -> bool:
    return (isinstance(fn, type) and issubclass(fn, Function)) or is_of_torch(fn, "Function")


def _takes_ctx(function: Any) -> bool:
    own = (base for base in function.__mro__ if vars(base).get("setup_context"))
    return all(base.__module__.startswith("torch.autograd") for base in own)


def _constant(value: Any) -> Any:
    if isinstance(value, Tensor):
        data = value._data
        return wrap(data.astype(np.float64) if is_floats(data) else data)
    return value.copy() if isinstance(value, np.ndarray) else value


class Target:
    """The function under test, with what can be known of it before any example."""

    def __init__(
        self,
        fn: Any,
        vjp: Callable[..., Any] | None = None,
        library: str | None = None,
        cache: bool = False,
    ) -> None:
        if _is_function(owner := getattr(fn, "__self__", None)):
            fn = owner
        if not callable(fn) or (isinstance(fn, type) and not _is_function(fn)):
            raise TypeError(
                f"Expected a function, a Function or an instance of Module, not {fn!r}."
            )
        self.fn, self.vjp, self.cache, self.library = fn, vjp, cache, library_of(fn, library)
        if self.library and vjp:
            raise TypeError("PyTorch knows this one's derivative. Call check_gradients(fn) on it.")
        self.draws = FixedDraws(getattr(self.library, "torch", None))
        self.call = fn.apply if _is_function(fn) else fn
        self.name = getattr(fn, "__name__", type(fn).__name__).replace("<lambda>", "a lambda")
        own = dict(fn.named_parameters()) if isinstance(fn, Module) else {}
        self.parameters = {name: tensor for name, tensor in own.items() if tensor.requires_grad}
        modules = modules_in(fn)
        fixed = [t for m in modules for _, t in (*m.named_parameters(), *m.named_buffers())]
        self.fixed = list(set(fixed) - set(self.parameters.values()))
        if self.library:
            self.call = Bridge(self.library, self.call, self.draws)
            self.parameters = self.call.parameters

        try:
            signature = inspect.signature(getattr(fn, "forward", fn)).parameters.values()
        except ValueError:  # written in C
            signature = inspect.signature(lambda x: x).parameters.values()
        positional = [p for p in signature if p.kind <= p.POSITIONAL_OR_KEYWORD]
        positional = positional[_is_function(fn) and _takes_ctx(fn) :]
        self.titles = [parameter.name for parameter in positional]
        self.required = sum(parameter.default is parameter.empty for parameter in positional)

    def case(self, values: Sequence[Any], variation: int = 0, draws: int = 0) -> Case:
        """With a `variation`, other parameters: fresh ones are often all 0 or 1, and hide bugs."""
        weights = [np.asarray(tensor._data, np.float64) for tensor in self.parameters.values()]
        if variation:
            rng = np.random.default_rng(variation)
            shifts = [rng.normal(0, 0.5, weight.shape) for weight in weights]
            weights = [
                np.where(weight == 0, shift, weight * np.exp(shift))
                for weight, shift in zip(weights, shifts, strict=True)
            ]
        return Case(self, list(values), weights, draws)


@dataclass
class Case:
    target: Target
    values: list[Any]
    weights: list[Array]
    draws: int = 0  # the seed of the random numbers that each call of the function gets
    transposed: bool = False  # whether upstream gradients lie in column-major memory
    # What to check in place of the function's outputs, given a way to call the function.
    observe: Callable[[Callable[[], Any]], Any] = field(default=lambda call: call())

    @property
    def titles(self) -> list[str]:
        known = self.target.titles[: len(self.values)]
        return [*known, *(f"args[{at}]" for at in range(len(known), len(self.values)))]

    def changed(self, function: Callable[[Any], Any]) -> Case:
        """The case with `function` applied to each array, inside a tensor or not."""

        def change(value: Any) -> Any:
            if isinstance(value, Tensor):
                return wrap(function(array_of(value))).requires_grad_(value.requires_grad)
            return function(value) if isinstance(value, np.ndarray) else value

        weights = list(map(function, self.weights))
        return replace(self, values=mapped(change, self.values), weights=weights)

    def subjects(self, order: int) -> Iterator[Subject]:
        """The function, and then each of its derivatives that `order` calls for."""
        for subject in self._subjects(order):
            yield subject.transposed() if self.transposed else subject

    def _subjects(self, order: int) -> Iterator[Subject]:
        target, arguments = self.target, Arguments(self.values, self.titles)
        if not arguments.models and not self.weights:
            raise TypeError(
                "No argument is a float array or a tensor that requires a gradient, so there is "
                "nothing to check."
            )
        seeded = functools.partial(target.draws.call, self.draws)
        if target.vjp is not None:
            pair = (with_cache if target.cache else without_cache)(target.call, target.vjp)
            yield ArraySubject(*pair, self.values, self.titles, seeded)
            return
        count, replaced = len(arguments.models), [*target.parameters.values(), *target.fixed]

        def function(tensors: list[Tensor], recorded: bool) -> list[Tensor]:
            def call() -> Any:
                args = arguments.filled(tensors[:count], _constant)
                if not replaced:
                    return seeded(target.call, *args)
                with standing_in(replaced, [*tensors[count:], *map(_constant, target.fixed)]):
                    out = seeded(target.call, *args)
                    return [
                        wrap(y._data) if y._node is None else y.clone() for y in float_tensors(out)
                    ]

            return float_tensors(self.observe(call))

        inputs = Packing([*arguments.models, *self.weights], [*arguments.names, *target.parameters])
        subject = TensorSubject(function, inputs)
        if target.library and not target.call.ask(target.library.repeats_backward):
            raise EvidentFault(
                "A second backward pass through the same graph gives another gradient. Do not "
                "change what forward has saved."
            )
        yield subject
        for _ in range(1, order):
            yield (subject := subject.derivative())

    def shown(self) -> list[str]:
        """A line for each argument and parameter."""
        names, values = [*self.titles, *self.target.parameters], [*self.values, *self.weights]
        return [f"{name} = {source(value, 60)}" for name, value in zip(names, values, strict=True)]

    def test(self, order: int) -> list[str]:
        """The lines of a test that repeats this case, or none if it is too large to read."""
        target = self.target
        if sum(model.size for model in Arguments(self.values, self.titles).models) > MOST_QUOTED:
            return []
        sources = [source(value) for value in self.values]
        options = (
            f", draws={self.draws}" * bool(target.draws.needed) + ", cache=True" * target.cache
        )
        options += f", library={target.library.name!r}" if target.library else ""
        if target.vjp is not None:
            (name, of_f), (vjp, of_vjp) = reach(target.fn, "f"), reach(target.vjp, "vjp")
            given = ", ".join(f"just({text})" for text in sources)
            lines = ["from hypothesis.strategies import just"]
            lines += ["from glassgrad.testing import check_vjp", *of_f, *of_vjp]
            lines += [f"check_vjp({name}, {vjp}, {given}{options})"]
        else:
            name, of_fn = reach(
                target.fn, "module" if hasattr(target.fn, "named_parameters") else "fn"
            )
            lines = ["from glassgrad.testing import gradcheck", *of_fn]
            for (path, own), new in zip(target.parameters.items(), self.weights, strict=True):
                if not np.array_equal(own._data, new) and new.size <= MOST_QUOTED:
                    value = f"torch.tensor({source(new)})" if target.library else source(new)
                    lines += [f"dict(module.named_parameters())[{path!r}].data = {value}"]
            lines += [f"gradcheck({name}, [{', '.join(sources)}], order={order}{options})"]
        imports = {
            "import numpy as np": "",
            "import glassgrad as gg": "gg.",
            "import torch": "torch.",
        }
        needed = [line for line, use in imports.items() if use in str(lines)]
        lines = [*needed, *(line for line in lines if line not in needed)]
        title = target.name.lower() if target.name.isidentifier() else "the"
        return [f"def test_{title}_gradient():", *(f"    {line}" for line in lines)]
