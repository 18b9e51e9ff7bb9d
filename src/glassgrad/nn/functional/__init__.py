"""The layers and losses as plain functions."""

import sys

from glassgrad.imports import attributes_of
from glassgrad.nn.functional.activations import (
    dropout,
    dropout2d,
    elu,
    gelu,
    leaky_relu,
    log_softmax,
    logsigmoid,
    prelu,
    relu,
    relu6,
    silu,
    softmax,
    softplus,
)
from glassgrad.nn.functional.attention import scaled_dot_product_attention
from glassgrad.nn.functional.classification import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    kl_div,
    nll_loss,
    one_hot,
)
from glassgrad.nn.functional.convolution import conv1d, conv2d, conv_transpose2d
from glassgrad.nn.functional.dense import embedding, linear
from glassgrad.nn.functional.normalization import batch_norm, group_norm, layer_norm, normalize
from glassgrad.nn.functional.padding import pad
from glassgrad.nn.functional.pooling import (
    adaptive_avg_pool2d,
    avg_pool2d,
    max_pool1d,
    max_pool2d,
    max_unpool2d,
)
from glassgrad.nn.functional.regression import (
    cosine_similarity,
    cosine_similarity_loss,
    huber_loss,
    l1_loss,
    log_cosh_loss,
    mape_loss,
    mse_loss,
    msle_loss,
    smooth_l1_loss,
)
from glassgrad.nn.functional.resizing import interpolate, pixel_shuffle
from glassgrad.observers.naming import mark_calls
from glassgrad.tensors.functions.elementwise import sigmoid, tanh

__all__ = [
    "adaptive_avg_pool2d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose2d",
    "cosine_similarity",
    "cosine_similarity_loss",
    "cross_entropy",
    "dropout",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "huber_loss",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_cosh_loss",
    "log_softmax",
    "logsigmoid",
    "mape_loss",
    "max_pool1d",
    "max_pool2d",
    "max_unpool2d",
    "mse_loss",
    "msle_loss",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pixel_shuffle",
    "prelu",
    "relu",
    "relu6",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "tanh",
]

__getattr__ = attributes_of(__name__)

# In its own module too, where pickle looks for it.
for _name in __all__:
    if (_home := globals()[_name].__module__).startswith(__name__) and _name != "relu":
        mark_calls(sys.modules[_home], [_name])
        globals()[_name] = getattr(sys.modules[_home], _name)
