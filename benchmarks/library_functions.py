"""PyTorch's and JAX's own differentiable functions, each with the inputs that it takes.

An entry maps a name to `(function, *strategies)`. Every shape is fixed, as JAX compiles each one.
"""

from functools import partial, reduce

import numpy as np

from glassgrad.testing import tensors

VECTOR, MATRIX, SQUARE = tensors((3,)), tensors((2, 3)), tensors((3, 3))
IMAGE, FILTERS = tensors((1, 2, 3, 4)), tensors((2, 2, 2, 2))
POSITIVE = tensors((3,), min_value=0)
FRACTION = tensors((3,), min_value=0, max_value=1)
WITHIN_ONE = tensors((3,), min_value=-1, max_value=1)
LABELS, ROWS = np.array([2, 0]), np.array([1, 1, 0])


def table_of(library, groups, **composed):
    """`groups` are `(names, *strategies)` for functions that take those arguments as they are."""
    table = {}
    for names, *strategies in groups:
        for name in names.split():
            table[name] = (reduce(getattr, name.split("."), library), *strategies)
    return table | composed


def within(module, names):
    return " ".join(f"{module}.{name}" for name in names.split())


def of_torch():
    import torch
    import torch.nn.functional as F

    nn, special, linalg = (partial(within, m) for m in ("nn.functional", "special", "linalg"))

    def definite(f):
        return lambda x: f(x @ x.T + torch.eye(3)), SQUARE

    groups = [
        ("abs neg exp exp2 expm1 sin cos tan sinh cosh tanh atan asinh sigmoid erf erfc", VECTOR),
        ("sinc square reciprocal frac deg2rad lgamma digamma i0 relu nan_to_num", VECTOR),
        ("log log2 log10 log1p sqrt rsqrt acosh " + special("entr"), POSITIVE),
        ("asin acos atanh erfinv", WITHIN_ONE),
        ("logit " + special("ndtri"), FRACTION),
        (special("erfcx ndtr log_ndtr i0e i1 i1e"), VECTOR),
        (nn("relu6 elu selu celu leaky_relu gelu silu mish softplus softsign logsigmoid"), VECTOR),
        (nn("hardtanh hardsigmoid hardswish hardshrink softshrink tanhshrink"), VECTOR),
        ("add sub mul div maximum minimum fmax fmin atan2 hypot copysign fmod", VECTOR, VECTOR),
        ("remainder logaddexp logaddexp2 dot outer dist " + linalg("cross"), VECTOR, VECTOR),
        ("pow", POSITIVE, VECTOR),
        ("xlogy " + special("xlog1py"), VECTOR, POSITIVE),
        ("lerp addcmul addcdiv clamp", VECTOR, VECTOR, VECTOR),
        ("sum mean prod max min median var std norm amax amin sort diff trapezoid", MATRIX),
        ("cov corrcoef tril trace " + nn("normalize glu pdist"), tensors((2, 4))),
        ("cumsum cumprod cummax cummin logcumsumexp logsumexp softmax log_softmax", MATRIX, 1),
        ("topk kthvalue", VECTOR, 2),
        ("quantile", VECTOR, 0.3),
        ("renorm", MATRIX, 2, 0, 1.0),
        ("matmul " + linalg("solve"), SQUARE, VECTOR),
        ("cdist kron " + nn("linear cosine_similarity pairwise_distance"), MATRIX, MATRIX),
        (linalg("det slogdet inv pinv svdvals vector_norm matrix_norm"), SQUARE),
        (linalg("matrix_exp"), tensors((2, 2), min_value=-3, max_value=3)),
        (nn("mse_loss l1_loss smooth_l1_loss huber_loss"), VECTOR, VECTOR),
        (nn("binary_cross_entropy"), FRACTION, FRACTION),
        (nn("binary_cross_entropy_with_logits poisson_nll_loss"), VECTOR, FRACTION),
        (nn("gaussian_nll_loss"), VECTOR, VECTOR, tensors((3,), min_value=0.1)),
        (nn("cross_entropy nll_loss multi_margin_loss"), MATRIX, LABELS),
        (nn("triplet_margin_loss scaled_dot_product_attention"), MATRIX, MATRIX, MATRIX),
        (nn("prelu"), MATRIX, VECTOR),
        (nn("conv2d conv_transpose2d"), IMAGE, FILTERS),
        (nn("max_pool2d avg_pool2d adaptive_avg_pool2d adaptive_max_pool2d unfold"), IMAGE, 2),
        (nn("group_norm local_response_norm"), IMAGE, 2),
        (nn("lp_pool2d"), IMAGE, 2, 2),
        (nn("instance_norm dropout"), IMAGE),
        (nn("layer_norm rms_norm"), MATRIX, (3,)),
    ]
    return table_of(
        torch,
        groups,
        cholesky=definite(torch.linalg.cholesky),
        eigvalsh=definite(torch.linalg.eigvalsh),
        index=(lambda x, rows: x[rows], MATRIX, ROWS),
        batch_norm=(lambda x: F.batch_norm(x, None, None, training=True), MATRIX),
        bicubic=(lambda x: F.interpolate(x, (4, 3), mode="bicubic"), IMAGE),
        reflect=(lambda x: F.pad(x, (2, 1), "reflect"), MATRIX),
        kl_div=(lambda x, y: F.kl_div(x, y, reduction="sum"), VECTOR, FRACTION),
    )


def of_jax():
    import jax
    import jax.scipy.special

    modules = "numpy", "nn", "lax", "scipy.special", "numpy.linalg"
    numpy, nn, lax, special, linalg = (partial(within, module) for module in modules)

    def definite(f):
        return lambda x: f(x @ x.T + np.eye(3)), SQUARE

    groups = [
        (numpy("abs negative exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh"), VECTOR),
        (numpy("sinc square reciprocal cbrt deg2rad i0 nan_to_num"), VECTOR),
        (numpy("log log2 log10 log1p sqrt arccosh"), POSITIVE),
        (f"{lax('rsqrt')} {special('entr exp1 spence')}", POSITIVE),
        (f"{numpy('arcsin arccos arctanh')} {special('erfinv')}", WITHIN_ONE),
        (special("logit ndtri"), FRACTION),
        (special("erf erfc gammaln digamma gamma ndtr log_ndtr i0e i1 i1e expit"), VECTOR),
        (nn("relu relu6 elu selu celu leaky_relu gelu silu mish softplus soft_sign"), VECTOR),
        (nn("sigmoid log_sigmoid hard_tanh hard_sigmoid hard_silu squareplus"), VECTOR),
        (nn("sparse_plus sparse_sigmoid softmax log_softmax logsumexp standardize"), VECTOR),
        (numpy("add subtract multiply divide maximum minimum fmax fmin arctan2"), VECTOR, VECTOR),
        (numpy("hypot copysign fmod remainder logaddexp logaddexp2 dot outer"), VECTOR, VECTOR),
        (numpy("cross convolve polyval kron"), VECTOR, VECTOR),
        (f"{numpy('power')} {special('xlogy xlog1py')}", POSITIVE, POSITIVE),
        (special("rel_entr kl_div betaln"), POSITIVE, POSITIVE),
        (numpy("clip"), VECTOR, VECTOR, VECTOR),
        (numpy("sum mean prod max min median var std sort diff trapezoid ptp"), MATRIX),
        (numpy("cumsum cumprod cov corrcoef tril trace"), MATRIX),
        (lax("cummax cummin cumlogsumexp"), VECTOR),
        (lax("top_k"), VECTOR, 2),
        (numpy("quantile"), VECTOR, 0.3),
        (nn("glu"), tensors((4,))),
        (f"{numpy('matmul')} {linalg('solve')}", SQUARE, VECTOR),
        (linalg("det slogdet inv pinv svdvals norm"), SQUARE),
        (lax("conv"), IMAGE, FILTERS, (1, 2), "SAME"),
    ]
    table = table_of(
        jax,
        groups,
        cholesky=definite(jax.numpy.linalg.cholesky),
        eigvalsh=definite(jax.numpy.linalg.eigvalsh),
        index=(lambda x, rows: x[rows], MATRIX, ROWS),
        bicubic=(lambda x: jax.image.resize(x, (3, 4), "bicubic"), MATRIX),
        reflect=(lambda x: jax.numpy.pad(x, 2, "reflect"), VECTOR),
    )

    def jitted(function, *given):
        """Several times as quick to check. What is no array is a setting."""
        settings = [at for at, x in enumerate(given) if isinstance(x, int | float | str | tuple)]
        return jax.jit(function, static_argnums=settings), *given

    return {name: jitted(*entry) for name, entry in table.items()}
