"""Overfitting, and three remedies: L2 weight decay, dropout and early stopping."""

import matplotlib.pyplot as plt
from common import SEEDS, accuracy, save, spread, train

import glassgrad as gg
from glassgrad import nn
from glassgrad.data import Digits, TensorDataset, random_split

REMEDIES = {
    "none": {},
    "L2": {"weight_decay": 0.01},
    "dropout": {"dropout": True},
    "early stopping": {"patience": 10},
}
digits, test = Digits(), Digits(train=False)


def few_and_flawed():
    """400 digits to learn from and 200 to validate, a fifth with a label drawn at random."""
    images, labels = digits[:]
    labels = gg.where(gg.rand(len(labels)) < 0.2, gg.randint(0, 10, labels.shape), labels)
    return random_split(TensorDataset(images, labels), [400, 200, len(labels) - 600])[:2]


def run(dropout=False, **options):
    data, val = few_and_flawed()
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.2 * dropout)),
        *(nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Dropout(0.5 * dropout)),
        nn.Linear(128, 10),
    )
    history = train(model, data, val, epochs=120, **options)
    return history, accuracy(model, data), accuracy(model, test)


figure, panels = plt.subplots(1, 4, figsize=(12, 2.8), sharex=True, sharey=True)
for panel, (name, options) in zip(panels, REMEDIES.items(), strict=True):
    runs = []
    for seed in SEEDS:
        gg.manual_seed(seed)
        runs.append(run(**options))
    histories, learned, tested = zip(*runs, strict=True)
    print(f"{name:15} training accuracy {spread(learned)}, test accuracy {spread(tested)}")
    for history in histories:
        epochs = range(1, history.epochs + 1)
        lines = panel.plot(epochs, history["loss"], "C0", epochs, history["val_loss"], "C1", lw=0.8)
    panel.set(title=name, xlabel="epoch")

panels[0].set_ylabel("loss")
panels[-1].legend(lines, ["training", "validation"])
save(figure, "overfitting.png")
