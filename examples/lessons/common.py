"""What the lessons share: their one option, and how they train and report."""

import argparse
import sys

import numpy as np

import glassgrad as gg

parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
parser.add_argument("--quick", action="store_true", help="fewer seeds and epochs")
QUICK = parser.parse_args().quick
SEEDS = range(1 if QUICK else 5)
gg.manual_seed(0)


def train(model, data, val=None, *, epochs, loss=None, lr=3e-3, weight_decay=0, **options):
    """`gg.fit` with Adam, in silence, on cross-entropy unless told otherwise."""
    return gg.fit(
        model,
        data,
        val,
        loss=loss or gg.nn.CrossEntropyLoss(),
        optimizer=gg.optim.Adam(model.parameters(), lr, weight_decay=weight_decay),
        epochs=min(epochs, 3) if QUICK else epochs,
        progress=False,
        **options,
    )


def accuracy(model, data):
    scores = gg.evaluate(model, data, loss=gg.nn.CrossEntropyLoss(), metrics=["accuracy"])
    return scores["accuracy"]


def spread(shares):
    """The mean over the seeds, with the lowest and the highest."""
    return f"{np.mean(shares):6.1%} ({min(shares):.1%} to {max(shares):.1%})"


def save(figure, name):
    figure.savefig(name, dpi=90, bbox_inches="tight")
    print("Picture:", name)
