"""Stands in for torchvision: `from glassgrad.vision import datasets, transforms`."""

from glassgrad.extras import require
from glassgrad.imports import attributes_of

require("PIL", "data")

from glassgrad.vision import datasets, transforms, utils  # noqa: E402

__all__ = ["datasets", "transforms", "utils"]
__getattr__ = attributes_of(__name__)
