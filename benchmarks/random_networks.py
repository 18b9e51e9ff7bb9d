"""Networks drawn at random, so that speed is also measured where nothing was tuned."""

import math
import random

from benchmarks.workloads import Workload

KERNELS = [(1, 1), (2, 2), (3, 3), (3, 3), (4, 4), (5, 5), (7, 7), (1, 5), (7, 1), (3, 5)]
MOST_MULTIPLICATIONS = 4e9  # in one forward pass, to keep a run short


def _draw(rng):
    """Layers as (class name, arguments), the batch's shape, and the work that they do."""
    batch = round(2 ** rng.uniform(0, 9))
    shape = batch, rng.choice([1, 3, 3, 5]), rng.randint(15, 65), rng.randint(15, 65)
    _, channels, *sides = shape
    layers, work = [], 0

    def slide(size, stride, padding):
        sides[:] = [
            (n + 2 * p - k) // stride + 1 for n, k, p in zip(sides, size, padding, strict=True)
        ]

    for _ in range(rng.choice([0, 1, 2, 2, 3, 3, 4])):
        size, stride = rng.choice(KERNELS), rng.choice([1, 1, 1, 2, 2, 3])
        padding = tuple(k // 2 for k in size)
        filters, groups = rng.randint(5, 100), 1
        if layers and rng.random() < 0.4:
            groups = rng.choice([n for n in (2, 3, 4, channels, channels) if channels % n == 0])
            filters = channels if groups == channels else groups * -(-filters // groups)
        layers.append(("Conv2d", (channels, filters, size, stride, padding, 1, groups)))
        slide(size, stride, padding)
        work += batch * math.prod(sides) * math.prod(size) * channels * filters / groups
        channels = filters
        if rng.random() < 0.3 and batch * math.prod(sides) > 16:
            layers.append(("BatchNorm2d", (channels,)))
        layers.append((rng.choice(["ReLU", "ReLU", "LeakyReLU", "PReLU", "Tanh", "Sigmoid"]), ()))
        if rng.random() < 0.6 and min(sides) >= 6:
            size, stride, padding = rng.choice([(2, 2, 0), (3, 2, 0), (3, 2, 1), (3, 1, 1)])
            layers.append((rng.choice(["MaxPool2d", "AvgPool2d"]), (size, stride, padding)))
            slide((size, size), stride, (padding, padding))

    features = channels * math.prod(sides)
    layers.append(("Flatten", ()))
    for _ in range(rng.randint(1, 2)):
        width = rng.randint(30, max(30, min(1500, 4_000_000 // features)))
        layers += [("Linear", (features, width)), (rng.choice(["Sigmoid", "Tanh", "ReLU"]), ())]
        work += batch * features * width
        features = width
    return [*layers, ("Linear", (features, 10))], shape, work


def draw(seed, number):
    rng = random.Random(f"{seed} {number}")
    while True:
        layers, shape, work = _draw(rng)
        if work <= MOST_MULTIPLICATIONS:
            return layers, shape


def workload(seed, number):
    layers, shape = draw(seed, number)
    return Workload(lambda nn: nn.Sequential(*[getattr(nn, n)(*args) for n, args in layers]), shape)
