"""Where PyTorch programs look for `data`."""

from glassgrad.utils import data

__all__ = ["data"]
