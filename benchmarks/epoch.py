"""An epoch of `convnet` on Fashion-MNIST: `python -m benchmarks.epoch FOLDER [loop] [scaling]`.

`loop` needs PyTorch, and `scaling` needs `pip install mpi4py mpich`.
"""

import argparse
import statistics
import subprocess
import sys
import time

import glassgrad as gg
from benchmarks.accuracy import STANDARDISE
from benchmarks.peers import ONE_THREAD, environment
from benchmarks.speed import heading, show
from benchmarks.workloads import convnet
from glassgrad.data import DataLoader, FashionMNIST, Subset


def loop_over(batches, lib):
    model, criterion = convnet(lib.nn), lib.nn.CrossEntropyLoss()
    optimizer = lib.optim.Adam(model.parameters())

    def epoch():
        for x, y in batches:
            optimizer.zero_grad()
            criterion(model(x), y).backward()
            optimizer.step()

    return epoch


def bare(data, batch_size):
    """Only the steps: every batch is made beforehand."""
    return loop_over(list(DataLoader(data, batch_size, True, transform=STANDARDISE)), gg)


def fit(data, batch_size):
    """With the batches shuffled, gathered and standardised on the way, and accuracy scored."""
    model, batches = convnet(gg.nn), DataLoader(data, batch_size, True, transform=STANDARDISE)
    scores = {"loss": gg.nn.CrossEntropyLoss(), "metrics": ["accuracy"]}
    optimizer = gg.optim.Adam(model.parameters())
    return lambda: gg.fit(model, batches, optimizer=optimizer, epochs=1, progress=False, **scores)


def pytorch(data, batch_size):
    """Its DataLoader over tensors that are standardised beforehand, with nothing scored."""
    import torch

    x, y = data[:]
    tensors = torch.tensor(STANDARDISE(x).numpy().copy()), torch.tensor(y.numpy())
    batches = torch.utils.data.DataLoader(
        torch.utils.data.TensorDataset(*tensors), batch_size, True
    )
    return loop_over(batches, torch)


def time_here(options):
    make = {way.__name__: way for way in (bare, fit, pytorch)}[options.way]
    data = FashionMNIST(options.folder)
    make(Subset(data, range(20 * options.batch + options.images % options.batch)), options.batch)()
    epoch = make(Subset(data, range(options.images)), options.batch)
    start = time.perf_counter()
    epoch()
    if gg.training.rank() == 0:
        print(time.perf_counter() - start)


def medians(options, runs):
    """For each (way, batch size, launcher, settings), the median seconds over rounds in turn."""

    def seconds(way, batch, launcher, settings):
        command = [*launcher, sys.executable, "-m", "benchmarks.epoch", options.folder]
        command += [f"--way={way}", f"--batch={batch}", f"--images={options.images}"]
        return float(subprocess.check_output(command, env=environment(settings)))

    rounds = [[seconds(*run) for run in runs] for _ in range(options.rounds)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def loop(options):
    names = {"bare": "Bare steps", "fit": "`DataLoader` and `fit`", "pytorch": "PyTorch's loop"}
    times = medians(options, [(way, 64, [], {}) for way in names])
    heading("Epoch", "Seconds", "Against bare steps")
    for name, taken in zip(names.values(), times, strict=True):
        show(name, f"{taken:.2f}", f"{taken / times[0]:.2f}x")


def scaling(options):
    heading("Batch", "1 process", "2 processes", "Speed-up", "1 process, all cores")
    for batch in 64, 256:
        teams = [("fit", batch, ["mpiexec", "-n", count], ONE_THREAD) for count in "12"]
        one, two, threads = medians(options, [*teams, ("fit", batch, [], {})])
        show(str(batch), f"{one:.2f} s", f"{two:.2f} s", f"{one / two:.2f}x", f"{threads:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="of Fashion-MNIST's four files")
    parser.add_argument("parts", nargs="*", default=["loop", "scaling"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--images", type=int, default=60_000)
    parser.add_argument("--way", help=argparse.SUPPRESS)
    parser.add_argument("--batch", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.way:
        time_here(options)
    else:
        for part in options.parts:
            {"loop": loop, "scaling": scaling}[part](options)


if __name__ == "__main__":
    main()
