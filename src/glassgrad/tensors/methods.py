"""The list of functions that are also methods of `Tensor`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from glassgrad.engine import Variable
from glassgrad.tensors import (
    creation,
    diagonals,
    formulas,
    indexing,
    inplace,
    pointwise,
    products,
    reducing,
    sampling,
    selecting,
    shaping,
)
from glassgrad.tensors.convert import Operand, as_tensor
from glassgrad.tensors.inplace import in_place

if TYPE_CHECKING:
    from glassgrad.tensors import Tensor


def _reflected(function: Callable[..., Tensor]) -> Callable[[Tensor, Operand], Tensor]:
    return lambda x, y: function(y, x)


def _converter(dtype: type) -> Callable[[Tensor], Tensor]:
    return lambda x: as_tensor(x, dtype)


def _shaped_as(function: Callable[..., Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda x, other: function(x, other.shape)


def _where(x: Tensor, condition: Operand, other: Operand) -> Tensor:
    """x where the condition holds, else `other`."""
    return pointwise.where(condition, x, other)


class Methods(Variable):
    # To other dtypes

    half = _converter(np.float16)
    float = _converter(np.float32)
    double = _converter(np.float64)
    int = _converter(np.int32)
    long = _converter(np.int64)
    byte = _converter(np.uint8)
    bool = _converter(np.bool_)

    # Element by element

    __hash__ = object.__hash__
    __add__ = add = pointwise.add
    __sub__ = sub = pointwise.sub
    __mul__ = mul = pointwise.mul
    __truediv__ = div = pointwise.div
    __floordiv__ = floor_divide = pointwise.floor_divide
    __mod__ = remainder = pointwise.remainder
    __pow__ = pow = pointwise.pow
    __neg__ = neg = pointwise.neg
    __abs__ = abs = pointwise.abs
    __radd__ = _reflected(pointwise.add)
    __rsub__ = _reflected(pointwise.sub)
    __rmul__ = _reflected(pointwise.mul)
    __rtruediv__ = _reflected(pointwise.div)
    __rfloordiv__ = _reflected(pointwise.floor_divide)
    __rmod__ = _reflected(pointwise.remainder)
    __rpow__ = _reflected(pointwise.pow)
    __and__ = __rand__ = bitwise_and = pointwise.bitwise_and
    __or__ = __ror__ = bitwise_or = pointwise.bitwise_or
    __xor__ = __rxor__ = bitwise_xor = pointwise.bitwise_xor
    __invert__ = bitwise_not = pointwise.bitwise_not
    __lt__ = lt = pointwise.lt
    __le__ = le = pointwise.le
    __gt__ = gt = pointwise.gt
    __ge__ = ge = pointwise.ge
    eq = pointwise.eq
    ne = pointwise.ne

    def __eq__(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, str | None) else pointwise.eq(self, other)

    def __ne__(self, other: Any) -> Any:
        return NotImplemented if isinstance(other, str | None) else pointwise.ne(self, other)

    def __pos__(self) -> Self:
        return self

    square = pointwise.square
    sign = pointwise.sign
    floor = pointwise.floor
    ceil = pointwise.ceil
    round = pointwise.round
    trunc = pointwise.trunc
    reciprocal = formulas.reciprocal
    sqrt = pointwise.sqrt
    rsqrt = pointwise.rsqrt
    exp = pointwise.exp
    expm1 = pointwise.expm1
    log = pointwise.log
    log1p = pointwise.log1p
    log2 = formulas.log2
    log10 = formulas.log10
    logaddexp = pointwise.logaddexp
    sin = pointwise.sin
    cos = pointwise.cos
    tan = formulas.tan
    asin = pointwise.asin
    acos = pointwise.acos
    atan = formulas.atan
    atan2 = pointwise.atan2
    sinh = pointwise.sinh
    cosh = pointwise.cosh
    tanh = pointwise.tanh
    erf = pointwise.erf
    sigmoid = pointwise.sigmoid
    relu = pointwise.relu
    maximum = pointwise.maximum
    minimum = pointwise.minimum
    clamp = clip = pointwise.clamp
    clamp_min = formulas.clamp_min
    clamp_max = formulas.clamp_max
    lerp = formulas.lerp
    addcmul = formulas.addcmul
    addcdiv = formulas.addcdiv
    nan_to_num = formulas.nan_to_num
    where = _where
    masked_fill = pointwise.masked_fill
    logical_and = pointwise.logical_and
    logical_or = pointwise.logical_or
    logical_xor = pointwise.logical_xor
    logical_not = pointwise.logical_not
    isclose = pointwise.isclose
    isnan = pointwise.isnan
    isinf = pointwise.isinf
    isfinite = pointwise.isfinite
    equal = pointwise.equal
    allclose = pointwise.allclose

    # Products

    __matmul__ = matmul = products.matmul
    __rmatmul__ = _reflected(products.matmul)
    dot = products.dot
    mv = products.mv
    mm = products.mm
    bmm = products.bmm
    outer = products.outer

    # Along dimensions

    sum = reducing.sum
    mean = reducing.mean
    prod = reducing.prod
    var = reducing.var
    std = reducing.std
    norm = reducing.norm
    max = reducing.max
    min = reducing.min
    median = reducing.median
    amax = reducing.amax
    amin = reducing.amin
    argmax = reducing.argmax
    argmin = reducing.argmin
    any = reducing.any
    all = reducing.all
    logsumexp = reducing.logsumexp
    cumsum = reducing.cumsum
    cumprod = reducing.cumprod
    softmax = reducing.softmax
    log_softmax = reducing.log_softmax
    sort = reducing.sort
    argsort = reducing.argsort
    topk = reducing.topk

    # Selecting

    __getitem__ = indexing.getitem
    gather = indexing.gather
    scatter = indexing.scatter
    scatter_add = indexing.scatter_add
    index_select = selecting.index_select
    masked_select = selecting.masked_select
    nonzero = selecting.nonzero
    count_nonzero = selecting.count_nonzero
    bincount = selecting.bincount
    unique = selecting.unique
    diag = diagonals.diag
    diagonal = diagonals.diagonal
    trace = diagonals.trace
    tril = diagonals.tril
    triu = diagonals.triu

    # Rearranging

    clone = shaping.clone
    contiguous = shaping.contiguous
    is_contiguous = shaping.is_contiguous
    reshape = shaping.reshape
    view = shaping.view
    reshape_as = _shaped_as(shaping.reshape)
    view_as = _shaped_as(shaping.view)
    flatten = shaping.flatten
    unflatten = shaping.unflatten
    squeeze = shaping.squeeze
    unsqueeze = shaping.unsqueeze
    permute = shaping.permute
    transpose = swapaxes = shaping.transpose
    movedim = shaping.movedim
    t = shaping.t
    T = property(shaping.t)
    mT = property(lambda x: shaping.transpose(x, -2, -1))
    expand = broadcast_to = shaping.expand
    expand_as = _shaped_as(shaping.expand)
    repeat = shaping.repeat
    tile = shaping.tile
    repeat_interleave = selecting.repeat_interleave
    roll = selecting.roll
    narrow = shaping.narrow
    flip = shaping.flip
    split = shaping.split
    chunk = shaping.chunk
    unbind = shaping.unbind

    # New tensors

    new_tensor = creation.new(creation.tensor)
    new_empty = creation.new(creation.empty)
    new_zeros = creation.new(creation.zeros)
    new_ones = creation.new(creation.ones)
    new_full = creation.new(creation.full)
    bernoulli = sampling.bernoulli
    multinomial = sampling.multinomial

    # In place

    __setitem__ = indexing.setitem
    __iadd__ = add_ = in_place(pointwise.add)
    __isub__ = sub_ = in_place(pointwise.sub)
    __imul__ = mul_ = in_place(pointwise.mul)
    __itruediv__ = div_ = in_place(pointwise.div)
    __ifloordiv__ = in_place(pointwise.floor_divide)
    __imod__ = in_place(pointwise.remainder)
    __ipow__ = pow_ = in_place(pointwise.pow)
    __iand__ = in_place(pointwise.bitwise_and)
    __ior__ = in_place(pointwise.bitwise_or)
    __ixor__ = in_place(pointwise.bitwise_xor)
    clamp_ = clip_ = in_place(pointwise.clamp)
    clamp_min_ = in_place(formulas.clamp_min)
    clamp_max_ = in_place(formulas.clamp_max)
    lerp_ = in_place(formulas.lerp)
    addcmul_ = in_place(formulas.addcmul)
    addcdiv_ = in_place(formulas.addcdiv)
    neg_ = in_place(pointwise.neg)
    abs_ = in_place(pointwise.abs)
    sqrt_ = in_place(pointwise.sqrt)
    exp_ = in_place(pointwise.exp)
    log_ = in_place(pointwise.log)
    floor_ = in_place(pointwise.floor)
    sigmoid_ = in_place(pointwise.sigmoid)
    tanh_ = in_place(pointwise.tanh)
    relu_ = in_place(pointwise.relu)
    masked_fill_ = in_place(pointwise.masked_fill)
    scatter_ = in_place(indexing.scatter)
    scatter_add_ = in_place(indexing.scatter_add)
    copy_ = inplace.copy_
    fill_ = inplace.fill_
    zero_ = inplace.zero_
    fill_diagonal_ = inplace.fill_diagonal_
    bernoulli_ = inplace.bernoulli_
    uniform_ = inplace.uniform_
    normal_ = inplace.normal_
