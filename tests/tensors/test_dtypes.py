"""The dtype of data, and of results."""

import itertools
import operator
import pickle

import numpy as np
import pytest

import glassgrad as gg

NAMES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
NUMBERS = [True, 2, 2.5]
OPERANDS = [*itertools.product(NAMES, [(), (2,)]), *NUMBERS]
METHODS = "sum prod exp sqrt sigmoid tanh log2 atan erf max any isnan clone"
NARROW = ("uint8", "int8", "int16")
ARITHMETIC = [operator.add, operator.mul, operator.truediv, operator.pow, operator.mod]


def operand(lib, kind):
    return lib.ones(kind[1], dtype=getattr(lib, kind[0])) if isinstance(kind, tuple) else kind


def where(lib):
    return lambda x, y: lib.where(lib.tensor(True), x, y)


@pytest.mark.parametrize("function", [*ARITHMETIC, operator.lt, operator.floordiv, where])
def test_promotion_is_that_of_pytorch_but_arithmetic_widens_small_integers(torch, function):
    compared = 0
    for kinds in itertools.product(OPERANDS, repeat=2):
        if not any(isinstance(kind, tuple) for kind in kinds):
            continue
        calls = [where(lib) if function is where else function for lib in (gg, torch)]
        try:
            theirs = calls[1](*[operand(torch, kind) for kind in kinds])
        except RuntimeError:
            continue
        ours = calls[0](*[operand(gg, kind) for kind in kinds])
        name = str(theirs.dtype).removeprefix("torch.")
        widens = name in NARROW and function is not where
        assert ours.dtype is getattr(gg, "int64" if widens else name), kinds
        assert ours.tolist() == pytest.approx(theirs.tolist(), rel=1e-3), kinds
        compared += 1
    assert compared > 400


@pytest.mark.parametrize("name", ["bool", "int32", "int64", "float16", "float32", "float64"])
def test_functions_of_one_tensor_give_the_dtype_that_pytorch_does(torch, name):
    ours, theirs = (lib.ones(3, dtype=getattr(lib, name)) for lib in (gg, torch))
    for method in METHODS.split():
        assert f"torch.{getattr(ours, method)().dtype}" == str(getattr(theirs, method)().dtype)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, gg.float32),
        ([[1, 2.5]], gg.float32),
        ([], gg.float32),
        ([1, 2], gg.int64),
        (range(3), gg.int64),
        (True, gg.bool),
        (np.ones(2), gg.float64),
        (np.ones(2, np.uint8), gg.uint8),
        (np.ones(2, ">f4"), gg.float32),
        (pickle.loads(pickle.dumps(np.ones(2, np.float32))), gg.float32),
        ([gg.tensor(1.0), gg.tensor(2.0)], gg.float32),
    ],
)
def test_python_floats_make_float32_and_arrays_keep_their_dtype(data, dtype):
    assert gg.tensor(data).dtype is dtype


@pytest.mark.parametrize("data", ["12", [None], [1j], np.array(["a"])])
def test_what_is_not_a_real_number_is_refused(data):
    with pytest.raises(TypeError, match="booleans, integers or floats"):
        gg.tensor(data)


@pytest.mark.parametrize("function", [*ARITHMETIC, operator.sub, np.maximum, gg.minimum])
@pytest.mark.parametrize("scalar", [np.float64(2), np.int64(2), 2.0])
@pytest.mark.parametrize("shape", [(), (2,)])
def test_numpy_scalar_leaves_float32_as_it_is(function, scalar, shape):
    x = gg.ones(shape, requires_grad=True)
    assert function(x, scalar).dtype is function(scalar, x).dtype is gg.float32


def test_arithmetic_on_pixels_does_not_wrap():
    a, b = (gg.tensor([value], dtype=gg.uint8) for value in (200, 100))
    results = [(a + b) / 2, b - a, a * b, -a, a**2, a + 100, a @ b, gg.cat([a, b]).sum(), a.mean()]
    assert [x.item() for x in results] == [150, -100, 20000, -200, 40000, 300, 20000, 300, 200]
    assert gg.einsum("i,j", a, b).item() == gg.outer(a, b).item() == 20000


def test_python_number_out_of_range_never_wraps():
    pixels = gg.tensor([0, 200], dtype=gg.uint8)
    assert gg.where(pixels > 0, pixels, -1).tolist() == [-1, 200]
    assert (gg.ones(1).int() + 2**40).item() == 2**40 + 1
    with pytest.raises(OverflowError):
        gg.tensor([300], dtype=gg.uint8)


def test_casts_to_floats_keep_the_graph_and_others_leave_it():
    x = gg.tensor([1.5], requires_grad=True)
    casts = [x.double(), x.half(), x.to(gg.float64), x.type(gg.DoubleTensor), x.to("cpu", gg.half)]
    sum(cast.sum() for cast in casts).backward()
    assert (x.grad.tolist(), x.grad.dtype) == ([5], gg.float32)
    assert not any(cast.requires_grad for cast in (x.long(), x.int(), x.bool(), x.byte()))
    assert x.float() is x.to(x.device) is x.type_as(x) is x


def test_only_floats_can_require_a_gradient():
    with pytest.raises(TypeError, match="float"):
        gg.arange(3).requires_grad_()


@pytest.mark.parametrize("maker", ["tensor", "as_tensor", "Tensor", "LongTensor"])
@pytest.mark.parametrize(
    ("nest", "expected"),
    [
        (lambda a, b: [a, b], [1, 2]),
        (lambda a, b: (a[None], b[None]), [1, 2]),
        (lambda a, b: [[a], [b]], [[1], [2]]),
        (lambda a, b: [0.0, a, b[0]], [0, 1, 2]),
        (lambda a, b: [[a[0], b]], [[1, 2]]),
    ],
)
def test_in_a_list_a_tensor_of_one_element_is_a_number(maker, nest, expected):
    assert getattr(gg, maker)(nest(gg.tensor([1.0]), gg.tensor([2.0]))).tolist() == expected


def test_typed_constructors_take_data_or_sizes():
    assert gg.FloatTensor([1, 2]).dtype is gg.float32
    assert gg.LongTensor(2, 3).tolist() == [[0] * 3] * 2


def test_integer_division_rounds_as_asked_and_refuses_zero():
    x = gg.tensor([-7, -6, 7])
    assert x.div(2, rounding_mode="floor").tolist() == [-4, -3, 3]
    assert x.div(2, rounding_mode="trunc").tolist() == [-3, -3, 3]
    with pytest.raises(ZeroDivisionError):
        x // 0
