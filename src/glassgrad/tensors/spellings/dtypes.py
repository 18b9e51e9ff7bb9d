"""The dtypes. They are NumPy's own, under PyTorch's names."""

from typing import Any

import numpy as np
from numpy import finfo, iinfo

from glassgrad.geometry import DType
from glassgrad.tensors.core.tensor import Tensor
from glassgrad.tensors.functions.creation import zeros

__all__ = [
    "BoolTensor", "ByteTensor", "DoubleTensor", "FloatTensor", "IntTensor", "LongTensor", "bool",
    "double", "dtype", "finfo", "float", "float16", "float32", "float64", "half", "iinfo", "int",
    "int8", "int16", "int32", "int64", "long", "short", "uint8",
]  # fmt: skip

dtype = np.dtype
bool = np.dtype(np.bool_)
uint8 = np.dtype(np.uint8)
int8 = np.dtype(np.int8)
int16 = short = np.dtype(np.int16)
int32 = int = np.dtype(np.int32)
int64 = long = np.dtype(np.int64)
float16 = half = np.dtype(np.float16)
float32 = float = np.dtype(np.float32)
float64 = double = np.dtype(np.float64)


class Typed:
    """Makes tensors of one dtype from data, or zeros from sizes. It can stand for the dtype."""

    def __init__(self, dtype: DType) -> None:
        self.dtype = dtype

    def __call__(self, *data: Any) -> Tensor:
        sizes = all(map(np.isscalar, data))
        return zeros(data or 0, dtype=self.dtype) if sizes else Tensor(*data, dtype=self.dtype)


BoolTensor, ByteTensor, IntTensor, LongTensor = map(Typed, (bool, uint8, int32, int64))
FloatTensor, DoubleTensor = Typed(float32), Typed(float64)
