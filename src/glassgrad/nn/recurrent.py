"""Recurrent layers, and the cells that take one of their steps."""

import itertools
from typing import Any

from glassgrad.geometry import Shape
from glassgrad.nn import functional as F
from glassgrad.nn.functional.checks import like_weight, running_layer
from glassgrad.nn.layers import initial, takes_dtype
from glassgrad.nn.module import Module, Parameter
from glassgrad.nn.utils.rnn import PackedSequence
from glassgrad.ops.activations import relu, sigmoid
from glassgrad.ops.elementwise import tanh
from glassgrad.ops.indexing import index
from glassgrad.tensors import Tensor
from glassgrad.tensors.functions.shaping import cat, stack

# The hidden state, and for an LSTM the cell state after it.
type State = tuple[Tensor, ...]


def _gates(x: Tensor, count: int) -> list[Tensor]:
    """`x.chunk(count, 1)`, without the cost of views that could be written to."""
    size = x._data.shape[1] // count
    return [index(x, (slice(None), slice(at * size, (at + 1) * size))) for at in range(count)]


class _Recurrent(Module):
    _gate_count = _state_count = 1

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be 1 or more, not {hidden_size}.")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bool(bias)

    def _step(self, from_x: Tensor, from_h: Tensor, state: State) -> State:
        """The next state, given the linear maps of the input and of the hidden state."""
        raise NotImplementedError

    def _add_weights(self, suffix: str, inputs: int) -> None:
        size = self._gate_count * self.hidden_size
        shapes: dict[str, Shape] = {
            "weight_ih": (size, inputs),
            "weight_hh": (size, self.hidden_size),
        }
        shapes |= dict.fromkeys(["bias_ih", "bias_hh"] * self.bias, (size,))
        for name, shape in shapes.items():
            setattr(self, name + suffix, Parameter(initial(shape, self.hidden_size)))

    def _weights(self, side: str) -> tuple[Tensor, Tensor | None]:
        return getattr(self, f"weight_{side}"), getattr(self, f"bias_{side}", None)

    def reset_parameters(self) -> None:
        """Draw new initial weights."""
        for p in self.parameters(recurse=False):
            p.detach().copy_(initial(p.shape, self.hidden_size))

    def _check(self, x: Tensor, ndim: int, layout: str) -> None:
        if x.ndim not in (ndim - 1, ndim) or x.shape[-1] != self.input_size:
            raise ValueError(
                f"{running_layer('RNN')} expects ({layout}, {self.input_size}), with or without "
                f"the batch, but got shape {x.shape}."
            )

    def _state(self, hx: Any, shape: Shape, weight: Tensor) -> State:
        if hx is None:
            return (weight.new_zeros(shape),) * self._state_count
        parts = hx if isinstance(hx, tuple | list) else [hx]
        if (shapes := [part.shape for part in parts]) != [shape] * self._state_count:
            wanted = "a pair (h, c), each" if self._state_count == 2 else "one tensor"
            raise ValueError(
                f"{running_layer('RNN')} expects as its state {wanted} of shape {shape}, but got "
                f"{' and '.join(map(str, shapes))}."
            )
        return tuple(like_weight(part, weight) for part in parts)


class _Plain(_Recurrent):
    nonlinearity: str

    def _use(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f'nonlinearity must be "tanh" or "relu", not {nonlinearity!r}.')
        self.nonlinearity = nonlinearity

    def _step(self, from_x: Tensor, from_h: Tensor, state: State) -> State:
        return ((tanh if self.nonlinearity == "tanh" else relu)(from_x + from_h),)


class _Gated(_Recurrent):
    _gate_count = 3

    def _step(self, from_x: Tensor, from_h: Tensor, state: State) -> State:
        reset, update, _ = _gates(sigmoid(from_x + from_h), 3)
        last = slice(None), slice(2 * self.hidden_size, None)
        new = tanh(index(from_x, last) + reset * index(from_h, last))
        return ((1 - update) * new + update * state[0],)


class _WithMemory(_Recurrent):
    _gate_count, _state_count = 4, 2

    def _step(self, from_x: Tensor, from_h: Tensor, state: State) -> State:
        admit, keep, new, show = _gates(from_x + from_h, 4)
        cell = sigmoid(keep) * state[1] + sigmoid(admit) * tanh(new)
        return sigmoid(show) * tanh(cell), cell


class _Cell(_Recurrent):
    weight_ih: Parameter

    @takes_dtype
    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", input_size)

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        x = like_weight(input, self.weight_ih)
        self._check(x, 2, "batch")
        state = self._state(hx, (*x.shape[:-1], self.hidden_size), self.weight_ih)
        if lone := x.ndim == 1:
            x, state = x[None], tuple(part[None] for part in state)
        from_h = F.linear(state[0], *self._weights("hh"))
        state = self._step(F.linear(x, *self._weights("ih")), from_h, state)
        state = tuple(part[0] for part in state) if lone else state
        return state if state[1:] else state[0]


class _Layers(_Recurrent):
    weight_ih_l0: Parameter

    @takes_dtype
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        if num_layers < 1 or not 0 <= dropout <= 1:
            raise ValueError(
                f"num_layers must be 1 or more and dropout from 0 to 1, "
                f"not {num_layers} and {dropout}."
            )
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        self._directions = ("", "_reverse") if bidirectional else ("",)
        for layer, direction in itertools.product(range(num_layers), self._directions):
            inputs = hidden_size * len(self._directions) if layer else input_size
            self._add_weights(f"_l{layer}{direction}", inputs)

    def flatten_parameters(self) -> None:
        """Nothing to do: it is for PyTorch's GPU kernels."""

    def _sweep(
        self, rows: Tensor, sizes: list[int], state: State, suffix: str
    ) -> tuple[Tensor, State]:
        """One layer in one direction. The first `sizes[t]` sequences have a step t."""
        from_rows, weights = (
            F.linear(rows, *self._weights(f"ih{suffix}")),
            self._weights(f"hh{suffix}"),
        )
        order, outputs = -1 if suffix.endswith("reverse") else 1, []
        for start, end in [*itertools.pairwise(itertools.accumulate(sizes, initial=0))][::order]:
            everyone = (size := end - start) == sizes[0]
            old = state if everyone else tuple(part[:size] for part in state)
            new = self._step(
                index(from_rows, (slice(start, end),)), F.linear(old[0], *weights), old
            )
            outputs.append(new[0])
            pairs = zip(new, state, strict=True)
            state = new if everyone else tuple(cat([head, part[size:]]) for head, part in pairs)
        return cat(outputs[::order]), state

    def _run(self, rows: Tensor, sizes: list[int], start: State) -> tuple[Tensor, State]:
        ends: list[State] = []
        for layer in range(self.num_layers):
            rows, outputs = F.dropout(rows, self.dropout, self.training and layer > 0), []
            for direction in self._directions:
                state = tuple(part[len(ends)] for part in start)
                out, state = self._sweep(rows, sizes, state, f"_l{layer}{direction}")
                outputs.append(out)
                ends.append(state)
            rows = cat(outputs, 1) if self.bidirectional else out
        return rows, tuple(stack(parts) for parts in zip(*ends, strict=True))

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        count, weight = self.num_layers * len(self._directions), self.weight_ih_l0
        out: Any
        if isinstance(input, PackedSequence):
            rows, sizes = like_weight(input.data, weight), input.batch_sizes.tolist()
            state = self._state(hx, (count, sizes[0], self.hidden_size), weight)
            rows, state = self._run(rows, sizes, _reordered(state, input.sorted_indices))
            out, state = input._replace(data=rows), _reordered(state, input.unsorted_indices)
        else:
            x = like_weight(input, weight)
            self._check(x, 3, "batch, steps" if self.batch_first else "steps, batch")
            x = x.transpose(0, 1) if (turned := self.batch_first and x.ndim == 3) else x
            if not len(x):
                raise ValueError(f"{running_layer('RNN')} needs one step or more.")
            shape, size = (count, *x.shape[1:-1], self.hidden_size), x.shape[1:-1].numel()
            state = tuple(s.reshape(count, size, shape[-1]) for s in self._state(hx, shape, weight))
            rows, state = self._run(x.flatten(0, -2), [size] * len(x), state)
            out, state = rows.unflatten(0, x.shape[:-1]), tuple(s.reshape(shape) for s in state)
            out = out.transpose(0, 1) if turned else out
        return out, state if state[1:] else state[0]


def _reordered(state: State, order: Tensor | None) -> State:
    return state if order is None else tuple(part[:, order] for part in state)


class RNNCell(_Cell, _Plain):
    """One step of `RNN`: `h = cell(x, h)`."""

    @takes_dtype
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._use(nonlinearity)


class GRUCell(_Cell, _Gated):
    """One step of `GRU`: `h = cell(x, h)`."""


class LSTMCell(_Cell, _WithMemory):
    """One step of `LSTM`: `h, c = cell(x, (h, c))`."""


class RNN(_Layers, _Plain):
    """`h = tanh(linear(x) + linear(h))` at each step. It is called as `LSTM` is, with h alone."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **options: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *args, **options)
        self._use(nonlinearity)


class GRU(_Layers, _Gated):
    """Gated recurrent units. It is called as `LSTM` is, with h alone."""


class LSTM(_Layers, _WithMemory):
    """Long short-term memory: `out, (h, c) = lstm(x, (h, c))`. The state defaults to zeros.

    x is (steps, N, input_size), or (N, steps, input_size) with `batch_first`, or a packed
    sequence. h and c are (layers * directions, N, hidden_size).

    >>> import glassgrad as gg
    >>> out, (h, c) = LSTM(3, 5, bidirectional=True)(gg.zeros(7, 2, 3))
    >>> out.shape, h.shape
    ((7, 2, 10), (2, 2, 5))
    """
