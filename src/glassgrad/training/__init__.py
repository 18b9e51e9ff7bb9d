"""The usual training loop, ready made: `fit`, `evaluate` and `predict`."""

from glassgrad.training.fitting import fit
from glassgrad.training.history import History
from glassgrad.training.inference import evaluate, predict
from glassgrad.training.metrics import accuracy
from glassgrad.training.team import rank

__all__ = ["History", "accuracy", "evaluate", "fit", "predict", "rank"]
