"""`Tensor` and its functions, in three rooms: `core`, `functions` and `spellings`."""

from glassgrad.tensors.core.tensor import Tensor
from glassgrad.tensors.spellings import methods

methods.define()

__all__ = ["Tensor"]
