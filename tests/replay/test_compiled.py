"""What users put into a step: it is replayed, or they are told why not. It never differs."""

import collections
import contextlib
import copy
import dataclasses
import functools
import math
import pickle
import random
import subprocess
import sys
import threading
import time
import types
import weakref

import numpy as np
import pytest

import glassgrad as gg
from benchmarks import cases
from glassgrad import nn
from glassgrad.kernels import dispatch
from glassgrad.replay import compiled
from tests.replay.replays import assert_close

F = nn.functional
CALLS = 9
PROGRAMS, REFUSED = {}, {}


def replayed(make):
    """`make()` gives a step of one batch, and may give a function that shows its effects too."""
    PROGRAMS[make.__name__] = make


def refused(reason):
    return lambda make: REFUSED.update({make.__name__: (make, reason)})


def flattened(x):
    if isinstance(x, dict | list | tuple):
        items = x.values() if isinstance(x, dict) else x
        return [type(x).__name__, *[leaf for item in items for leaf in flattened(item)]]
    return [type(x).__name__, x]


def outcomes(make, prepare):
    gg.manual_seed(0)
    random.seed(0)
    step, effects = made if isinstance(made := make(), tuple) else (made, list)
    step = prepare(step)
    results = [step(gg.randn(6, 4)) for _ in range(CALLS)]
    return flattened([results, effects(), gg.rand(1)])


def assert_alike(make):
    for actual, expected in zip(
        *[outcomes(make, f) for f in (gg.compile, lambda f: f)], strict=True
    ):
        if isinstance(expected, str | None):
            assert actual == expected
        else:
            assert_close(actual, expected)


def training(model, optimizer=None, after=lambda loss: None, before=lambda: None):
    optimizer = optimizer or gg.optim.SGD(model.parameters(), 0.1)

    def step(x):
        optimizer.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        before()
        optimizer.step()
        after(loss)
        return loss.item()

    return step, lambda: [model.state_dict(), [p.grad for p in model.parameters()]]


def with_scheduler(make):
    optimizer = gg.optim.Adam((model := nn.Linear(4, 2)).parameters(), 0.1)
    scheduler = make(optimizer)
    return training(model, optimizer, lambda _: scheduler.step())


@replayed
def a_cosine_schedule():
    return with_scheduler(lambda o: gg.optim.lr_scheduler.CosineAnnealingLR(o, 20))


@replayed
def a_schedule_of_the_users():
    rule = lambda step: min((step + 1) / 100, 1 / math.sqrt(step + 1))  # noqa: E731
    return with_scheduler(lambda o: gg.optim.lr_scheduler.LambdaLR(o, rule))


@replayed
def one_cycle():
    return with_scheduler(lambda o: gg.optim.lr_scheduler.OneCycleLR(o, 0.1, total_steps=100))


@replayed
def clipping():
    model = nn.Linear(4, 2)
    return training(model, before=lambda: nn.utils.clip_grad_norm_(model.parameters(), 0.6))


@replayed
def large_parameters_with_snapshots():
    model, kept = nn.Sequential(nn.Linear(4, 200), nn.Linear(200, 200)), []
    step, shown = training(model, gg.optim.Adam(model.parameters(), eps=1e-3))

    def keeping(x):
        kept.append(model[1].weight.detach().clone())
        return step(x)

    return keeping, lambda: [kept, shown()]


@replayed
def descent_by_hand():
    w, b = gg.randn(4, requires_grad=True), gg.zeros(1, requires_grad=True)

    def step(x):
        (x @ w + b).tanh().sum().backward()
        with gg.no_grad():
            w.sub_(0.1 * w.grad)
        b.data = b.data - 0.1 * b.grad
        w.grad.zero_()
        b.grad = None

    return step, lambda: [w, b, w.grad]


@replayed
def an_average_of_the_weights():
    model, average = nn.Linear(4, 2), nn.Linear(4, 2)

    @gg.no_grad()
    def follow(_):
        for mean, p in zip(average.parameters(), model.parameters(), strict=True):
            mean.lerp_(p, 0.1)

    return training(model, after=follow)[0], average.state_dict


@replayed
def two_networks_that_freeze_each_other():
    maker, critic = nn.Linear(3, 4), nn.Linear(4, 1)
    for_maker, for_critic = (gg.optim.Adam(m.parameters()) for m in (maker, critic))

    def step(x):
        fake = maker(gg.randn(6, 3))
        for_critic.zero_grad()
        F.binary_cross_entropy(
            critic(gg.cat([x, fake.detach()])).sigmoid(), gg.ones(12, 1)
        ).backward()
        for_critic.step()
        critic.requires_grad_(False)
        for_maker.zero_grad()
        critic(fake).mean().backward()
        for_maker.step()
        critic.requires_grad_(True)

    return step, lambda: [maker.state_dict(), critic.state_dict(), critic.weight.requires_grad]


@replayed
def the_gradient_of_an_argument():
    def step(x):
        x.requires_grad_()
        (slope,) = gg.autograd.grad(x.sin().sum(), x, create_graph=True)
        slope.square().sum().backward()
        return x, x.grad, x.requires_grad

    return step


@replayed
def a_state_that_is_carried_over():
    cell, state = nn.GRUCell(4, 3), types.SimpleNamespace(h=gg.zeros(6, 3))

    def step(x):
        state.h = cell(x, state.h.detach())
        state.h.sum().backward()

    return step, lambda: [state.h, cell.weight_hh.grad]


@replayed
def counting_and_appending():
    count, seen, sums = 0, [], collections.defaultdict(float)

    class Counter:
        calls = 0

    def step(x):
        nonlocal count
        count += len(x)
        Counter.calls += 1
        step.calls += 1
        sums["x"] += x.sum().item()
        seen.append((count, x.mean()))
        return count

    step.calls = 0
    return step, lambda: [count, seen, dict(sums), Counter.calls, step.calls]


@replayed
def results_of_many_kinds():
    Pair = collections.namedtuple("Pair", "first second")

    def step(x):
        top = x.max(1)
        return {"pair": Pair(top.values, x.numpy() * 2), "top": top, "list": x[0].tolist(), 1: None}

    return step


@replayed
def results_that_share_memory():
    total, results = gg.zeros(4), []

    def step(x):
        out = x * 2
        results.append((out, out.T[1], total[1:], x[0]))

    def effects():
        total.add_(1)
        return [(out.add_(1), *rest) for out, *rest in results]

    return step, effects


@replayed
def probabilities_whose_logarithm_is_taken_later():
    results = []
    return lambda x: results.append((x * 500).softmax(1)), lambda: [p.log() for p in results]


@replayed
def a_function_of_the_users():
    class Cube(gg.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return np.power(x.numpy(), 3)

        @staticmethod
        def backward(ctx, g):
            return g * 3 * ctx.saved_tensors[0] ** 2

    class Net(nn.Linear):
        def forward(self, x):
            return Cube.apply(super().forward(x)) / 10

    return training(Net(4, 2))


@replayed
def settings_in_classes():
    @dataclasses.dataclass(frozen=True)
    class Settings:
        scale: float = 2.0

        @property
        def half(self):
            return self.scale / 2

    def scaled(x, *, by):
        import math

        return x * math.exp(by.half) if type(by) is Settings and callable(scaled) else None

    return functools.partial(scaled, by=Settings())


@replayed
def seeding():
    return lambda x: x + gg.rand(4, generator=gg.Generator().manual_seed(3))


@replayed
def a_compiled_function_inside():
    inner = gg.compile(lambda x: x.tanh())
    return lambda x: inner(x) + 1


@replayed
def masked_writes():
    def step(x):
        y = x.clone()
        y[y > 0] = 0
        y[1] = 5
        return y

    return step


@replayed
def a_context_manager_and_one_hot():
    @contextlib.contextmanager
    def scaled():
        yield 2

    def step(x):
        with scaled() as scale:
            return F.one_hot(x.argmax(1), 4) * scale

    return step


@refused("may yet go through")
def a_graph_that_is_partly_alive():
    w, scale = gg.ones(4, requires_grad=True), gg.tensor(2.0, requires_grad=True)
    return lambda x: [out := w * x, out.sum().backward()][0] * scale


@refused("two views")
def views_of_a_new_array():
    return lambda x: (a := np.zeros(4), a[:2])


@refused("other than by adding")
def matching_a_long_list():
    def step(x, items=[0] * 3000):
        match items:
            case [_, *_]:
                return x

    return step


@refused("print")
def printing():
    return lambda x: print(x.shape)


@refused(r"random\.random")
def pythons_random_numbers():
    return lambda x: x * random.random()


@refused(r"time\.time")
def the_clock():
    return lambda x: x * (time.time() > 0)


@refused("formats a value")
def formatting():
    return lambda x: f"{x.sum().item():.2f}"


@refused("in place")
def a_write_to_an_array():
    seen = np.zeros(4, np.float32)
    return lambda x: seen.__iadd__(x[0].numpy()).sum(), lambda: seen


@refused("batches")
def an_iterator():
    batches = iter(range(100))
    return lambda x: x * next(batches)


@refused("growing list")
def a_list_that_is_read_as_it_grows():
    seen = []
    return lambda x: seen.append(x.sum().item()) or sum(seen)


@refused("may yet go through")
def a_graph_that_is_returned():
    return nn.Linear(4, 2).forward


@refused("from before the call")
def a_graph_from_before():
    w = gg.ones(4, requires_grad=True)
    twice = w + w
    return lambda x: (x * twice).sum().backward(retain_graph=True), lambda: w.grad


@refused("shares memory")
def a_write_that_shows_in_another_tensor():
    total = gg.zeros(4)
    first = total[0]
    return lambda x: total.add_(x[0]).sum() + first


@refused("handles an exception")
def an_error_that_is_handled():
    def step(x):
        try:
            return x * len(x.sum())
        except TypeError:
            return x

    return step


@refused("bare")
def an_error_that_is_swallowed():
    def step(x):
        try:
            return len(str(x.sum().item()))
        except:  # noqa: E722
            return 0

    return step


@pytest.mark.parametrize("name", PROGRAMS)
def test_it_is_replayed_with_the_same_results(name, counts):
    assert_alike(PROGRAMS[name])
    assert counts.replays >= CALLS - 3


@pytest.mark.parametrize("name", REFUSED)
def test_it_runs_as_it_is_and_says_once_why_and_where(name, counts):
    make, reason = REFUSED[name]
    with pytest.warns(RuntimeWarning, match=reason) as said:
        assert_alike(make)
    assert (len(said), counts.replays) == (1, 0)
    if name != "a_graph_that_is_returned":
        assert said[0].filename == __file__
        assert 0 < said[0].lineno - make.__code__.co_firstlineno < 8


def test_a_rate_that_changes_at_every_step_is_an_input(counts):
    def make():
        optimizer = gg.optim.SGD((model := nn.Linear(4, 2)).parameters(), 0.1)
        return optimizer, *training(model, optimizer)

    (one, plain, _), (other, step, _) = (gg.manual_seed(0) and make() for _ in range(2))
    step, x = gg.compile(step), gg.randn(6, 4)
    for at in range(40):
        one.param_groups[0]["lr"] = other.param_groups[0]["lr"] = 0.1 / (at + 1)
        assert step(x) == pytest.approx(plain(x), 1e-5)
    assert (counts.recordings, counts.replays) == (2, 39)


@pytest.mark.parametrize(
    "use", [lambda x, n: x[n], lambda x, n: x[:n].sum(), lambda x, n: x * {1: 5, 2: 7}[n], pow]
)
def test_an_integer_that_changes_is_never_frozen(use, counts):
    step, x = gg.compile(use), gg.randn(6, 4)
    for n in [1, 1, 1, 2, 2, 2, 1, 2, 1, 2]:
        assert_close(step(x, n), use(x, n))
    assert counts.replays >= 6


def test_one_tensor_given_twice_is_not_taken_for_two(counts):
    step = gg.compile(lambda x, y: x.add_(1) * y)
    for _ in range(3):
        assert step(gg.ones(1), gg.ones(1)).item() == 2
    assert step(x := gg.ones(1), x).item() == 4
    assert counts.recordings == 2


def test_a_replaced_method_is_seen(monkeypatch):
    step, x = gg.compile(nn.Sequential(nn.Tanh())), gg.ones(1)
    with gg.no_grad():
        assert [step(x).item() for _ in range(3)] == pytest.approx([math.tanh(1)] * 3)
        monkeypatch.setattr(nn.Tanh, "forward", lambda self, x: x * random.random())
        with pytest.warns(RuntimeWarning, match="Tanh.forward has been replaced"):
            assert len({step(x).item() for _ in range(4)}) == 4


def test_printing_now_and_then_costs_no_warning_and_no_recording(counts, capsys):
    calls = [0]

    @gg.compile
    def step(x):
        calls[0] += 1
        if calls[0] % 20 == 0:
            print(calls[0])
        return x + 1

    for _ in range(200):
        step(gg.ones(2))
    assert capsys.readouterr().out.split() == [str(n) for n in range(20, 201, 20)]
    assert (counts.recordings, counts.replays) == (1, 189)


def test_recordings_are_few_however_many_shapes_there_are(counts):
    step = gg.compile(lambda x: x + 1)
    with pytest.warns(RuntimeWarning, match="shape or dtype of argument 1 keeps changing"):
        assert all(step(gg.ones(n)).sum() == 2 * n for n in range(1, 200))
    assert counts.recordings <= compiled.MOST_SAVED // compiled.PRICE + 1


def test_a_recording_keeps_no_tensor_alive(counts):
    step = gg.compile(lambda model, x: model(x).sum().backward())
    model, x = nn.Linear(4, 2), gg.ones(6, 4)
    for _ in range(4):
        step(model, x)
    held = [weakref.ref(each) for each in (model, model.weight, x, x._data)]
    del model, x
    __import__("gc").collect()
    assert counts.replays
    assert not any(each() is not None for each in held)


def test_observers_see_the_plain_step(counts):
    step = gg.compile(training(nn.Linear(4, 2))[0])
    for _ in range(3):
        step(gg.ones(6, 4))
    with gg.detect_anomaly(), pytest.raises(RuntimeError, match="linear was given a NaN"):
        step(gg.full((6, 4), gg.nan))
    assert counts.replays == 2


def test_a_returned_loss_can_be_drawn_and_not_gone_through_again():
    w = gg.ones(3, requires_grad=True)
    step = gg.compile(lambda: [loss := w.sum(), loss.backward()][0])
    loss = [step() for _ in range(4)][-1]
    assert "gg.compile" in gg.draw(loss).source
    with pytest.raises(RuntimeError, match="freed"):
        loss.backward()


def test_threads_can_share_a_compiled_function(counts):
    w, wrong = gg.randn(64, 64), []
    plain = lambda x: (x @ w).tanh() @ w  # noqa: E731
    step = gg.compile(plain)

    def work(x):
        wrong.extend(x for _ in range(200) if not gg.allclose(step(x), plain(x), atol=1e-3))

    for _ in range(3):
        step(gg.randn(64, 64))
    threads = [threading.Thread(target=work, args=[gg.randn(64, 64)]) for _ in range(3)]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    assert not wrong
    assert counts.replays == 602


def test_a_compiled_module_is_the_module_with_replayed_inference(counts):
    model = nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3), nn.Dropout())
    before, x = (repr(model), [*model.state_dict()]), gg.randn(6, 4)
    assert gg.compile(gg.compile(model), mode="reduce-overhead") is model
    assert (repr(model), [*model.state_dict()]) == before
    step, _ = training(model)
    for _ in range(3):
        step(x)
    expected, others = model.eval()(x), [copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    with gg.no_grad():
        for each in [model, *others] * 3:
            assert_close(each(x), expected)
        model[0].bias += 1
        assert_close(others[0](x), expected)
    assert counts.replays == 7
    gg.summary(model, (2, 4))


class Trainer:
    def __init__(self):
        self.w, self.step = gg.zeros(1), gg.compile(self.add)

    def add(self):
        self.w += 1

    @gg.compile
    def add_two(self):
        self.w += 2


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_trainer_trains_itself(copied, counts):
    one = Trainer()
    other = copied(one)
    for _ in range(4):
        other.step()
        other.add_two()
    assert (one.w.item(), other.w.item()) == (0, 12)
    assert counts.replays >= 3


def test_is_true_takes_the_same_branch(counts):
    def scaled(x, early):
        return x * 2 if early is False else x

    step = gg.compile(lambda x, at: scaled(x, at < 6).item())
    assert [step(gg.ones(1), at) for at in range(12)] == [1] * 6 + [2] * 6
    assert counts.replays > 8


def test_names_that_change_in_a_batch_matter_only_if_they_are_read(counts):
    unread = gg.compile(lambda batch: batch["x"] + 1)
    read = gg.compile(lambda batch: batch["x"] + (batch["name"] == "1"))
    for at in range(12):
        assert unread({"x": gg.ones(1), "name": f"{at}.png"}).item() == 2
    assert counts.recordings == 2
    for at in range(12):
        assert read({"x": gg.ones(1), "name": str(at % 2)}).item() == 1 + at % 2


def test_numpy_raises_where_it_was_asked_to():
    step = gg.compile(lambda x: x * 1e30)
    for _ in range(3):
        step(gg.ones(2))
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        step(gg.full((2,), 1e30))


def test_without_kernels_it_is_the_plain_function(counts, monkeypatch):
    monkeypatch.setattr(dispatch, "threshold", sys.maxsize)
    assert_alike(PROGRAMS["clipping"])
    assert not counts.recordings


def test_without_numba_nothing_imports_it():
    code = """import sys; sys.modules["numba"] = None
import glassgrad as gg
step = gg.compile(lambda x: x + 1)
print(sum(step(gg.ones(1)).item() for _ in range(5)))"""
    assert subprocess.check_output([sys.executable, "-Werror", "-c", code]).strip() == b"10.0"


@pytest.mark.parametrize("given", [5, nn.Linear])
def test_what_cannot_be_compiled_is_refused(given):
    with pytest.raises(TypeError, match="a function or a module"):
        gg.compile(given)


@pytest.mark.parametrize(
    "name", ["mlp", "convnet", "strided", "unet", "gpt", "lstm", "cell", "pinn"]
)
@pytest.mark.slow
def test_the_benchmarked_networks_get_the_same_gradients(name, counts):
    work = cases.workloads.draw(name, 0)
    x, labels = map(
        gg.tensor, cases.batch(work.shape, work.classes, work.labels, work.reads_tokens)
    )
    model, x, labels = work.build(nn), x[:8], labels[:8]

    def step():
        model.zero_grad()
        work.loss(gg, model, x, labels).backward()
        return gg.cat([p.grad.flatten() for p in model.parameters()])

    fast = gg.compile(step)
    expected, *_, actual = [gg.manual_seed(0) and fast() for _ in range(3)]
    assert counts.replays == 2
    assert_close(actual / expected.abs().max(), expected / expected.abs().max(), 3)
