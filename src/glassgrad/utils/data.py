"""`glassgrad.data`, under the name that it has in PyTorch."""

from glassgrad.data import *  # noqa: F403
