"""What is timed. Each case gives a function to call, and the arrays that peers must agree on."""

import importlib
import math

import numpy as np

from benchmarks import op_families, random_networks
from benchmarks.workloads import WORKLOADS

SCALAR_OPS = 3000


def values(shape, seed):
    """The same numbers in every process: a weight, scaled by its fan-in, or a vector."""
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return noise * math.sqrt(1 / math.prod(shape[1:])) if shape[1:] else noise / 10


def batch(shape, classes):
    rng = np.random.default_rng(0)
    return rng.standard_normal(shape, np.float32), rng.integers(classes, size=shape[0])


def _prepare(library, build, x):
    lib = importlib.import_module(library.split()[0])
    model = build(lib.nn)
    # Norm layers and PReLU start alike in both libraries.
    drawn = [m for m in model.modules() if isinstance(m, lib.nn.Linear | lib.nn.Conv2d)]
    with lib.no_grad():
        for seed, p in enumerate(p for layer in drawn for p in layer.parameters()):
            p.copy_(lib.tensor(values(tuple(p.shape), seed)))
    x = lib.tensor(x)
    if library == "torch at its best" and x.ndim == 4:
        model = model.to(memory_format=lib.channels_last)
        x = x.contiguous(memory_format=lib.channels_last)
    return lib, model, x


def step(library, name, batch_size=None):
    """zero_grad, forward, cross-entropy, backward and Adam."""
    build, shape, classes = (
        WORKLOADS[name] if name in WORKLOADS else random_networks.workload(*name)
    )
    x, labels = batch((batch_size or shape[0], *shape[1:]), classes)
    if library in ("jax", "mygrad"):
        return getattr(importlib.import_module("benchmarks.other_peers"), library)(name, x, labels)
    lib, model, x = _prepare(library, build, x)
    labels, loss_of = lib.tensor(labels), lib.nn.functional.cross_entropy
    fused = {"fused": True} if library == "torch at its best" else {}
    optimizer = lib.optim.Adam(model.parameters(), **fused)

    def run():
        optimizer.zero_grad()
        loss_of(model(x), labels).backward()
        optimizer.step()

    # The libraries draw different masks, so they are compared without dropout.
    for module in model.modules():
        if isinstance(module, lib.nn.Dropout):
            module.eval()
    loss = loss_of(model(x), labels)
    loss.backward()
    model.train()
    grads = np.concatenate([p.grad.numpy() for p in model.parameters()], axis=None)
    return run, [loss.detach().numpy(), grads]


def inference(library, batch_size):
    from examples.resnet import resnet18

    lib, model, x = _prepare(library, resnet18, batch((batch_size, 3, 224, 224), 1)[0])
    model.eval()

    def run():
        with lib.inference_mode():
            return model(x)

    return run, [run().numpy()]


def op(library, *which):
    return op_families.case(importlib.import_module(library.split()[0]), *which)


def scalars(library):
    """A long expression of single numbers, forward and backward."""
    if library == "micrograd":
        import sys

        from micrograd.engine import Value as number

        sys.setrecursionlimit(10 * SCALAR_OPS)
    else:
        lib = importlib.import_module(library.split()[0])

        def number(value):
            return lib.tensor(value, requires_grad=True)

    def run():
        x, w, b = number(0.5), number(0.9), number(0.1)
        for _ in range(SCALAR_OPS // 3):
            x = (x * w + b).relu()
        x.backward()
        return x.data, w.grad, b.grad

    return run, [np.array([float(value) for value in run()])]
