"""Where PyTorch programs look for `data`."""

from glassgrad.imports import attributes_of
from glassgrad.utils import data

__all__ = ["data"]

__getattr__ = attributes_of(__name__)
