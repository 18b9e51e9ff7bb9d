"""Test accuracy on Fashion-MNIST: `python -m benchmarks.accuracy FOLDER [RUN ...]`.

The test set is scored once a run, after training has ended.
"""

import argparse

import glassgrad as gg
from benchmarks.workloads import convnet
from glassgrad import nn
from glassgrad.data import DataLoader, FashionMNIST, Normalize, random_split

SCORES = {"loss": nn.CrossEntropyLoss(), "metrics": ["accuracy"]}
STANDARDISE = Normalize(0.2860, 0.3530)  # The mean and deviation of the training set's pixels.


def batches(data, shuffle=False):
    return DataLoader(data, 64, shuffle, transform=STANDARDISE)


def ten_epochs(data):
    model = convnet(nn)
    optimizer = gg.optim.Adam(model.parameters(), lr=1e-3)
    gg.fit(model, batches(data, shuffle=True), optimizer=optimizer, epochs=10, **SCORES)
    return model


def early_stopping(data):
    train, val = random_split(data, [55_000, 5_000])
    layers = []
    for before, width, dropout in (1, 32, 0.1), (32, 64, 0.25):
        layers += [nn.Conv2d(before, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers += [nn.MaxPool2d(2), nn.Dropout(dropout)]
    layers += [nn.Flatten(), nn.Linear(3136, 256), nn.BatchNorm1d(256), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Dropout(0.4), nn.Linear(256, 10))
    optimizer = gg.optim.AdamW(model.parameters(), lr=2e-3, weight_decay=0.05)
    gg.fit(
        model,
        batches(train, shuffle=True),
        batches(val),
        loss=nn.CrossEntropyLoss(label_smoothing=0.1),
        optimizer=optimizer,
        scheduler=gg.optim.lr_scheduler.CosineAnnealingLR(optimizer, 25),
        epochs=25,
        patience=6,
        metrics=["accuracy"],
    )
    return model


RUNS = {run.__name__: run for run in (ten_epochs, early_stopping)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="of Fashion-MNIST's four files")
    parser.add_argument("runs", nargs="*", default=RUNS, help=f"some of: {', '.join(RUNS)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    options = parser.parse_args()
    train, test = (FashionMNIST(options.folder, part) for part in (True, False))
    for name in options.runs:
        for seed in options.seeds:
            gg.manual_seed(seed)
            scores = gg.evaluate(RUNS[name](train), batches(test), **SCORES)
            print(f"{name}, seed {seed}: test accuracy {scores['accuracy']:.2%}", flush=True)


if __name__ == "__main__":
    main()
