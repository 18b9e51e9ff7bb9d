"""Views, `detach()`, `.data` and writes in place."""

import contextlib
import tracemalloc

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

import glassgrad as gg
from glassgrad.observers import parts
from glassgrad.ops import indexing

# PyTorch's results keep the strides of their operands, and glassgrad's count as contiguous.
DERIVED = {
    "row": lambda x: x[0],
    "column": lambda x: x[..., -1],
    "slice": lambda x: x[1:],
    "every other": lambda x: x[..., ::2],
    "transpose": lambda x: x.transpose(0, -1),
    "reshape": lambda x: x.reshape(-1),
    "view": lambda x: x.view(-1, 1),
    "unsqueeze": lambda x: x.unsqueeze(0),
    "expand": lambda x: x.expand(2, *x.shape),
    "diagonal": lambda x: x.diagonal(),
    "contiguous": lambda x: x.contiguous(),
    "detach": lambda x: x.detach(),
    "data": lambda x: x.data,
    "clone": lambda x: x.contiguous().clone(),
    "flip": lambda x: x.flip(0).contiguous(),
    "by array": lambda x: x[[0, 0]].contiguous(),
    # The product reads copies: PyTorch would miss a later write through `.data`.
    "product": lambda x: ((x * 1) * (x + 1)).contiguous(),
}
WRITES = {
    "add_": lambda x, value: x.add_(value),
    "mul_": lambda x, value: x.mul_(value * 1),
    "copy_": lambda x, value: x.copy_(value),
    "zero_": lambda x, value: x.zero_(),
    "all": lambda x, value: x.__setitem__(..., value),
    "first": lambda x, value: x.__setitem__(0, value.sum()),
    "by array": lambda x, value: x.__setitem__([-1], value.sum()),
}
REFUSALS = (RuntimeError, ValueError, IndexError)
picks = st.integers(0, 11)
recording = st.sampled_from([True, True, False])


class SideBySide(RuleBasedStateMachine):
    """Each step runs on both libraries. A step that glassgrad refuses must change nothing."""

    def __init__(self, torch):
        super().__init__()
        self.libs = gg, torch
        values = np.arange(1.0, 10).reshape(3, 3) / 4
        self.leaves = [[lib.tensor(values, requires_grad=True) for lib in self.libs]]
        self.pairs = [
            self.leaves[0],
            [lib.tensor(-values) for lib in self.libs],
            [x * 2 for x in self.leaves[0]],
        ]
        self.optimizers = [
            lib.optim.SGD([x], lr=0.125, momentum=0.5)
            for lib, x in zip(self.libs, self.leaves[0], strict=True)
        ]
        self.snapshots = []

    def pick(self, place):
        return self.pairs[-1 - place % len(self.pairs)]

    def on_both(self, record, step, *pairs):
        """Both results, or None if a library refused."""
        results = []
        for side, lib in enumerate(self.libs):
            with contextlib.suppress(*REFUSALS), lib.set_grad_enabled(record):
                results.append(step(*[pair[side] for pair in pairs]))
            if len(results) == side:
                return results or None
        return results

    @rule(place=picks, name=st.sampled_from(list(DERIVED)), record=recording)
    def derive(self, place, name, record):
        pair = self.on_both(record, DERIVED[name], self.pick(place))
        if pair and len(pair) == 2 and pair[0].numel() < 100:
            self.pairs.append(pair)

    @rule(place=picks, source=picks, name=st.sampled_from(list(WRITES)), record=recording)
    def write(self, place, source, name, record):
        def fitted(x, other):
            return other / 2 if other.shape == x.shape else other.sum() / 8

        target = self.pick(place)
        values = self.on_both(True, fitted, target, self.pick(source))
        if values and len(values) == 2:
            self.start_over_unless_agreed(self.on_both(record, WRITES[name], target, values))

    def start_over_unless_agreed(self, results):
        """Once PyTorch has refused what glassgrad did, it is no oracle for those tensors."""
        if results is not None and len(results) == 1:
            self.__init__(self.libs[1])

    @rule(place=picks)
    def make_a_leaf(self, place):
        pair = self.on_both(True, lambda x: x.detach().requires_grad_(), self.pick(place))
        self.pairs.append(pair)
        self.leaves.append(pair)

    @rule(place=picks)
    def freeze_and_thaw(self, place):
        for x in self.leaves[place % len(self.leaves)]:
            x.requires_grad_(False).requires_grad_(True)

    @rule(place=picks)
    def add_a_hook(self, place):
        for x in self.leaves[place % len(self.leaves)]:
            x.register_hook(lambda g: g * 1.5)

    @rule(place=picks, clear=st.booleans())
    def take_a_step(self, place, clear):
        """On the gradient of any tensor. Afterwards the gradient and the momentum are held."""
        for optimizer, x, weight in zip(
            self.optimizers, self.pick(place), self.leaves[0], strict=True
        ):
            optimizer.zero_grad(set_to_none=clear)
            (weight.sum() * x.detach().sum().tanh()).backward()
            optimizer.step()
        states = [o.state[x] for o, x in zip(self.optimizers, self.leaves[0], strict=True)]
        self.pairs += [
            [state["momentum_buffer"] for state in states],
            [x.grad for x in self.leaves[0]],
        ]

    @rule(place=picks)
    def take_a_snapshot(self, place):
        array = self.pick(place)[0].numpy()
        self.snapshots.append((array, array.copy()))

    @invariant()
    def snapshots_stay(self):
        for array, copy in self.snapshots:
            np.testing.assert_array_equal(array, copy)

    @rule(place=picks)
    def forget(self, place):
        if len(self.pairs) > 3:
            del self.pairs[place % len(self.pairs)]

    @invariant()
    def values_agree(self):
        for ours, theirs in self.pairs:
            np.testing.assert_allclose(ours.numpy(), theirs.numpy(force=True), 1e-9, 1e-9)

    def gradients(self, side, x):
        lib, leaves = self.libs[side], [pair[side] for pair in self.leaves]
        weights = lib.arange(1, x.numel() + 1).reshape(x.shape)
        total = (x * weights).sum() + sum(leaf.sum() for leaf in leaves)
        found = lib.autograd.grad(total, leaves, retain_graph=True)
        return np.concatenate([grad.numpy().ravel() for grad in found])

    def teardown(self):
        for ours, theirs in self.pairs:
            mine = self.gradients(0, ours)
            with contextlib.suppress(RuntimeError):
                np.testing.assert_allclose(mine, self.gradients(1, theirs), 1e-9, 1e-9)


@pytest.mark.parametrize("small", [indexing.SMALL, 0], ids=["as small tensors", "as large ones"])
def test_views_and_writes_do_what_they_do_in_pytorch_or_raise(torch, small, monkeypatch):
    monkeypatch.setattr(indexing, "SMALL", small)
    monkeypatch.setattr(parts, "SMALL", small)
    runs = settings(max_examples=6 * settings().max_examples, stateful_step_count=25)
    run_state_machine_as_test(lambda: SideBySide(torch), settings=runs)


def test_write_through_chained_indices_reaches_the_tensor():
    x = gg.zeros(2, 2)
    x[0][1] = 5
    x.T[0][1] += 3
    x.view(-1)[3:].fill_(7)
    assert x.tolist() == [[0, 5], [3, 7]]


def test_write_to_a_base_shows_in_its_views():
    x = gg.zeros(2, 2)
    row, diagonal, twin = x[0], x.diagonal(), x.detach()
    x += gg.tensor([[1, 2], [3, 4]])
    assert (row.tolist(), diagonal.tolist(), twin.tolist()) == ([1, 2], [1, 4], x.tolist())


def test_view_that_had_to_copy_refuses_writes():
    x = gg.zeros(2, 3)
    flat = x.T.view(-1)
    assert flat.shape == (6,)
    with pytest.raises(RuntimeError, match="reshape"):
        flat[1:][0] = 1


def test_expanded_tensor_refuses_writes():
    with pytest.raises(RuntimeError, match="clone"):
        gg.zeros(1).expand(3).add_(1)


@pytest.mark.parametrize("target", [lambda x: x, lambda x: x[0], lambda x: x.T[1:]])
def test_leaf_and_its_views_refuse_writes_while_recording(target):
    for x in gg.ones(2, 2, requires_grad=True), gg.ones(4).view(2, 2).requires_grad_():
        with pytest.raises(RuntimeError, match="no_grad"):
            target(x).mul_(2)
        assert x.tolist() == [[1, 1], [1, 1]]


def test_view_made_a_leaf_trains_and_still_shares_with_its_base():
    base = gg.ones(4)
    part = base[1:3].requires_grad_()
    optimizer = gg.optim.SGD([part], lr=0.5)
    for _ in range(2):
        optimizer.zero_grad()
        part.sum().backward()
        optimizer.step()
    assert base.tolist() == [1, 0, 0, 1]


def test_assigning_data_parts_a_tensor_from_its_old_values():
    x = gg.ones(2)
    old, first = x.data, x[0]
    x.data = x.data.clone()
    x += 1
    assert (x.tolist(), old.tolist(), first.item()) == ([2, 2], [1, 1], 1)


def test_augmented_assignment_to_the_data_of_a_view_keeps_it_a_view():
    x = gg.tensor([np.nan, 1.0, 2.0])
    part = x[:2]
    part.data += 1
    part += 1
    assert x[1:].tolist() == [3, 2]


def test_detach_in_place_cuts_the_graph_of_a_tensor_or_a_view():
    w = gg.ones(2, requires_grad=True)
    for h in w * 2, (w * 2)[1:]:
        assert not h.detach_().requires_grad
        assert not h.add_(1).requires_grad


def test_failed_write_changes_nothing():
    x = gg.arange(4.0)
    part = x[1:]
    with pytest.raises(IndexError):
        part[[0, 9]] = 7
    with pytest.raises(ValueError, match="shape"):
        part += gg.ones(2, 3)
    assert (x.tolist(), part.tolist()) == ([0, 1, 2, 3], [1, 2, 3])


def test_array_that_was_handed_out_never_changes():
    x = gg.zeros(100)
    before, part = x.numpy(), x[:50].numpy()
    x[0] = 1
    assert (before[0], part[0]) == (0, 0)


def test_filling_a_table_does_not_copy_it_for_each_row():
    table = gg.zeros(1000, 1000)
    table[0][0] += 1  # The first use of a large array may load the kernels.
    tracemalloc.start()
    for row in range(5):
        table[row] = row
        table[row][0] += 1
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < table.numpy().nbytes / 10
    assert table[4, :2].tolist() == [5, 4]


@pytest.mark.parametrize(
    "write",
    [lambda x: x.copy_(gg.ones(3, 4)), lambda x: x.normal_(), lambda x: x.__setitem__(0, 1)],
)
def test_writes_keep_the_order_in_memory(write):
    x = gg.tensor(np.zeros((3, 4), np.float32, order="F"))
    write(x)
    assert x.numpy().flags.f_contiguous
