"""CPU time to draw graphs of 15,000 ops and save them: python benchmarks/drawing.py [OPS]

The time covers `draw` and `save`, Graphviz included, and not the forward or backward pass.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import glassgrad as gg
from glassgrad import nn


def chain(ops):
    """One weight, used at every step."""
    x = w = gg.tensor(0.5, requires_grad=True, name="w")
    for _ in range(ops // 3):
        x = (x * w + 0.1).tanh()
    return x, None


def tangle(ops):
    """Scalar ops on earlier results picked at random, so that nothing repeats."""
    made = [gg.tensor(0.1 * i, requires_grad=True) for i in range(8)]
    for draw in gg.rand(ops).tolist():
        other = made[int(draw * len(made))]
        kind = int(draw * 1e4) % 3
        made.append(
            made[-1].tanh() if kind == 0 else made[-1] * other if kind == 1 else made[-1] - other
        )
    return made[-1], None


class Residual(nn.Module):
    def __init__(self):
        self.dense = nn.Linear(16, 16)

    def forward(self, x):
        return x + self.dense(x).tanh()


def residual(ops):
    model = nn.Sequential(*(Residual() for _ in range(ops // 3)))
    return model(gg.randn(8, 16)).mean(), model


def cpu_seconds():
    return sum(os.times()[:4])


def main(ops):
    print(f"{ops:,} ops, rendered by {'dot' if shutil.which('dot') else 'pygraphviz'}")
    for build in chain, tangle, residual:
        gg.manual_seed(0)
        loss, model = build(ops)
        loss.backward()
        for kind in "svg", "html":
            with tempfile.TemporaryDirectory() as folder:
                start = cpu_seconds()
                path = gg.draw(loss, model).save(Path(folder) / f"graph.{kind}")
                spent, size = cpu_seconds() - start, path.stat().st_size
            print(f"{build.__name__:9}{kind:5}{spent:6.2f} s {size / 1e3:8,.0f} kB")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 15_000)
