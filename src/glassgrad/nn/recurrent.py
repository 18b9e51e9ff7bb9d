"""Recurrent layers, and the cells that take one of their steps."""

import itertools
from typing import Any

from glassgrad.geometry import Shape
from glassgrad.nn import functional as F
from glassgrad.nn.functional.checks import like_weight, running_layer
from glassgrad.nn.layers import initial, takes_dtype
from glassgrad.nn.module import Module, Parameter
from glassgrad.nn.utils.rnn import PackedSequence
from glassgrad.ops import recurrence as ops
from glassgrad.ops.indexing import index
from glassgrad.tensors import Tensor
from glassgrad.tensors.functions.precision import halves_in_float32
from glassgrad.tensors.functions.shaping import cat, stack

_recurrence = halves_in_float32(ops.recurrence)
_ALL = slice(None)


class _Recurrent(Module):
    """Inside, a state is one tensor: the hidden state, and for an LSTM the memory after it."""

    _cell: ops.Cell

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True) -> None:
        if hidden_size < 1:
            raise ValueError(f"hidden_size must be 1 or more, not {hidden_size}.")
        self.input_size, self.hidden_size, self.bias = input_size, hidden_size, bool(bias)

    def _add_weights(self, suffix: str, inputs: int) -> None:
        size = self._cell.gates * self.hidden_size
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

    def _state(self, hx: Any, shape: Shape, weight: Tensor) -> Tensor:
        count = self._cell.states
        if hx is None:
            return weight.new_zeros((count, *shape))
        parts = hx if isinstance(hx, tuple | list) else [hx]
        if (shapes := [part.shape for part in parts]) != [shape] * count:
            wanted = "a pair (h, c), each" if count == 2 else "one tensor"
            raise ValueError(
                f"{running_layer('RNN')} expects as its state {wanted} of shape {shape}, but got "
                f"{' and '.join(map(str, shapes))}."
            )
        return stack([like_weight(part, weight) for part in parts])

    def _shown(self, states: Tensor, *key: Any) -> Any:
        """h, or the pair of h and c."""
        parts = tuple([index(states, (part, *key)) for part in range(self._cell.states)])
        return parts if parts[1:] else parts[0]


class _Plain(_Recurrent):
    nonlinearity: str

    def _use(self, nonlinearity: str) -> None:
        if nonlinearity not in ops.PLAIN:
            raise ValueError(f'nonlinearity must be "tanh" or "relu", not {nonlinearity!r}.')
        self.nonlinearity = nonlinearity

    @property
    def _cell(self) -> ops.Cell:  # type: ignore[override]
        return ops.PLAIN[self.nonlinearity]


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
            x, state = x[None], state[:, None]
        from_x = F.linear(x, *self._weights("ih"))[None]
        states = _recurrence(from_x, *self._weights("hh"), state, self._cell)
        return self._shown(states, 1, 0 if lone else _ALL)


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
        self, rows: Tensor, sizes: list[int], state: Tensor, suffix: str
    ) -> tuple[Tensor, Tensor]:
        """One layer in one direction. The first `sizes[t]` sequences have a step t."""
        from_rows = F.linear(rows, *self._weights(f"ih{suffix}"))
        runs = [(len([*steps]), size) for size, steps in itertools.groupby(sizes)]
        pieces = (
            from_rows.split([steps * size for steps, size in runs]) if runs[1:] else [from_rows]
        )
        order, outputs = -1 if suffix.endswith("reverse") else 1, []
        for piece, run in [*zip(pieces, runs, strict=True)][::order]:
            from_x, size = piece.unflatten(0, run), run[1]
            from_x = from_x if order > 0 else index(from_x, (slice(None, None, -1),))
            start = state if size == sizes[0] else state[:, :size]
            states = _recurrence(from_x, *self._weights(f"hh{suffix}"), start, self._cell)
            hidden = index(states, (0, slice(1, None) if order > 0 else slice(None, 0, -1)))
            outputs.append(hidden.flatten(0, 1))
            end = index(states, (_ALL, -1))
            state = end if size == sizes[0] else cat([end, state[:, size:]], 1)
        return cat(outputs[::order]) if runs[1:] else outputs[0], state

    def _run(self, rows: Tensor, sizes: list[int], start: Tensor) -> tuple[Tensor, Tensor]:
        ends: list[Tensor] = []
        for layer in range(self.num_layers):
            rows, outputs = F.dropout(rows, self.dropout, self.training and layer > 0), []
            for direction in self._directions:
                out, state = self._sweep(rows, sizes, start[:, len(ends)], f"_l{layer}{direction}")
                outputs.append(out)
                ends.append(state)
            rows = cat(outputs, 1) if self.bidirectional else out
        return rows, stack(ends, 1)

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        count, weight = self.num_layers * len(self._directions), self.weight_ih_l0
        if isinstance(input, PackedSequence):
            rows, sizes = like_weight(input.data, weight), input.batch_sizes.tolist()
            state = self._state(hx, (count, sizes[0], self.hidden_size), weight)
            rows, state = self._run(rows, sizes, _reordered(state, input.sorted_indices))
            return input._replace(data=rows), self._shown(_reordered(state, input.unsorted_indices))
        x = like_weight(input, weight)
        self._check(x, 3, "batch, steps" if self.batch_first else "steps, batch")
        x = x.transpose(0, 1) if (turned := self.batch_first and x.ndim == 3) else x
        if not len(x):
            raise ValueError(f"{running_layer('RNN')} needs one step or more.")
        state = self._state(hx, (count, *x.shape[1:-1], self.hidden_size), weight)
        state = state[:, :, None] if (lone := x.ndim == 2) else state
        rows, state = self._run(x.flatten(0, -2), [state.shape[2]] * len(x), state)
        out = rows.unflatten(0, x.shape[:-1])
        return out.transpose(0, 1) if turned else out, self._shown(state, _ALL, 0 if lone else _ALL)


def _reordered(state: Tensor, order: Tensor | None) -> Tensor:
    return state if order is None else state[:, :, order]


class RNNCell(_Cell, _Plain):
    """One step of `RNN`: `h = cell(x, h)`."""

    @takes_dtype
    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh"
    ) -> None:
        self._use(nonlinearity)
        super().__init__(input_size, hidden_size, bias)


class GRUCell(_Cell):
    """One step of `GRU`: `h = cell(x, h)`."""

    _cell = ops.GRU


class LSTMCell(_Cell):
    """One step of `LSTM`: `h, c = cell(x, (h, c))`."""

    _cell = ops.LSTM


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
        self._use(nonlinearity)
        super().__init__(input_size, hidden_size, num_layers, *args, **options)


class GRU(_Layers):
    """Gated recurrent units. It is called as `LSTM` is, with h alone."""

    _cell = ops.GRU


class LSTM(_Layers):
    """Long short-term memory: `out, (h, c) = lstm(x, (h, c))`. The state defaults to zeros.

    x is (steps, N, input_size), or (N, steps, input_size) with `batch_first`, or a packed
    sequence. h and c are (layers * directions, N, hidden_size).

    >>> import glassgrad as gg
    >>> out, (h, c) = LSTM(3, 5, bidirectional=True)(gg.zeros(7, 2, 3))
    >>> out.shape, h.shape
    ((7, 2, 10), (2, 2, 5))
    """

    _cell = ops.LSTM
