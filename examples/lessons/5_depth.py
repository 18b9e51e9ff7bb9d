"""Depth: what more layers do to accuracy, and to the gradients under sigmoid and ReLU."""

import matplotlib.pyplot as plt
import numpy as np
from common import SEEDS, accuracy, save, spread, train

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import Digits

DEPTHS = 0, 1, 2, 4, 8, 12
data, test = Digits(), Digits(train=False)


def network(depth, unit):
    """`depth` hidden layers of 64 units, with starting weights of the usual size for the unit."""
    layers = [nn.Flatten()]
    for _ in range(depth):
        dense = nn.Linear(64, 64)
        nn.init.kaiming_normal_(dense.weight, nonlinearity=unit.__name__.lower())
        layers += [dense, unit()]
    return nn.Sequential(*layers, nn.Linear(64, 10))


def gradient_sizes(model):
    """The norm of each dense layer's gradient before any training."""
    images, labels = data[:]
    nn.functional.cross_entropy(model(images), labels).backward()
    return [layer.weight.grad.norm().item() for layer in model if isinstance(layer, nn.Linear)]


figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
for unit in nn.ReLU, nn.Sigmoid:
    name, means = unit.__name__, []
    for depth in DEPTHS:
        scores, sizes = [], []
        for seed in SEEDS:
            gg.manual_seed(seed)
            model = network(depth, unit)
            sizes.append(gradient_sizes(model))
            with gg.watch(model) as record:
                train(model, data, epochs=30)
            scores.append(accuracy(model, test))
        print(f"{name:8} {depth:2} hidden layers: test accuracy {spread(scores)}")
        means.append(100 * np.mean(scores))
    print(f"{name:8} watch:", *record.findings or ["nothing looks wrong"])
    record.plot(f"depth_{name.lower()}.png")
    typical = np.median(sizes, 0)
    print(f"{name:8} the first layer's gradient is {typical[0] / typical[-1]:.1e} of the last's")
    left.plot(DEPTHS, means, marker="o", label=name)
    right.semilogy(range(1, len(typical) + 1), typical, marker="o")

left.set(xlabel="hidden layers", ylabel="test accuracy (%)", xticks=DEPTHS)
left.legend()
right.set(xlabel="layer of the deepest network", ylabel="norm of the first gradient")
save(figure, "depth.png")
