"""Batches of a single example, which batch norm cannot standardise."""

import numpy as np

from glassgrad.data import DataLoader
from glassgrad.geometry import Array
from glassgrad.nn import Module
from glassgrad.nn.normalization import _BatchNorm
from glassgrad.training.streams import rehearsal


def inputs_of(batch: object) -> list[object]:
    """All parts of a batch but its target, if it has one."""
    parts = list(batch) if isinstance(batch, tuple | list) else [batch]
    return parts[:-1] or parts


def needing_batches(model: Module) -> list[Module]:
    """The batch norms that, in their present mode, use the statistics of the batch."""
    norms = (layer for layer in model.modules() if isinstance(layer, _BatchNorm))
    return [norm for norm in norms if norm.training or norm.running_mean is None]


def joined_if_needed(plan: list[Array], model: Module, loader: DataLoader) -> list[Array]:
    """`plan`, with a lone last example moved to the batch before if the model cannot take it."""
    if len(plan) < 2 or not len(plan[-1]) == 1 < len(plan[-2]):
        return plan
    if not (norms := needing_batches(model)):
        return plan
    # Maps of several pixels are enough for batch norm, and only a trial shows their size. The
    # other layers are in eval() mode for it, so that none takes it for a step of training.
    with rehearsal(model=model, loader=loader), model._evaluating():
        for norm in norms:
            norm.training = True
        try:
            model(*inputs_of(loader._load(plan[-1])))
        except Exception as error:  # A model need not work in eval() mode to be trained.
            if isinstance(error, ValueError):
                return [*plan[:-2], np.concatenate(plan[-2:])]
    return plan
