"""What `gg.watch` adds to a step of `convnet`, while it measures every step.

Run `python -m benchmarks.watching`.
"""

import statistics
import time
from contextlib import nullcontext

import glassgrad as gg
from benchmarks.workloads import convnet

ROUNDS, STEPS = 100, 10


def main():
    model, x, labels = convnet(gg.nn), gg.randn(64, 1, 28, 28), gg.randint(10, (64,))
    optimizer = gg.optim.Adam(model.parameters())

    def seconds(context):
        with context:
            start = time.perf_counter()
            for _ in range(STEPS):
                optimizer.zero_grad()
                gg.nn.functional.cross_entropy(model(x), labels).backward()
                optimizer.step()
            return time.perf_counter() - start

    ratios = [seconds(gg.watch(model)) / seconds(nullcontext()) for _ in range(ROUNDS)]
    print(f"watch adds {statistics.median(ratios) - 1:.1%}")


if __name__ == "__main__":
    main()
