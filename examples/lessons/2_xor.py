"""XOR: no straight line separates it, but one hidden layer does, set by hand or learned."""

import matplotlib.pyplot as plt
import numpy as np
from common import SEEDS, save

import glassgrad as gg
from glassgrad import nn

x = gg.tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
y = gg.tensor([[0.0], [1.0], [1.0], [0.0]])


def learned(model):
    optimizer = gg.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(300):
        optimizer.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(x), y).backward()
        optimizer.step()
    return lambda points: model(points).sigmoid()


def by_hand(points):
    """The hidden units are AND and OR. The output is on for OR, unless AND is on too."""
    hidden = (points @ gg.ones(2, 2) + gg.tensor([-1.5, -0.5]) > 0).float()
    return (hidden @ gg.tensor([[-2.0], [1.0]]) - 0.5 > 0).float()


models = {
    "linear": lambda: learned(nn.Linear(2, 1)),
    "threshold units": lambda: by_hand,
    "learned network": lambda: learned(nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))),
}
side = np.linspace(-0.5, 1.5, 200, dtype=np.float32)
plane = gg.tensor(np.stack(np.meshgrid(side, side), -1).reshape(-1, 2))
figure, panels = plt.subplots(1, 3, figsize=(9, 2.8), layout="constrained")

for panel, (name, make) in zip(panels, models.items(), strict=True):
    solved = 0
    for seed in SEEDS:
        gg.manual_seed(seed)
        model = make()
        solved += (model(x) > 0.5).equal(y > 0.5)
    outputs = model(x).numpy().ravel().round(2)
    print(f"{name:16} solves XOR for {solved} of {len(SEEDS)} seeds; last outputs {outputs}")
    shades = {"cmap": "RdBu_r", "vmin": 0, "vmax": 1}
    region = panel.pcolormesh(side, side, model(plane).numpy().reshape(200, 200), **shades)
    panel.scatter(*x.numpy().T, c=y.numpy(), s=120, edgecolors="white", linewidths=2, **shades)
    panel.set(title=name, xticks=[0, 1], yticks=[0, 1], aspect=1)
figure.colorbar(region, label="output")
save(figure, "xor.png")
