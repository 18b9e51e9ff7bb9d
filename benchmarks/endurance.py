"""Memory over 10,000 `convnet` steps of changing batch sizes: `python -m benchmarks.endurance`."""

import gc
import random
import resource
from pathlib import Path

import glassgrad as gg
from benchmarks.speed import heading, show
from benchmarks.workloads import convnet


def megabytes():
    """The process's resident memory, on Linux."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main():
    model, sizes = convnet(gg.nn), random.Random(0)
    optimizer = gg.optim.Adam(model.parameters())
    images, labels = gg.randn(128, 1, 28, 28), gg.randint(10, (128,))
    gc.disable()
    heading("Steps", "Memory")
    for step in range(1, 10_001):
        size = sizes.randint(1, 128)
        optimizer.zero_grad()
        gg.nn.functional.cross_entropy(model(images[:size]), labels[:size]).backward()
        optimizer.step()
        if step in (100, 1000, 2000, 5000, 10_000):
            show(f"{step:,}", f"{megabytes():.0f} MB")


if __name__ == "__main__":
    main()
