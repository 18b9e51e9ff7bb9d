"""What only a new process shows: compiling, the cache, other CPUs, and what gets imported."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import glassgrad

ROOT = Path(__file__).parents[2]
RELU = "import glassgrad as gg; print(gg.full((100_000,), -2.0).relu().sum().item())"


def start(*arguments, **settings):
    return subprocess.Popen(
        [sys.executable, *arguments],
        env=os.environ | {key: str(value) for key, value in settings.items()},
        cwd=ROOT,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process):
    out, errors = process.communicate()
    assert process.returncode == 0, out + errors
    return out.strip(), errors.splitlines()


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with nothing cached."""
    skip = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(glassgrad.__file__).parent, tmp_path / "glassgrad", ignore=skip)


def test_compiling_is_announced_once_cached_and_redone_after_an_edit_elsewhere(installed):
    def run():
        return start("-c", RELU, PYTHONPATH=installed.parent, NUMBA_CACHE_DIR=installed.parent)

    together = [finish(process) for process in [run(), run()]]
    assert [out for out, _ in together] == ["0.0", "0.0"]
    assert max(len(errors) for _, errors in together) == 1
    assert finish(run()) == ("0.0", [])

    formula = installed / "ops" / "activations.py"
    formula.write_text(
        formula.read_text("utf-8").replace("maximum(x, 0)", "maximum(x, -1.0)"), "utf-8"
    )
    assert finish(run())[0] == "-100000.0"


def test_kernels_run_where_no_folder_is_writable(installed, tmp_path):
    # Files stand where the folders would be made, which stops root as well.
    for room in "codegen", "runtime", "library":
        blocked = installed / "kernels" / room / "__pycache__"
        blocked.touch()
    settings = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], blocked)
    out, errors = finish(start("-c", RELU, PYTHONPATH=tmp_path, **settings))
    assert (out, len(errors)) == ("0.0", 1)
    assert not list(tmp_path.rglob("*.kernel"))


def zeroed(data):
    return data[: len(data) // 3] + bytes(512) + data[len(data) // 3 + 512 :]


@pytest.mark.slow
def test_a_damaged_cache_is_compiled_again_once(tmp_path):
    def run():
        out, errors = finish(start("-c", RELU, NUMBA_CACHE_DIR=tmp_path))
        assert out == "0.0"
        return len(errors)

    assert run() == 1
    for damage in zeroed, lambda data: b"", lambda data: data[:-1]:
        for path in filter(Path.is_file, tmp_path.rglob("*")):
            path.write_bytes(damage(path.read_bytes()))
        assert (run(), run()) == (1, 0)


@pytest.mark.parametrize(
    "breakage",
    [
        "sys.path.insert(0, sys.argv[1])",
        "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'",
        "from numba.core.ccallback import CFunc; del CFunc.compile",
    ],
    ids=["cannot be imported", "switched off", "cannot compile"],
)
def test_a_numba_that_does_not_work_gives_one_warning_and_then_numpy(tmp_path, breakage):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs an older NumPy')")
    step = "from benchmarks.cases import step; step('glassgrad', 'lenet')[0]()"
    out, errors = finish(start("-c", f"import sys; {breakage}; {RELU}; {step}", tmp_path))
    assert out == "0.0"
    assert "".join(errors).count("RuntimeWarning: Numba does not work") == 1


def test_kernels_run_where_no_thread_can_start():
    refuse = "import threading\ndef refuse(_): raise RuntimeError\nthreading.Thread.start = refuse"
    assert finish(start("-c", f"{refuse}\n{RELU}"))[0] == "0.0"


def test_a_tiny_graph_loads_nothing_heavy():
    program = """
import sys
import glassgrad as gg
from benchmarks.cases import step
step("glassgrad", "xor")[0]()
print(*{"numba", "graphviz", "hypothesis", "safetensors", "tqdm", "matplotlib"} & set(sys.modules))
"""
    assert finish(start("-c", program))[0] == ""


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_no_more_threads_start_than_there_are_permitted_cores():
    pin = "import os, threading; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"
    out, _ = finish(start("-c", f"{pin}; {RELU}; print(threading.active_count())"))
    assert out.split() == ["0.0", "1"]


def test_a_cnn_has_the_right_gradients_on_the_narrowest_cpu():
    """`.ci/platforms cpus` runs the kernels' own tests so, which takes minutes."""
    program = """
import sys
import glassgrad as gg
from glassgrad import nn
from glassgrad.kernels import dispatch
gg.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 9, 3), nn.Tanh(), nn.Flatten(), nn.Linear(9 * 11 * 13, 7))
x, found = gg.randn(19, 3, 13, 15), []
for dispatch.threshold in dispatch.threshold, sys.maxsize:
    grads = gg.autograd.grad(model(x).square().mean(), list(model.parameters()))
    found.append(gg.cat([grad.flatten() for grad in grads]))
print("numba" in sys.modules, gg.allclose(*found, atol=1e-5))
"""
    narrowest = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    assert finish(start("-W", "error", "-c", program, **narrowest))[0] == "True True"
