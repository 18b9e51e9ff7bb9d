"""Optimisers and learning-rate schedules."""

from glassgrad.optim import lr_scheduler
from glassgrad.optim.algorithms import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop
from glassgrad.optim.optimizer import Optimizer

__all__ = ["SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
