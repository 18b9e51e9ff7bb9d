"""Optimisers and learning-rate schedules."""

from glassgrad.imports import attributes_of
from glassgrad.optim import lr_scheduler
from glassgrad.optim.algorithms import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop
from glassgrad.optim.lbfgs import LBFGS
from glassgrad.optim.optimizer import Optimizer

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "lr_scheduler",
]

__getattr__ = attributes_of(__name__)
