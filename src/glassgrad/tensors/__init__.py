"""`Tensor`, and the functions that are also its methods. They check arguments and call ops."""

from glassgrad.tensors.tensor import Tensor

__all__ = ["Tensor"]
