"""One PyTorch script under both libraries: `python -m benchmarks.ported FOLDER`.

`FOLDER` holds Fashion-MNIST's four gzipped files.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.peers import environment
from benchmarks.speed import heading, show

ROUNDS = 3
SCRIPT = Path(__file__).with_name("torchvision_script.py")
# How the script is started, and its number of workers.
WAYS = [(["-m", "glassgrad"], "0"), ([], "0"), ([], "2")]


def run(launcher, *arguments):
    command = [sys.executable, *launcher, SCRIPT, *arguments]
    return [*map(float, subprocess.check_output(command, env=environment()).split())]


def main(source):
    with tempfile.TemporaryDirectory() as folder:
        (raw := Path(folder, "FashionMNIST", "raw")).mkdir(parents=True)
        for path in Path(source).glob("*.gz"):
            (raw / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        heading("Transforms", "glassgrad", "PyTorch", "PyTorch, 2 workers", "Share of the faster")
        for kind in "plain", "augmented":
            rounds = [[run(way, folder, kind, n) for way, n in WAYS] for _ in range(ROUNDS)]
            seconds, losses = np.median(rounds, 0).T
            np.testing.assert_allclose(losses[1:], losses[0], rtol=0.1)
            show(kind, *[f"{s:.1f} s" for s in seconds], f"{seconds[0] / seconds[1:].min():.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
