"""Timing cases in one process for each library, in turn, and checking that the results agree."""

import os
import pickle
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks import cases

SETTINGS = {
    "torch at its best": {
        "MALLOC_MMAP_THRESHOLD_": "4000000000",
        "MALLOC_TRIM_THRESHOLD_": "4000000000",
    },
    "glassgrad without fast": {"GLASSGRAD_FAST": "0"},
}
# ONNX Runtime may have no build for the Python that glassgrad needs.
ONNX_PYTHON = os.environ.get("ONNX_PYTHON", sys.executable)
ONE_THREAD = {"OMP_NUM_THREADS": "1"}
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
}

# A rounding error that flips one ReLU or pooling window changes a gradient by about 1e-3.
TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 1e-2


def environment(*settings):
    """Without the variables that hold OpenBLAS to an older CPU."""
    usual = {key: value for key, value in os.environ.items() if not key.startswith("OPENBLAS_")}
    return usual | {key: value for each in settings for key, value in each.items()}


def median_seconds(run, seconds):
    for duration in seconds / 3, seconds:  # the first pass warms up
        times, end = [], time.perf_counter() + duration
        while len(times) < 3 or time.perf_counter() < end:
            start = time.perf_counter()
            run()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def _work(library, chosen, seconds):
    results = []
    for kind, *args in chosen:
        run, outputs = getattr(cases, kind)(library, *args)
        results.append((median_seconds(run, seconds), outputs))
    return results, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def measure(library, chosen, seconds, settings=()):
    """In a new process: each case's time and results, and the peak memory in bytes."""
    python = ONNX_PYTHON if library == "onnxruntime" else sys.executable
    # Through a shell that forks, since a process inherits the peak memory of the one it replaces.
    done = subprocess.run(
        ["sh", "-c", '"$0" -m benchmarks.peers; exit $?', python],
        input=pickle.dumps((library, chosen, seconds)),
        stdout=subprocess.PIPE,
        env=environment(SETTINGS.get(library, {}), dict(settings)),
        cwd=Path(__file__).parent.parent,
        check=True,
    )
    return pickle.loads(done.stdout)


def _check(case, library, ours, theirs):
    for position, (a, b) in enumerate(zip(ours, theirs, strict=True)):
        error = np.linalg.norm(a - b) / np.linalg.norm(b)
        if not error <= (GRADIENT_TOLERANCE if case[0] == "step" and position else TOLERANCE):
            raise AssertionError(f"{case}: result {position} is {error:.1e} from {library}'s")


def compare(libraries, chosen, seconds=1.0, rounds=3, settings=()):
    """Each case's median time in each library. The first library is checked against the rest."""
    times = []
    for _ in range(rounds):
        results = [measure(library, chosen, seconds, settings)[0] for library in libraries]
        for library, theirs in zip(libraries[1:], results[1:], strict=True):
            for case, (_, a), (_, b) in zip(chosen, results[0], theirs, strict=True):
                _check(case, library, a, b)
        times.append([[taken for taken, _ in each] for each in results])
    return np.median(times, axis=0).T


if __name__ == "__main__":
    pickle.dump(_work(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
