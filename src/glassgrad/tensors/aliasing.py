"""Writing to tensors, with the effect that PyTorch's shared memory has.

The graph may have saved a tensor's array, so a write gives the tensor a new array instead of
changing the old one. Tensors that PyTorch would keep in one piece of memory (views, `detach()`,
`.data`) know of each other, and are all brought up to date.
"""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from glassgrad.arrays import Array
from glassgrad.engine import Node, Op, Value, state
from glassgrad.ops.indexing import Key, put
from glassgrad.ops.shaping import reshape
from glassgrad.tensors.convert import is_tracked

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor

# How a view comes from its base, last step first: an op, its argument and the earlier steps.
Steps: TypeAlias = "tuple[Op, Any, Steps] | None"


def replay(steps: Steps, value: Value) -> Value:
    chain = []
    while steps:
        op, argument, steps = steps
        chain.append((op, argument))
    for op, argument in reversed(chain):
        value = op(value, argument)
    return value


def _join(member: Tensor, newcomer: Tensor) -> None:
    family = member._family
    if family is None:
        family = member._family = {}
        family[weakref.ref(member, family.pop)] = None
    family[weakref.ref(newcomer, family.pop)] = None
    newcomer._family = family
    newcomer._locked = member._locked


def _members(x: Tensor) -> list[Tensor]:
    if x._family is None:
        return [x]
    return [member for ref in list(x._family) if (member := ref()) is not None]


def _base(x: Tensor) -> Tensor:
    return x if x._base is None else x._base


def detach(x: Tensor) -> Tensor:
    """A new member of the family, with the elements of x and no graph."""
    twin = x._wrap(_base(x)._data)
    _join(x, twin)
    if x._base is None:
        return twin
    view = x._wrap(x._data)
    view._base, view._steps = twin, x._steps
    _join(x, view)
    return view


def detach_(x: Tensor) -> Tensor:
    """Cut x off its graph, in place."""
    if x._base is not None:
        x._base = detach(x._base)
    _adopt(x, None)
    x._logits = None
    return x


def view(x: Tensor, op: Op, argument: Any) -> Tensor:
    """`op(x, argument)`, where the op only shows x's elements in another arrangement."""
    if x._node is not None and not state.recording:
        x = detach(x)
    result = op(x, argument)
    result._base, result._steps = _base(x), (op, argument, x._steps)
    _join(x, result)
    return result


def reshape_is_view(x: Tensor, shape: tuple[int, ...]) -> bool:
    """Whether PyTorch, whose bases are contiguous, could reshape x without a copy."""
    if x._base is None:
        return True
    try:
        layout(x).reshape(shape, copy=False)
    except ValueError:
        return False
    return True


def layout(x: Tensor) -> Array:
    """An array with the strides that x would have if its base were contiguous."""
    base = _base(x)._data
    if base.flags.c_contiguous:
        return np.asarray(x._data)
    return np.asarray(replay(x._steps, np.empty(base.shape, bool)))


def same_elements(x: Tensor, other: object) -> bool:
    """Whether `other` is x or one of its `detach()`s."""
    family, steps = getattr(other, "_family", None), getattr(other, "_steps", None)
    return other is x or (family is not None and family is x._family and steps is x._steps)


def leave_family(x: Tensor) -> None:
    if x._family is not None:
        # The views of x keep the old values, and need a base that does too.
        views = [member for member in _members(x) if member._base is x]
        if views:
            heir = x._wrap(x._data, x._node)
            _join(x, heir)
            for member in views:
                member._base = heir
        # Looking a reference up would compare tensors, which have their own idea of ==.
        x._family.pop(next(ref for ref in x._family if ref() is x))
    x._family = x._base = x._steps = None


def set_data(x: Tensor, data: Array) -> None:
    x._data, x._logits = data, None
    node = x._node
    if node is not None and node.op is None and node.value is not None:
        # Earlier graphs keep the old leaf, and so are drawn with the value that they used.
        leaf = x._node = Node(None, (), None, data, node.variable)
        leaf.name, leaf.hooks = node.name, node.hooks


def publish(x: Tensor, data: Array) -> None:
    """Give x new values, and show them in every tensor that shares them. The graph stays."""
    if x._family is None:
        set_data(x, data)
    elif x._base is None:
        for member in _members(x):
            set_data(member, replay(member._steps, data))
    else:
        _check_distinct(x)
        _overwrite(x, (...,), data)


def _adopt(x: Tensor, node: Node | None) -> None:
    """From now on x is the result of `node`, not of its former node."""
    if x._node is not None:
        x._node.variable = type(None)
    x._node = node
    if node is not None:
        node.variable, node.name = weakref.ref(x), x._name


def _check_writable(x: Tensor) -> None:
    if x._locked:
        raise RuntimeError(x._locked)
    # A view with a node, of a base with none, is a leaf itself or comes from one.
    node = _base(x)._node
    if state.recording and (x._node is not None if node is None else node.op is None):
        raise RuntimeError(
            f"{_base(x)._label} is a leaf that requires a gradient, so it cannot be changed while "
            "the graph is being recorded. Change it under gg.no_grad(), or change a clone()."
        )
    _check_distinct(x)


def _check_distinct(x: Tensor) -> None:
    if x._base is not None and 0 in x._data.strides:
        shown = layout(x)
        if any(size > 1 and not step for size, step in zip(x.shape, shown.strides, strict=True)):
            raise RuntimeError("An expanded tensor repeats its elements. clone() it to write.")


def _positions(x: Tensor) -> Array:
    """Where each element of x lies in its flattened base."""
    base = _base(x)._data
    return np.asarray(replay(x._steps, np.arange(base.size).reshape(base.shape)))


def assign(x: Tensor, new: Tensor) -> Tensor:
    """Make x equal to `new`, a tensor of its shape and dtype that was made for the purpose."""
    _check_writable(x)
    base = _base(x)
    recorded = is_tracked(x) or is_tracked(new)
    if x is not base:
        if not recorded:
            _overwrite(x, (...,), np.array(new._data))
            return x
        new = reshape(put(reshape(base, (-1,)), new, (_positions(x),)), base.shape)
    publish(base, new._data)
    if recorded:
        _adopt(base, new._node)
        for member in _members(base):
            if member._base is base:
                _adopt(member, replay(member._steps, base)._node)
    return x


def assign_at(x: Tensor, key: Key, values: Tensor) -> None:
    if is_tracked(x) or is_tracked(values):
        assign(x, put(x, values, key))
    else:
        _check_writable(x)
        _overwrite(x, key, np.array(values._data))


def _holders(box: list[Array]) -> int:
    return sys.getrefcount(box[0]) + weakref.getweakrefcount(box[0])


_ONLY_THE_BOX = _holders([np.empty(0)])


def _overwrite(x: Tensor, key: Key, values: Array) -> None:
    """Write in place if only x's family holds the array, so that filling a table is linear."""
    members = _members(x)
    box = [np.asarray(_base(x)._data)]
    for member in members:
        member._data = values
    try:
        # Steps that reshape give a view only of a contiguous array.
        fits = box[0].flags.owndata and (not x._steps or box[0].flags.c_contiguous)
        if not fits or _holders(box) > _ONLY_THE_BOX:
            box[0] = np.array(box[0], order="C" if x._steps else "K")
        np.asarray(replay(x._steps, box[0]))[key] = values
    finally:
        publish(_base(x), box[0])
