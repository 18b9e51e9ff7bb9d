"""`glassgrad.data`, under the name that it has in PyTorch."""

from glassgrad.data import *  # noqa: F403
from glassgrad.data import __all__ as __all__
from glassgrad.imports import attributes_of

__getattr__ = attributes_of(__name__)
