"""`Module`: a function with parameters."""

import textwrap
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple, Self

import numpy as np

from glassgrad.absent import Missing
from glassgrad.engine import no_grad, state
from glassgrad.nn import backward_hooks
from glassgrad.nn.snapshots import snapshot
from glassgrad.tensors import Tensor
from glassgrad.tensors.core import views
from glassgrad.tensors.core.tensor import as_floats, as_tensor, wrap
from glassgrad.tensors.functions.elementwise import fitting
from glassgrad.tensors.functions.gradients import Handle


class Parameter(Tensor):
    """A tensor that a module learns."""

    def __init__(
        self, data: Any = (), requires_grad: bool = True, *, name: str | None = None
    ) -> None:
        source = as_floats(data) if requires_grad else as_tensor(data)
        self._data, self._node = source._data, None
        self.name = source.name if name is None else name
        self.requires_grad = requires_grad

    def __getstate__(self) -> dict[str, Any]:
        # The first backward() of a copied model must not add to the original's gradients.
        return super().__getstate__() | {"grad": None}


class Mismatch(NamedTuple):
    """The keys that `load_state_dict(strict=False)` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not any(self):
            return "<All keys matched>"
        return f"Mismatch(missing_keys={self.missing_keys}, unexpected_keys={self.unexpected_keys})"


def _path(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix and name else prefix or name


# Paths, each with what it leads to and whether it goes through a list, a tuple or a dict.
type Routes = Iterable[tuple[str, Any, bool]]

_HOOKS = {"_hooks", "_pre_hooks", "_backward_hooks", "_backward_pre_hooks"}
_ENDS = 32


def _is_data(item: Any, depth: int = 2) -> bool:
    if isinstance(item, list | tuple | dict):
        inner = [_is_data(x, depth - 1) for x in islice(_values(item), _ENDS if depth else 0)]
        return bool(inner) and all(inner)
    return isinstance(item, int | float | str | np.generic | np.ndarray) or type(item) is Tensor


def _values(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def _is_log(container: Any) -> bool:
    """Whether it is long and has only data at both ends, as a list of losses has."""
    items = _values(container)
    if len(items) <= 2 * _ENDS:
        return False
    return all(map(_is_data, chain(islice(items, _ENDS), islice(reversed(items), _ENDS))))


def _unpack(name: str, value: Any, around: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """The modules and parameters in `value`, through lists, tuples and dicts."""
    if isinstance(value, Module | Parameter):
        yield name, value
    elif isinstance(value, list | tuple | dict) and id(value) not in around and not _is_log(value):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(item, int | float | str):
                yield from _unpack(f"{name}.{key}", item, (*around, id(value)))


def _no_forward(module: Module, *args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(
        f"{type(module).__name__} has no forward method, so it cannot be called. Define "
        "forward(self, x), or use nn.Sequential to run layers one after another."
    )


# The modules whose children each thread is going through.
_visiting: set[tuple[int, int]] = set()


class Module:
    """Subclass it, keep layers and parameters as attributes, and write `forward`.

    Layers and parameters inside lists, tuples and dicts are found too.
    """

    training = True
    _buffers: Mapping[str, bool] = {}  # each buffer's name, and whether it is saved
    _pre_hooks: dict[object, Any] | None = None
    _hooks: dict[object, Any] | None = None
    _backward_pre_hooks: dict[object, Any] | None = None
    _backward_hooks: dict[object, Any] | None = None

    forward: Callable[..., Any] = _no_forward
    cuda, register_backward_hook, share_memory = Missing(), Missing(), Missing()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        outer = state.scope
        state.scope = (weakref.ref(self), type(self), outer)
        try:
            if self._pre_hooks:
                for hook in list(self._pre_hooks.values()):
                    if (changed := hook(self, args)) is not None:
                        args = changed if isinstance(changed, tuple) else (changed,)
            if tapped := self._backward_hooks or self._backward_pre_hooks:
                call = backward_hooks.Call(self, self._backward_pre_hooks, self._backward_hooks)
                args = call.inputs(args)
            out = self.forward(*args, **kwargs)
        finally:
            state.scope = outer
        if self._hooks:
            for hook in list(self._hooks.values()):
                if (changed := hook(self, args, out)) is not None:
                    out = changed
        return call.outputs(out) if tapped else out

    def __setattr__(self, name: str, value: Any) -> None:
        replaced = isinstance(vars(self).get(name), Parameter)
        if replaced and not isinstance(value, Parameter | None):
            raise TypeError(
                f"{name} is a parameter, and a {type(value).__name__} in its place would not be "
                f"trained. Assign to {name}.data, or wrap the value in nn.Parameter."
            )
        super().__setattr__(name, value)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, inputs)` before `forward`. What it returns replaces the inputs."""
        return Handle(vars(self).setdefault("_pre_hooks", {}), hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, inputs, output)` after `forward`. What it returns is the output."""
        return Handle(vars(self).setdefault("_hooks", {}), hook)

    def register_full_backward_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, grad_input, grad_output)`. What it returns replaces `grad_input`."""
        return Handle(vars(self).setdefault("_backward_hooks", {}), hook)

    def register_full_backward_pre_hook(self, hook: Callable[..., Any]) -> Handle:
        """Call `hook(module, grad_output)`. What it returns replaces `grad_output`."""
        return Handle(vars(self).setdefault("_backward_pre_hooks", {}), hook)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Keep a tensor that is saved and converted with the module, but not trained."""
        self._buffers = {**self._buffers, name: persistent}
        setattr(self, name, None if tensor is None else as_tensor(tensor))

    def add_module(self, name: str, module: Module | None) -> None:
        setattr(self, name, module)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        setattr(self, name, param)

    def _members(self) -> list[tuple[str, Any]]:
        """This module's own layers and parameters. A list adds only those not named otherwise."""
        attributes = {k: v for k, v in vars(self).items() if k not in _HOOKS}
        named = {id(value) for value in attributes.values()}
        return [
            (path, member)
            for name, value in attributes.items()
            for path, member in _unpack(name, value)
            if member is value or id(member) not in named
        ]

    def named_children(self) -> Iterator[tuple[str, Module]]:
        children = [(name, item) for name, item in self._members() if isinstance(item, Module)]
        if any("." in name for name, _ in children):
            held = {id(module) for _, module, listed in self._walk("") if not listed}
            children = [(name, c) for name, c in children if "." not in name or id(c) not in held]
        return _unique(children)

    @property
    def _modules(self) -> Mapping[str, Module]:
        """PyTorch's table of children, which programs read though it is private there too."""
        return frozendict((name, m) for name, m in self._members() if isinstance(m, Module))

    def children(self) -> Iterator[Module]:
        return (child for _, child in self.named_children())

    def _descend(self, action: Callable[[str, Module], Any]) -> list[Any]:
        """`action(name, child)` for each child but one that only points back to an outer module."""
        thread = threading.get_ident()
        _visiting.add((thread, id(self)))
        try:
            children = self.named_children()
            return [action(name, c) for name, c in children if (thread, id(c)) not in _visiting]
        finally:
            _visiting.discard((thread, id(self)))

    def _walk(self, path: str, listed: bool = False, around: tuple[Module, ...] = ()) -> Routes:
        """Every module by every path to it, parents first."""
        yield path, self, listed
        around = (*around, self)
        for name, member in self._members():
            if isinstance(member, Module) and not any(member is outer for outer in around):
                yield from member._walk(_path(path, name), listed or "." in name, around)

    def named_modules(self, prefix: str = "") -> Iterator[tuple[str, Module]]:
        """This module and all inside it, with their dotted paths."""
        return _unique(_without_aliases(self._walk(prefix)))

    def modules(self) -> Iterator[Module]:
        return (module for _, module in self.named_modules())

    def _own_parameters(self) -> list[tuple[str, Tensor]]:
        return [(name, item) for name, item in self._members() if isinstance(item, Parameter)]

    def _own_buffers(self) -> list[tuple[str, Tensor]]:
        return [(name, b) for name in self._buffers if (b := vars(self).get(name)) is not None]

    def _routes(self, own: Any, prefix: str = "", recurse: bool = True) -> Routes:
        for path, module, listed in self._walk(prefix) if recurse else [(prefix, self, False)]:
            for name, tensor in own(module):
                yield _path(path, name), tensor, listed or "." in name

    def _named(self, own: Any, prefix: str, recurse: bool) -> Iterator[tuple[str, Any]]:
        return _unique(_without_aliases(self._routes(own, prefix, recurse)))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Every parameter once, with its dotted path."""
        for path, parameter in self._named(Module._own_parameters, prefix, recurse):
            # An optimiser sees no paths, but should name a parameter in full in its errors.
            if len(path) > len(parameter._path or ""):
                parameter._path = path
            yield path, parameter

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Every parameter once: what an optimiser is given."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(self, prefix: str = "", recurse: bool = True) -> Iterator[tuple[str, Tensor]]:
        return self._named(Module._own_buffers, prefix, recurse)

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def apply(self, fn: Callable[[Module], Any]) -> Self:
        """Call `fn` on every module, children before their parent."""
        self._descend(lambda _, child: child.apply(fn))
        fn(self)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch norm to their training behaviour."""
        if not isinstance(mode, bool | np.bool_):
            raise TypeError(
                f"train() only switches the mode, and takes True or False, not a "
                f"{type(mode).__name__}. To train a model use gg.fit or a loop of your own."
            )
        self.training = mode
        self._descend(lambda _, child: child.train(mode))
        return self

    def eval(self) -> Self:
        """Switch dropout off, and batch norm to its running statistics."""
        return self.train(False)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        """`eval()` with no graph. Afterwards each module has its own mode back."""
        modes = [(module, module.training) for module in self.modules()]
        try:
            self.eval()
            with no_grad():
                yield
        finally:
            for module, mode in modes:
                module.training = mode

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters():
            if set_to_none or parameter.grad is None:
                parameter.grad = None
            else:
                parameter.grad.detach_().zero_()

    def to(self, *targets: Any, **options: Any) -> Self:
        """Convert the float parameters and buffers to a dtype. The only device is "cpu"."""
        wrap(np.zeros(0)).to(*targets, **options)
        for tensor in (*self.parameters(), *self.buffers()):
            if tensor.is_floating_point():
                grad, converted = tensor.grad, wrap(tensor._data).to(*targets, **options)
                if converted.dtype != tensor.dtype:
                    tensor.data, tensor.grad = converted, grad
        return self

    def type(self, dtype: Any) -> Self:
        return self.to(dtype)

    def cpu(self) -> Self:
        return self

    def float(self) -> Self:
        return self.to(np.float32)

    def double(self) -> Self:
        return self.to(np.float64)

    def _own_saved(self) -> list[tuple[str, Tensor]]:
        own = self._own_parameters() + self._own_buffers()
        return [(name, tensor) for name, tensor in own if self._buffers.get(name, True)]

    def state_dict(self) -> dict[str, Tensor]:
        """A snapshot of the parameters and buffers by path. Later training does not change it.

        A write to one of its tensors changes the model too.
        """
        return snapshot(_without_aliases(self._routes(Module._own_saved)))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Take the values in `state_dict`: all of them or, after an error, none."""
        if not isinstance(state_dict, Mapping):
            raise TypeError(
                f"load_state_dict takes a dict, not a {type(state_dict).__name__}. "
                "Pass other.state_dict() or gg.load(path)."
            )
        routes, values, faults = list(self._routes(Module._own_saved)), {}, []
        own = {path: tensor for path, tensor, _ in routes}
        for key, inner in state_dict.items():
            if key not in own and isinstance(inner, Mapping) and own.keys() & inner.keys():
                raise RuntimeError(f"The weights are one level down. Pass state[{key!r}].")
        for key in (key for key in own if key in state_dict):
            try:
                # The mean of several models' states has a fraction for batch norm's count.
                is_count = key.endswith("num_batches_tracked")
                given = as_tensor(state_dict[key], int) if is_count else state_dict[key]
                values[key] = _fitted(given, own[key])
            except (TypeError, ValueError, RuntimeError) as fault:
                faults.append(f"{key}: {fault}")
        mismatch = Mismatch(
            [key for key, _ in _without_aliases(routes) if key not in state_dict],
            [key for key in state_dict if key not in own],
        )
        first: dict[Tensor, str] = {}
        for key, value in values.items():
            twin = first.setdefault(own[key], key)
            if twin != key and not np.array_equal(value._data, values[twin]._data, equal_nan=True):
                faults.append(f"{key} differs from {twin}, but in the model they are one tensor")
        if strict:
            faults += [f"{key} is missing" for key in mismatch.missing_keys]
            faults += [f"{key} is not in the model" for key in mismatch.unexpected_keys]
        if faults:
            lines = "\n  ".join(faults)
            raise RuntimeError(f"The state does not fit {type(self).__name__}:\n  {lines}")
        with no_grad():
            for key, value in values.items():
                own[key].copy_(value)
        return mismatch

    def extra_repr(self) -> str:
        """The settings that `repr` shows."""
        return ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if name != "training" and not name.startswith("_") and _is_setting(value)
        )

    def __repr__(self) -> str:
        lines = self._descend(lambda name, child: f"({name}): {child!r}")
        if not lines:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = textwrap.indent("\n".join(lines), "  ")
        return f"{type(self).__name__}(\n{body}\n)"


def _fitted(value: Any, tensor: Tensor) -> Tensor:
    """`value` as it will be copied into `tensor`. Whatever would stop the copy is raised now."""
    with no_grad():
        views.check_writable(tensor)
        # A tensor of its own, since `value` may be one that the same load overwrites.
        fitted = wrap(fitting(value, tensor)._data)
    if fitted.shape != tensor.shape:
        raise ValueError(f"It has shape {fitted.shape}, but the model's has {tensor.shape}.")
    return fitted


def _is_setting(value: Any) -> bool:
    items = value if isinstance(value, tuple) else [value]
    return all(isinstance(item, int | float | str) for item in items)


def _without_aliases(routes: Routes) -> list[tuple[str, Any]]:
    """A path through a list gives way to one of attributes alone, which is PyTorch's name.

    The order is kept all the same, since an optimiser's saved state goes by it.
    """
    routes = list(routes)
    direct = {id(item): path for path, item, listed in reversed(routes) if not listed}
    named = [
        (direct.get(id(item), path) if listed else path, item) for path, item, listed in routes
    ]
    return list(dict(named).items())


def _unique(named: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    seen = set()
    for name, item in named:
        if id(item) not in seen:
            seen.add(id(item))
            yield name, item
