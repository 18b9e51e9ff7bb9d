"""A recurrent layer's pass over a whole sequence, and backpropagation through time.

At each step a cell has its gates' shares `x` of the input and `h` of the hidden state, and the old
`state`. Its `step` gives the new state. Given that one's gradient `g`, its `slopes` gives those of
the old state, of x and, unless they are the same, of h.
"""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from glassgrad.engine import Value, Variable, unwrap
from glassgrad.geometry import Array
from glassgrad.kernels.dispatch import tuned
from glassgrad.ops.activations import relu, sigmoid
from glassgrad.ops.elementwise import tanh
from glassgrad.ops.matrices import linear, matmul
from glassgrad.ops.shaping import cat
from glassgrad.ops.variants import JointOp, Untracked

type Values = Sequence[Value]


class Cell(NamedTuple):
    gates: int
    states: int  # the hidden one, and for an LSTM the memory after it
    step: Callable[..., Values]
    slopes: Callable[..., Values]

    def _grouped(self, values: Values) -> list[Values]:
        ends = accumulate([self.gates] * 2 + [self.states] * 3, initial=0)
        return [values[start:end] for start, end in pairwise(ends) if start < len(values)]

    def forward(self, *values: Value) -> Values:
        """`step` of `(*x, *h, *state)`."""
        return self.step(*self._grouped(values))

    def backward(self, *values: Value) -> Values:
        """`slopes` of `(*x, *h, *state, *g, *other)`, with the old state's `other` share added."""
        *arguments, other = self._grouped(values)
        slopes = self.slopes(*arguments)
        return *[a + b for a, b in zip(other, slopes, strict=False)], *slopes[self.states :]


def _plain(activation: Callable[..., Value], rule: Callable[..., Value]) -> Cell:
    def step(x: Values, h: Values, _: Values) -> Values:
        return (activation(x[0] + h[0]),)

    return Cell(1, 1, step, lambda x, h, state, g: (0, rule(g[0], *step(x, h, state))))


def _gru_gates(x: Values, h: Values) -> Values:
    reset, update = sigmoid(x[0] + h[0]), sigmoid(x[1] + h[1])
    return reset, update, tanh(x[2] + reset * h[2])


def _gru_step(x: Values, h: Values, state: Values) -> Values:
    _, update, new = _gru_gates(x, h)
    return ((1 - update) * new + update * state[0],)


def _gru_slopes(x: Values, h: Values, state: Values, g: Values) -> Values:
    reset, update, new = _gru_gates(x, h)
    to_new = _through_tanh(g[0] * (1 - update), new)
    to_reset = _through_sigmoid(to_new * h[2], reset)
    to_update = _through_sigmoid(g[0] * (state[0] - new), update)
    return g[0] * update, to_reset, to_update, to_new, to_reset, to_update, to_new * reset


def _lstm_gates(x: Values, h: Values, state: Values) -> Values:
    """The four gates, and the new memory."""
    admit, retain, show = (sigmoid(x[at] + h[at]) for at in (0, 1, 3))
    new = tanh(x[2] + h[2])
    return admit, retain, new, show, retain * state[1] + admit * new


def _lstm_step(x: Values, h: Values, state: Values) -> Values:
    *_, show, memory = _lstm_gates(x, h, state)
    return show * tanh(memory), memory


def _lstm_slopes(x: Values, h: Values, state: Values, g: Values) -> Values:
    admit, retain, new, show, memory = _lstm_gates(x, h, state)
    shown = tanh(memory)
    to_memory = g[1] + _through_tanh(g[0] * show, shown)
    return (
        *(0, to_memory * retain),
        _through_sigmoid(to_memory * new, admit),
        _through_sigmoid(to_memory * state[1], retain),
        _through_tanh(to_memory * admit, new),
        _through_sigmoid(g[0] * shown, show),
    )


_through_tanh, _through_sigmoid, _through_relu = (
    op.rules[0].function for op in (tanh, sigmoid, relu)
)
PLAIN = {"tanh": _plain(tanh, _through_tanh), "relu": _plain(relu, _through_relu)}
GRU = Cell(3, 1, _gru_step, _gru_slopes)
LSTM = Cell(4, 2, _lstm_step, _lstm_slopes)


def _gates(rows: Value, cell: Cell) -> Values:
    size = rows.shape[-1] // cell.gates
    return [rows[..., at * size : (at + 1) * size] for at in range(cell.gates)]


def _stacked(parts: Values) -> Value:
    return cat(0, *[part[None] for part in parts])


def _work(from_x: Value, *_: Any) -> int:
    """A step in Python takes as long as some hundreds of elements do."""
    return from_x.size + 256 * len(from_x) if type(from_x) is np.ndarray else -1


@Untracked
@tuned("recurrence.sweep", _work)
def _sweep(from_x: Array, weight: Array, bias: Any, start: Array, cell: Cell) -> Values:
    """The states, (parts, steps + 1, batch, size), and the hidden ones' linear maps."""
    states = np.empty((cell.states, len(from_x) + 1, *start.shape[1:]), from_x.dtype)
    states[:, 0], from_h = start, np.empty_like(from_x)
    for t, x in enumerate(from_x):
        from_h[t] = linear(states[0, t], weight, bias)
        states[:, t + 1] = cell.forward(*_gates(x, cell), *_gates(from_h[t], cell), *states[:, t])
    return states, from_h


@tuned("recurrence.sweep_back", _work)
def _sweep_back(
    from_x: Value, from_h: Value, states: Value, g: Value, weight: Value, cell: Cell
) -> Values:
    """The gradients of `from_x`, of `from_h` and of the first state."""
    carried, to_x, to_h = [*g[:, -1]], [], []
    for t in reversed(range(len(from_x))):
        gates = *_gates(from_x[t], cell), *_gates(from_h[t], cell)
        slopes = cell.backward(*gates, *states[:, t], *carried, *g[:, t])
        to_x.append(cat(1, *slopes[cell.states :][: cell.gates]))
        to_h.append(cat(1, *slopes[-cell.gates :]))
        carried = [slopes[0] + matmul(to_h[-1], weight), *slopes[1 : cell.states]]
    return _stacked(to_x[::-1]), _stacked(to_h[::-1]), _stacked(carried)


def _as_rows(x: Value) -> Value:
    return x.reshape(math.prod(x.shape[:-1]), x.shape[-1])


def _rule(g: Value, from_x: Value, weight: Value, bias: Value, start: Value, *found: Any) -> Values:
    states, from_h, cell = found
    if isinstance(g, Variable):  # Taken as constants those would spoil the second derivative.
        states = _recurrence(from_x, weight, bias, start, unwrap(states), unwrap(from_h), cell)
        from_h = linear(_as_rows(states[0, :-1]), weight, bias).reshape(from_x.shape)
    to_x, to_h, to_start = _sweep_back(from_x, from_h, states, g, weight, cell)
    # One product gives the weight's gradient for all the steps.
    return to_x, matmul(_as_rows(states[0, :-1]).T, _as_rows(to_h)).T, to_h, to_start


_recurrence = JointOp("recurrence", lambda *arguments: arguments[4], _rule)


def recurrence(from_x: Value, weight: Value, bias: Value, start: Value, cell: Cell) -> Value:
    """Every state from `start` on, given the inputs' linear maps, (steps, batch, gates * size)."""
    found = _sweep(from_x, weight, bias, start, cell)
    return _recurrence(from_x, weight, bias, start, *map(unwrap, found), cell)
