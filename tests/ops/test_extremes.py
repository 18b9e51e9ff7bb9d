"""What the sweep of precision cannot show: exact zeros, long sums, and gradients in float64."""

import math
from fractions import Fraction

import numpy as np
import pytest

import glassgrad as gg
import glassgrad.nn.functional as F
from glassgrad import nn

FLOATS = [np.float16, np.float32, np.float64]
every_float = pytest.mark.parametrize("dtype", FLOATS)
wide_floats = pytest.mark.parametrize("dtype", FLOATS[1:])
# Copies of a row: one, and enough for the kernels.
both_sizes = pytest.mark.parametrize("copies", [1, 9000])


def value_and_grad(function, values, dtype, copies=1):
    """Of a function of the rows of a matrix whose every row is `values`. Only the last is given."""
    x = gg.tensor(np.tile(np.array(values, dtype), (copies, 1)), requires_grad=True)
    out = function(x)
    out.backward(gg.ones_like(out))
    return out.numpy()[-1], x.grad.numpy()[-1]


def close(found, wanted, dtype, roundings=8):
    np.testing.assert_allclose(found, wanted, rtol=roundings * float(np.finfo(dtype).eps))


def labels(x):
    return gg.arange(len(x)) % x.shape[1]


def other(x):
    return x.detach().flip(0)


LONG = {
    "sum": lambda x: x.sum(0),
    "mean": lambda x: x.mean(),
    "mean down columns": lambda x: x.mean(0),
    "var": lambda x: x.var(0),
    "std": lambda x: x.std(),
    "norm": lambda x: x.norm(),
    "norm 3": lambda x: x.norm(3, 0),
    "cumsum": lambda x: x.cumsum(0)[-1],
    "logsumexp": lambda x: (x * 0).logsumexp(0) + x[0],
    "log_softmax": lambda x: (x / 1024).log_softmax(0)[:4],
    "normalize": lambda x: F.normalize(x, dim=0)[:4],
    "cosine_similarity": lambda x: F.cosine_similarity(x, x.detach() + 4, 0),
    "layer_norm": lambda x: F.layer_norm(x, x.shape)[:4],
    "batch_norm": lambda x: F.batch_norm(x, None, None, training=True)[:4],
    "adaptive_avg_pool2d": lambda x: F.adaptive_avg_pool2d(x.abs()[None], 1),
    "avg_pool2d": lambda x: F.avg_pool2d(x.abs()[None], x.shape),
    "cross_entropy": lambda x: F.cross_entropy(x, labels(x)),
    "weighted cross_entropy": lambda x: F.cross_entropy(x, labels(x), [1.0, 3.0]),
    "nll_loss": lambda x: F.nll_loss(-x.abs(), labels(x)),
    "kl_div": lambda x: F.kl_div(-x.abs(), gg.full_like(x, 0.5), reduction="batchmean"),
    "bce": lambda x: F.binary_cross_entropy(x.sigmoid(), other(x) > 0),
    "bce with logits": lambda x: F.binary_cross_entropy_with_logits(x, other(x) > 0),
    **{
        name: lambda x, name=name: getattr(F, f"{name}_loss")(x.abs(), other(x).abs())
        for name in ("mse", "l1", "huber", "smooth_l1", "log_cosh", "msle")
    },
}  # fmt: skip


@pytest.mark.parametrize("name", LONG)
@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.slow
def test_more_elements_than_float16_can_count(name, dtype):
    values = np.random.default_rng(0).integers(-80, 81, (70_000, 2)) / 8
    results = []
    for each in dtype, np.float64:
        x = gg.tensor(values, dtype=each, requires_grad=True)
        out = LONG[name](x)
        out.backward(gg.full_like(out, 1024))
        results.append((out.numpy(), x.grad.numpy()))
    for found, exact in zip(*results, strict=True):
        assert found.dtype == dtype
        share = 2e-3 if dtype is np.float16 else 1e-5
        np.testing.assert_allclose(found, exact, atol=share * abs(exact).max(), rtol=0)


def test_the_gradient_of_a_broadcast_float16_is_added_up_in_a_wider_dtype():
    bias = gg.zeros(2, dtype=gg.half, requires_grad=True)
    (gg.zeros(128, 2, dtype=gg.half) + bias).backward(gg.full((128, 2), 0.1))
    close(bias.grad.numpy(), 128 * float(np.float16(0.1)), np.float16, 1)


@both_sizes
def test_layer_norm_of_float16_whose_squares_add_up_past_its_range(copies):
    x = gg.tensor([[10.0, -10.0] * 384] * (1 + copies // 500)).half()
    assert F.layer_norm(x, 768).equal(x / 10)


@pytest.mark.parametrize(
    ("dtype", "value", "number"), [(np.float16, 6e4, 1e5), (np.float32, 3e38, 1e40)]
)
def test_a_python_number_need_not_fit_the_tensors_dtype(dtype, value, number):
    x = gg.tensor([value], dtype=dtype, requires_grad=True)
    for out in x / number, x * (1 / number), (1 / number) * x:
        assert out.dtype == dtype
        close(out.item(), value / number, dtype)
    close((number / x).item(), number / value, dtype)


@every_float
@both_sizes
@pytest.mark.parametrize("level", [0.1, 1234.567, -6e4])
def test_constant_data_has_exactly_no_spread(dtype, copies, level):
    for function in gg.var, gg.std:
        out, grad = value_and_grad(lambda x, f=function: f(x, 1), [level] * 7, dtype, copies)
        assert (out, grad.any()) == (0, False)
    x = gg.full((copies + 6, 7), level, dtype=dtype)
    assert not F.layer_norm(x, 7).any()
    norm = nn.BatchNorm1d(7, momentum=1).to(dtype)
    assert not norm(x).any()
    assert norm.running_mean.equal(x[0])
    assert not norm.running_var.any()


@wide_floats
@both_sizes
def test_a_small_spread_at_a_high_level_keeps_its_digits(dtype, copies):
    steps = np.array([0, 1, 1, 3, 0, 0, 2])
    values, scores = 1 / np.finfo(dtype).eps + steps, (steps - steps.mean()) / steps.std()
    close(value_and_grad(lambda x: x.std(1), values, dtype, copies)[0], steps.std(ddof=1), dtype)
    out, _ = value_and_grad(lambda x: F.layer_norm(x, 7, eps=0), values, dtype, copies)
    np.testing.assert_allclose(out, scores, atol=8 * np.finfo(dtype).eps)


# Each with its degree: scaling the input by s scales the result by s to this power.
HOMOGENEOUS = {
    "mean": (lambda x: x.mean(1), 1),
    "std": (lambda x: x.std(1), 1),
    **{f"norm {p}": (lambda x, p=p: x.norm(p, 1), 1) for p in (2, 3, 100, -2)},
    "avg_pool2d": (lambda x: F.avg_pool2d(x[None], (1, 4))[0, :, 0], 1),
    "lerp": (lambda x: gg.lerp(x[:, 0], x[:, 1], 0.75), 1),
    "atan2": (lambda x: gg.atan2(x[:, 0], x[:, 1]), 0),
    "normalize": (lambda x: F.normalize(x, eps=0)[:, 0], 0),
    "cosine_similarity": (lambda x: F.cosine_similarity(x, x.flip(1), eps=0), 0),
    "layer_norm": (lambda x: F.layer_norm(x, 4, eps=0)[:, 0], 0),
    "batch_norm": (lambda x: F.batch_norm(x.T, None, None, training=True, eps=0)[0], 0),
}


@wide_floats
@both_sizes
@pytest.mark.parametrize("name", HOMOGENEOUS)
@pytest.mark.parametrize("reach", [-0.9, -0.6, 0.6, 0.9, 0.999])
def test_scaling_the_input_only_scales_the_result(name, dtype, copies, reach):
    (function, degree), values = HOMOGENEOUS[name], np.array([1, -1.25, 0.5, 0.75])
    scale = 2.0 ** int(reach * np.finfo(dtype).maxexp)
    out, grad = value_and_grad(function, values * scale, dtype, copies)
    usual_out, usual_grad = value_and_grad(function, values, np.float64)
    close(out / scale**degree, usual_out, dtype, 64)
    limit = 256 * np.finfo(dtype).eps * abs(usual_grad).max()
    np.testing.assert_allclose(grad * scale ** (1 - degree), usual_grad, atol=limit)


@both_sizes
def test_the_norm_of_numbers_whose_squares_overflow(copies):
    out, grad = value_and_grad(lambda x: x.norm(dim=1), [3e20, 4e20], np.float32, copies)
    close([out, *grad], [5e20, 0.6, 0.8], np.float32)


@wide_floats
def test_one_square_may_overflow_where_the_mean_of_them_does_not(dtype):
    error = 4 * math.sqrt(np.finfo(dtype).max)
    x = gg.tensor([error] + [0] * 99, dtype=dtype, requires_grad=True)
    (loss := F.mse_loss(x, 0)).backward()
    close(
        [loss.item(), x.var().item(), x.grad[0].item()],
        [(error / 10) ** 2] * 2 + [error / 50],
        dtype,
    )


@wide_floats
def test_a_partial_sum_may_overflow(dtype):
    most = np.finfo(dtype).max
    x = gg.tensor([most, most, -most], dtype=dtype)
    assert x.sum().item() == x.cumsum(0)[2].item() == most


def factors(dtype):
    big, count = 2.0 ** (np.finfo(dtype).maxexp * 3 // 4), np.finfo(dtype).maxexp
    return [
        [0] + [2] * min(count, 128),
        [2] * min(count + 2, 130) + [0],
        [big, big, 1 / big, 3 / big],
        [1 / big, 1 / big, big, big, 3],
        [3, 0, big, big, 0, 1 / big],
        [1 / big, 1 / big],
    ]


def rounded(numbers, dtype):
    most = Fraction(float(np.finfo(dtype).max))
    return np.array([float(n) if n <= most else np.inf for n in numbers]).astype(dtype)


@every_float
@pytest.mark.parametrize("case", range(6))
@pytest.mark.parametrize("copies", [1, 100])
def test_a_partial_product_may_leave_the_range(dtype, case, copies):
    values = factors(dtype)[case]
    exact, places = [*map(Fraction, values)], range(len(values))

    def without(skipped, last):
        return math.prod(exact[at] for at in range(last + 1) if at != skipped)

    with np.errstate(over="ignore"):
        out, grad = value_and_grad(lambda x: x.cumprod(1), values, dtype, copies)
        close(out, rounded([without(None, last) for last in places], dtype), dtype)
        slopes = [sum(without(at, last) for last in places[at:]) for at in places]
        close(grad, rounded(slopes, dtype), dtype)
        out, grad = value_and_grad(lambda x: x.prod(1), values, dtype, copies)
        close(out, rounded([math.prod(exact)], dtype), dtype)
        close(grad, rounded([without(at, places[-1]) for at in places], dtype), dtype)


def test_results_that_are_not_used_leave_the_gradient_of_cumprod_alone():
    for rest in [1e38] * 20, [np.nan, np.inf]:
        _, grad = value_and_grad(lambda x: x.cumprod(1)[:, 1], [2, 3, *rest], np.float32)
        assert grad.tolist() == [3, 2] + [0] * len(rest)


@wide_floats
@both_sizes
@pytest.mark.parametrize("function", [lambda x: gg.logaddexp(*x.T), lambda x: x.logsumexp(1)])
def test_the_log_of_a_sum_of_exponentials(function, dtype, copies):
    close(value_and_grad(function, [0, -20], dtype, copies)[0], math.log1p(math.exp(-20)), dtype)
    for values, wanted in [
        ([1, np.inf], [0, 1]),
        ([-np.inf] * 2, [0.5, 0.5]),
        ([np.inf] * 2, [0.5, 0.5]),
    ]:
        out, grad = value_and_grad(function, values, dtype, copies)
        assert (out, grad.tolist()) == (values[1], wanted)


@both_sizes
def test_a_confident_answer_keeps_its_small_loss(copies):
    def loss(x):
        return F.cross_entropy(x, gg.zeros(len(x), dtype=gg.long))[None] * len(x)

    out, grad = value_and_grad(loss, [20, 0], np.float32, copies)
    close([out / copies, *grad], np.array([1, -1, 1]) * math.exp(-20), np.float32, 64)
    close(F.binary_cross_entropy(gg.full((copies,), 1e-10), 0.0).item(), 1e-10, np.float32, 64)


def test_one_infinite_logit_wins_and_two_give_nan():
    p = gg.tensor([[np.inf, 1], [np.inf, np.inf], [-np.inf, -np.inf]]).softmax(1)
    np.testing.assert_array_equal(p.numpy(), [[1, 0], [np.nan] * 2, [np.nan] * 2])


def test_the_ends_of_a_parameters_range():
    x = gg.tensor([-np.inf, 1e8, 1e-25])
    assert gg.lerp(x[1:], gg.ones(2), 1).tolist() == [1, 1]
    assert gg.lerp(x[1:], gg.ones(2), gg.tensor([1.0, 0.0])).equal(gg.tensor([1, 1e-25]))
    assert F.leaky_relu(x, 0)[0] == 0
    assert not F.dropout(x, 1, training=True).any()
    assert F.huber_loss(x[1:2], 0, delta=math.inf).item() == np.float32(5e15)
    close(F.smooth_l1_loss(x[2:], 0, beta=1e-20).item(), 5e-31, np.float32)
    assert F.kl_div(x[:1], x[:1], log_target=True, reduction="sum") == 0
    assert gg.tensor([1e308], dtype=gg.double).round(decimals=2).item() == 1e308
    assert F.cosine_similarity_loss(v := gg.randn(50, 7), v) == 0


@pytest.mark.parametrize("p", [2**-19, 1 - 2**-19])
def test_dropout_has_its_probability_however_near_0_or_1(p):
    x, rare = gg.ones(2**17), 0
    for _ in range(1000):
        kept = F.dropout(x, p, training=True).count_nonzero().item()
        rare += kept if p > 0.5 else len(x) - kept
    assert 150 < rare < 350  # 250 are expected, with a standard deviation of 26.


def test_a_batch_with_a_nan_leaves_the_running_statistics_alone():
    norm = nn.BatchNorm1d(2)
    before = norm.state_dict()
    assert norm(gg.tensor([[np.nan, 1], [2, 3]]))[:, 0].isnan().all()
    assert all(value.equal(before[key]) for key, value in norm.state_dict().items())


OPTIMISERS = pytest.mark.parametrize(
    "name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta"]
)


def stepped(name, dtype, grads, copies, **options):
    params = [gg.ones(size, dtype=dtype, requires_grad=True) for size in (copies, 3)]
    optimizer = getattr(gg.optim, name)(params, lr=0.125, weight_decay=0, **options)
    for g in grads:
        for p in params:
            p.grad = gg.full_like(p, g)
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
    assert {p.dtype for p in params} == {np.dtype(dtype)}
    return gg.cat(params).numpy()


@OPTIMISERS
@every_float
@both_sizes
def test_a_gradient_of_zero_moves_nothing(name, dtype, copies):
    assert (stepped(name, dtype, [0, 0], copies) == 1).all()
    if name != "SGD":
        assert (stepped(name, dtype, [0, 0], copies, eps=0) == 1).all()


@OPTIMISERS
@both_sizes
@pytest.mark.parametrize(
    ("dtype", "g", "eps"),
    [
        (np.float16, 2**-14, 1e-8),
        (np.float16, 1000, 1e-8),
        (np.float32, 1e30, 1e-8),
        (np.float32, 1e-30, 0),
    ],
)
def test_a_step_does_not_need_the_square_of_the_gradient_to_fit(name, copies, dtype, g, eps):
    options = {} if name == "SGD" else {"eps": eps}
    found, exact = (
        stepped(name, each, [g, g / 2], copies, **options) for each in (dtype, np.float64)
    )
    close(found, exact, dtype)


def test_a_float64_gradient_too_large_to_square_is_refused():
    with pytest.raises(FloatingPointError, match="too large to square"):
        stepped("Adam", np.float64, [1e200], 1)


@every_float
def test_clipping_gradients_of_the_largest_size(dtype):
    p = gg.zeros(4, dtype=dtype, requires_grad=True)
    p.grad = gg.full_like(p, np.finfo(dtype).max / 4)
    nn.utils.clip_grad_norm_(p, 1)
    close(p.grad.numpy(), 0.5, dtype, 64)
