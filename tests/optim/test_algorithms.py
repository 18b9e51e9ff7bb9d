"""Every optimiser beside PyTorch's, and across a save and a load."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import glassgrad as gg

flags, shares = st.booleans(), st.sampled_from([0.0, 0.3, 0.9])
COMMON = {
    "lr": st.sampled_from([0.01, 0.2]),
    "weight_decay": st.sampled_from([0, 0.1]),
    "maximize": flags,
}
eps = st.sampled_from([1e-8, 0.1])


def some(**options):
    return st.fixed_dictionaries({}, optional=COMMON | options)


adam = some(betas=st.tuples(shares, shares), eps=eps, amsgrad=flags)
OPTIONS = {
    "SGD": some(momentum=shares, dampening=shares).map(lambda o: o | {"nesterov": False})
    | some().map(lambda o: o | {"momentum": 0.9, "dampening": 0, "nesterov": True}),
    "Adam": adam,
    "AdamW": adam,
    "Adagrad": some(lr_decay=shares, eps=eps),
    "Adadelta": some(rho=st.sampled_from([0.5, 0.95]), eps=eps),
    "RMSprop": some(alpha=st.sampled_from([0.5, 0.9]), eps=eps, momentum=shares, centered=flags),
}
# Those of more than 4096 elements are updated alone, and the others joined into one vector.
SHAPES = [(), (3,), (2, 3), (70, 60), (0,), (2, 1, 2), (4097,)]
steps = st.lists(st.sets(st.integers(1, len(SHAPES) - 1)), min_size=3, max_size=6)
every_optimiser = pytest.mark.parametrize("name", OPTIONS)


def make(lib, name, options, second, dtype=np.float64):
    rng = np.random.default_rng(0)
    params = [lib.tensor(rng.normal(size=s[::-1]).astype(dtype).T) for s in SHAPES]
    params = [p.requires_grad_() for p in params]
    groups = [{"params": params[:4]}, {"params": params[4:], **second}]
    return params, getattr(lib.optim, name)(groups, **options)


def advance(lib, params, optimizer, idle_by_step, seed=1):
    """Take a step for each set of parameters that get no gradient."""
    rng = np.random.default_rng(seed)
    for idle in idle_by_step:
        optimizer.zero_grad()
        for number, p in enumerate(params):
            if number not in idle:
                (p * p * lib.tensor(rng.normal(size=tuple(p.shape))).to(p.dtype)).sum().backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
    return np.concatenate([p.detach().numpy() for p in params], axis=None)


@every_optimiser
@given(data=st.data(), idle=steps)
def test_the_steps_are_pytorchs(torch, name, data, idle):
    settings = data.draw(OPTIONS[name]), data.draw(OPTIONS[name])
    ours, theirs = (advance(lib, *make(lib, name, *settings), idle) for lib in (gg, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-10)


@every_optimiser
@given(data=st.data(), idle=steps, dtype=st.sampled_from([np.float32, np.float64]))
def test_a_run_resumed_from_a_file_is_the_same_to_the_bit(
    name, data, idle, dtype, tmp_path_factory
):
    path = tmp_path_factory.getbasetemp() / "optimiser.safetensors"
    params, optimizer = make(gg, name, data.draw(OPTIONS[name]), data.draw(OPTIONS[name]), dtype)
    advance(gg, params, optimizer, idle[:2])
    state = {"params": [p.detach().clone() for p in params], "optimizer": optimizer.state_dict()}
    expected = advance(gg, params, optimizer, idle[2:])
    gg.save(state, path)

    state = gg.load(path)
    params, optimizer = make(gg, name, {}, {}, dtype)
    for p, saved in zip(params, state["params"], strict=True):
        p.data = saved
    optimizer.load_state_dict(state["optimizer"])
    np.testing.assert_array_equal(advance(gg, params, optimizer, idle[2:]), expected, strict=True)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"momentum": 0.9, "dampening": 0.5}),
        ("Adam", {"amsgrad": True}),
        ("AdamW", {}),
        ("RMSprop", {"momentum": 0.5, "centered": True}),
    ],
)
def test_a_run_begun_in_pytorch_carries_on_here(torch, name, options):
    theirs, peer = make(torch, name, options, {})
    advance(torch, theirs, peer, [{2}, {3}])
    ours, optimizer = make(gg, name, {}, {})
    for p, other in zip(ours, theirs, strict=True):
        p.data = other.detach().numpy()
    state = copy.deepcopy(peer.state_dict())
    state["state"] = {n: {k: v.numpy() for k, v in s.items()} for n, s in state["state"].items()}
    optimizer.load_state_dict(state)
    expected = advance(torch, theirs, peer, [{1}, {2}])
    np.testing.assert_allclose(advance(gg, ours, optimizer, [{1}, {2}]), expected, rtol=1e-8)


@pytest.mark.parametrize("name", ["SGD", "RMSprop"])
def test_momentum_can_be_switched_on_during_a_run(torch, name):
    results = []
    for lib in gg, torch:
        params, optimizer = make(lib, name, {"dampening": 0.5} if name == "SGD" else {}, {})
        advance(lib, params, optimizer, [()] * 2)
        if lib is torch and name == "RMSprop":
            # PyTorch makes this buffer at the first step or never.
            for p in params:
                optimizer.state[p]["momentum_buffer"] = torch.zeros_like(p)
        optimizer.param_groups[0]["momentum"] = 0.9
        results.append(advance(lib, params, optimizer, [()] * 2))
    np.testing.assert_allclose(*results, rtol=1e-8)


@pytest.mark.parametrize("options", [{"lr": 0.8}, {"lr": 0.3, "max_iter": 3, "history_size": 2}])
def test_lbfgs_takes_pytorchs_steps_also_after_a_restart(torch, options, tmp_path):
    def path(lib):
        x, y = (lib.tensor(np.array(v), requires_grad=True) for v in ([1.0, -0.5], 0.3))
        optimizer, seen = lib.optim.LBFGS([x, y], **options), []

        def closure():
            optimizer.zero_grad()
            loss = (x * x).sum() * y.exp() + (x[0] - y).cosh() + y**4
            loss.backward()
            return loss

        for _ in range(3):
            seen += [optimizer.step(closure).item(), *x.tolist(), y.item()]
            lib.save(optimizer.state_dict(), tmp_path / "state")
            optimizer = lib.optim.LBFGS([x, y])
            optimizer.load_state_dict(lib.load(tmp_path / "state"))
        return seen

    np.testing.assert_allclose(path(gg), path(torch), rtol=1e-6, atol=1e-9)
