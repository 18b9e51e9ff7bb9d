"""What the table of ops does not show of the losses: modules, extreme inputs and mistakes."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import glassgrad as gg
from glassgrad import nn
from glassgrad.nn import functional as F

ELEMENTWISE = [
    F.mse_loss,
    F.l1_loss,
    F.huber_loss,
    F.smooth_l1_loss,
    F.log_cosh_loss,
    F.mape_loss,
    F.msle_loss,
    F.binary_cross_entropy,
    F.binary_cross_entropy_with_logits,
]
elementwise = pytest.mark.parametrize("loss", ELEMENTWISE)
by_label = pytest.mark.parametrize("loss", [F.cross_entropy, F.nll_loss])
either_path = pytest.mark.parametrize("reduction", ["mean", "sum"])

numbers = st.sampled_from([0.25, 0.5, 1.0])
weights = st.tuples(numbers, numbers, numbers)
MODULES = {
    "CrossEntropyLoss": {"weight": weights, "ignore_index": st.just(1), "label_smoothing": numbers},
    "NLLLoss": {"weight": weights, "ignore_index": st.just(1)},
    "BCELoss": {"weight": weights},
    "BCEWithLogitsLoss": {"weight": weights, "pos_weight": weights},
    "MSELoss": {},
    "L1Loss": {},
    "HuberLoss": {"delta": numbers},
    "SmoothL1Loss": {"beta": numbers},
}


def value_and_slope(function, values):
    x = gg.tensor(values, requires_grad=True)
    out = function(x)
    out.backward()
    return out.item(), x.grad.tolist()


@pytest.mark.parametrize("name", MODULES)
@settings(max_examples=settings().max_examples // 2)
@given(data=st.data(), reduction=st.sampled_from(["mean", "sum", "none"]))
def test_a_loss_module_is_pytorchs(torch, name, data, reduction):
    options = data.draw(st.fixed_dictionaries({}, optional=MODULES[name]))
    values, target = np.random.default_rng(0).random((2, 4, 3), np.float32)
    if "ignore_index" in MODULES[name]:
        target = np.array([0, 1, 2, 2])
    results = []
    for lib in gg, torch:
        given = {k: lib.tensor(v) if type(v) is tuple else v for k, v in options.items()}
        module = getattr(lib.nn, name)(**given, reduction=reduction)
        x = lib.tensor(values, requires_grad=True)
        loss = module(x, lib.tensor(target))
        loss.sum().backward()
        results.append((list(module.state_dict()), loss.detach().numpy(), x.grad.numpy()))
    (keys, *found), (expected_keys, *expected) = results
    assert keys == expected_keys
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    ("module", "expected"),
    [
        (nn.LogCoshLoss(reduction="none"), [math.log(math.cosh(1)), math.log(math.cosh(3))]),
        (nn.MAPELoss(reduction="sum"), 25 + 300),
        (nn.MSLELoss(), (math.log(4 / 5) ** 2 + math.log(5 / 2) ** 2) / 2),
        (nn.CosineSimilarityLoss(), 1 - 16 / 5 / math.sqrt(17)),
        (nn.CosineSimilarity(dim=0), 16 / 5 / math.sqrt(17)),
    ],
)
def test_the_other_modules_on_a_worked_example(module, expected):
    assert module(gg.tensor([3.0, 4]), gg.tensor([4, 1])).tolist() == pytest.approx(expected, 1e-5)


@elementwise
@pytest.mark.parametrize("shapes", [[(4, 1), (4,)], [(4,), (4, 1)], [(2, 1, 2), (2, 2)]])
def test_a_column_meets_a_vector_row_by_row(loss, shapes):
    x, y = gg.tensor([0.1, 0.3, 0.6, 0.9]), gg.tensor([0.2, 0.3, 0.8, 0.7])
    found = loss(x.reshape(shapes[0]), y.reshape(shapes[1]), reduction="none")
    assert found.equal(loss(x, y, reduction="none").reshape(shapes[0]))


@pytest.mark.parametrize("loss", [*ELEMENTWISE, F.cosine_similarity_loss])
@pytest.mark.parametrize("shapes", [[(3, 3), (3,)], [(3, 2), (3, 1)], [(), (3,)], [(2, 3), (3, 2)]])
def test_a_target_is_not_broadcast(loss, shapes):
    with pytest.raises(ValueError, match=f"{loss.__name__} got a prediction of shape"):
        loss(gg.full(shapes[0], 0.5), gg.ones(shapes[1]))


@pytest.mark.parametrize("name", ["weight", "pos_weight"])
def test_a_weight_never_multiplies_the_number_of_losses(name):
    def loss(shape, weight):
        x, y = gg.zeros(shape), gg.ones(shape)
        return F.binary_cross_entropy_with_logits(x, y, reduction="none", **{name: weight})

    weight = gg.tensor([1.0, 2, 3])
    assert loss((3, 1), weight).allclose(weight[:, None] * math.log(2))
    with pytest.raises(ValueError, match="weight of shape"):
        loss((2, 1), weight)


@elementwise
def test_an_unknown_reduction_is_refused(loss):
    with pytest.raises(ValueError, match="reduction must be"):
        loss([0.5], [1.0], reduction="average")


@by_label
@either_path
@pytest.mark.parametrize(
    "squash",
    [
        nn.Softmax(1),
        nn.Sigmoid(),
        lambda x: x.softmax(-1)[None].view(-1, 3).clone(),
        lambda x: x.T.softmax(0).T,
    ],
)
def test_probabilities_are_refused_where_logits_are_meant(loss, reduction, squash):
    with pytest.raises(ValueError, match="Pass the logits"):
        loss(squash(gg.randn(2, 3, requires_grad=True)), [0, 1], reduction=reduction)


def test_a_sigmoid_is_refused_by_the_loss_that_applies_its_own():
    with pytest.raises(ValueError, match="BCEWithLogitsLoss was given the output of a sigmoid"):
        nn.BCEWithLogitsLoss()(gg.randn(2, requires_grad=True).sigmoid(), [0, 1])


def test_the_log_of_a_softmax_and_a_softmax_as_the_target_are_welcome():
    x = gg.randn(2, 3, requires_grad=True)
    assert F.nll_loss(x.softmax(1).log(), [0, 1]).allclose(F.cross_entropy(x, [0, 1]))
    assert F.cross_entropy(x, x.softmax(1)).allclose(-(x.softmax(1) * x.log_softmax(1)).sum() / 2)


@by_label
@either_path
@pytest.mark.parametrize(
    ("label", "dtype"), [(-1, np.int64), (-1, np.int8), (3, np.int64), (156, np.uint8)]
)
def test_a_label_that_is_no_class_is_refused(loss, reduction, label, dtype):
    with pytest.raises(IndexError, match=f"label {label}, but 3 classes"):
        loss(gg.zeros(2, 3), np.array([0, label], dtype), reduction=reduction)


@by_label
@pytest.mark.parametrize("target", [[0, 0], [[1.0], [0.0]]])
def test_one_class_is_refused(loss, target):
    with pytest.raises(ValueError, match="binary_cross_entropy_with_logits"):
        loss(gg.zeros(2, 1), target)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.cross_entropy(gg.zeros(2, 3), [0.0, 1.0]), r"Use \.long"),
        (lambda: F.cross_entropy(gg.zeros(2, 3), [[0], [1]]), r"labels of shape \(2,\)"),
        (lambda: F.cross_entropy(gg.zeros(1, 2, 3), [[0, 1]]), "classes seem to come last"),
        (lambda: F.cross_entropy(gg.zeros(1, 2), [[-1.0, 2.0]]), "probabilities"),
        (lambda: F.cross_entropy(gg.zeros(1, 2), [[0.5, 0.5]], ignore_index=0), "needs labels"),
        (lambda: F.cross_entropy(gg.zeros(1, 2), [0], label_smoothing=2), "label_smoothing"),
        (lambda: F.cross_entropy(gg.zeros(3), [0.0, 1, 1]), "batch of single outputs"),
        (lambda: F.nll_loss(gg.zeros(1, 2), [0], [1.0, 2, 3]), "each of 2 classes"),
        (lambda: F.binary_cross_entropy([-2.0], [1]), "_with_logits"),
        (lambda: F.binary_cross_entropy([0.5], [2]), "targets from 0 to 1"),
        (lambda: F.binary_cross_entropy_with_logits([0.5], [-1]), "targets from 0 to 1"),
        (lambda: F.mape_loss([1.0], [0]), "target of 0"),
        (lambda: F.msle_loss([-1.0], [0]), "predictions above -1"),
        (lambda: F.msle_loss([1.0], [-3]), "targets above -1"),
        (lambda: F.huber_loss([1.0], [0], delta=0), "delta"),
        (lambda: F.cosine_similarity_loss([[1.0], [2.0]], [1, 2]), "two or more"),
        (lambda: F.one_hot([0, -1]), "labels from 0"),
        (lambda: F.one_hot([3], 3), "labels from 0 to 2"),
        (lambda: F.one_hot([1.0]), r"Use \.long"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_one_sample_needs_no_batch_dimension():
    assert F.cross_entropy([0.0, 200], [0.25, 0.75]).item() == 50


def test_a_batch_that_is_all_ignored_has_no_mean_and_no_gradient():
    value, slope = value_and_slope(lambda x: F.cross_entropy(x, [-100]), [[1.0, 2.0]])
    assert math.isnan(value)
    assert slope == [[0, 0]]


@pytest.mark.parametrize("target", [[0], [[1.0, 0.0]]])
def test_cross_entropy_is_exact_for_far_apart_logits(target):
    assert value_and_slope(lambda x: F.cross_entropy(x, target), [[0.0, 200]]) == (200, [[-1, 1]])


@pytest.mark.parametrize("target", [[0], [[1.0, 0.0, 0.0]]])
def test_a_class_masked_by_minus_infinity_costs_nothing(target):
    value, slope = value_and_slope(lambda x: F.cross_entropy(x, target), [[0.0, 0, -math.inf]])
    assert (value, slope) == (pytest.approx(math.log(2)), [[-0.5, 0.5, 0]])


BINARY = [
    F.binary_cross_entropy_with_logits,
    lambda x, y: F.binary_cross_entropy(x.sigmoid(), y),
    lambda x, y: nn.BCELoss()(nn.Sigmoid()(x[:, None]).squeeze(1), y),
]


@pytest.mark.parametrize("loss", BINARY)
@pytest.mark.parametrize("logit", [-500.0, -90.0, -20.0, -1.0, 0.0, 10.0, 16.0, 20.0, 500.0])
@pytest.mark.parametrize("target", [0, 0.25, 1])
def test_binary_cross_entropy_is_exact_however_sure_the_model_is(loss, logit, target):
    value, slope = value_and_slope(lambda x: loss(x, [target]), [logit])
    exact = target * np.logaddexp(0, -logit) + (1 - target) * np.logaddexp(0, logit)
    assert value == pytest.approx(exact, rel=1e-6, abs=1e-30)
    assert slope == pytest.approx([1 / (1 + math.exp(-logit)) - target], abs=1e-6)


def test_bare_probabilities_of_0_and_1_cost_100_as_in_pytorch():
    value, slope = value_and_slope(
        lambda p: F.binary_cross_entropy(p, [1, 0, 0, 1], reduction="sum"), [0.0, 1, 0, 1]
    )
    assert (value, slope) == (pytest.approx(200), pytest.approx([-1e12, 1e12, 1, -1]))


@pytest.mark.parametrize(
    ("loss", "slope", "curvature"),
    [(BINARY[0], 0.5, 0.25), (BINARY[1], 0.5, 0.25), (F.log_cosh_loss, 0, 1), (F.huber_loss, 0, 1)],
)
def test_a_smooth_loss_has_no_kink_at_zero(loss, slope, curvature):
    x = gg.zeros(1, requires_grad=True)
    (first,) = gg.autograd.grad(loss(x, [0.0]), x, create_graph=True)
    (second,) = gg.autograd.grad(first, x)
    assert (first.item(), second.item()) == pytest.approx((slope, curvature))


@pytest.mark.parametrize(
    ("error", "expected"), [(1e-5, (5e-11, 1e-5)), (-1e4, (1e4 - math.log(2), -1))]
)
def test_log_cosh_is_precise_for_tiny_and_huge_errors(error, expected):
    found = value_and_slope(lambda x: F.log_cosh_loss(x, 0), error)
    assert found == pytest.approx(expected, rel=1e-5, abs=0)


def test_a_zero_vector_has_a_cosine_of_zero_and_a_finite_gradient():
    value, slope = value_and_slope(lambda x: F.cosine_similarity(x, [1.0, 0], 0), [0.0, 0])
    assert value == 0
    assert np.isfinite(slope).all()


@pytest.mark.parametrize("labels", [2, [0, 3], [[1], [0]]])
@pytest.mark.parametrize("classes", [-1, 5])
def test_one_hot_is_pytorchs(torch, labels, classes):
    expected = torch.nn.functional.one_hot(torch.tensor(labels), classes).numpy()
    np.testing.assert_array_equal(F.one_hot(labels, classes).numpy(), expected, strict=True)


@pytest.mark.parametrize("log_target", [False, True])
def test_the_divergence_is_pytorchs_and_finite_where_the_target_is_zero(torch, log_target):
    def divergence(lib):
        x = lib.tensor([[1.0, 2.0, 0.0], [0.0, 3.0, 1.0]], requires_grad=True)
        target = lib.tensor([[0.0, 0.25, 0.75], [0.5, 0.25, 0.25]])
        criterion = lib.nn.KLDivLoss(reduction="batchmean", log_target=log_target)
        loss = criterion(x.log_softmax(1), target.log_softmax(1) if log_target else target)
        loss.backward()
        return [loss.item(), *x.grad.flatten().tolist()]

    assert divergence(gg) == pytest.approx(divergence(torch), abs=1e-6)
