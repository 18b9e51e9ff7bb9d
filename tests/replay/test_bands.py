"""Steps that are fused in bands give what they give one by one."""

from unittest import mock

import pytest

import glassgrad as gg
from benchmarks import cases, random_networks
from glassgrad.replay.program import arena, bands
from tests.replay.replays import assert_close, recorded


@pytest.mark.parametrize("number", range(6))
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.slow
def test_random_networks_get_the_same_gradients(number, threads, monkeypatch, request):
    before = gg.get_num_threads()
    request.addfinalizer(lambda: gg.set_num_threads(before))
    gg.set_num_threads(threads)
    monkeypatch.setattr(bands, "LEAST_BYTES", 0)
    work = random_networks.workload(1, number)
    x, labels = map(gg.tensor, cases.batch((11, *work.shape[1:]), work.classes))
    model = work.build(gg.nn)

    def step():
        gg.manual_seed(0)
        model.zero_grad()
        work.loss(gg, model, x, labels).backward()
        return gg.cat([p.grad.flatten() for p in model.parameters()])

    expected = step()
    with mock.patch.object(bands, "_Launch", wraps=bands._Launch) as launches:
        replay = recorded(step)
    assert launches.call_count
    scale = expected.abs().max()
    assert_close((actual := replay()) / scale, expected / scale, 3)
    assert replay().equal(actual)


def test_buffers_share_memory_only_if_they_are_never_alive_together():
    rng = gg.Generator().manual_seed(0).numpy
    spans = [sorted(rng.integers(60, size=2)) for _ in range(80)]
    buffers = [arena.Lifetime(rng.integers(1, 5000), *span) for span in spans]
    starts, size = arena.place(buffers)
    for now in range(60):
        alive = [
            (at, at + x.size) for at, x in zip(starts, buffers, strict=True) if x[1] <= now <= x[2]
        ]
        ends = [end for pair in sorted(alive) for end in pair]
        assert [*ends, size] == sorted([*ends, size])
    assert size < sum(x.size for x in buffers)
