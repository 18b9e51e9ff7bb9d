"""Optimisers and learning-rate schedules."""

from glassgrad.optim import lr_scheduler
from glassgrad.optim.algorithms import SGD, Adam, AdamW, RMSprop
from glassgrad.optim.optimizer import Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "RMSprop", "lr_scheduler"]
