"""The layers and losses as plain functions."""

from glassgrad.nn.functional.activations import (
    dropout,
    dropout2d,
    elu,
    gelu,
    leaky_relu,
    logsigmoid,
    prelu,
    relu,
    silu,
    softplus,
)
from glassgrad.nn.functional.classification import cross_entropy
from glassgrad.nn.functional.convolution import conv1d, conv2d, conv_transpose2d
from glassgrad.nn.functional.dense import embedding, linear
from glassgrad.nn.functional.normalization import batch_norm, layer_norm
from glassgrad.nn.functional.pooling import adaptive_avg_pool2d, avg_pool2d, max_pool2d
from glassgrad.tensors.pointwise import sigmoid, tanh
from glassgrad.tensors.reducing import log_softmax, softmax

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "max_pool2d",
    "prelu",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]
