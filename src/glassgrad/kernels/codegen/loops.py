"""Compiling a formula into a loop over blocks of rows of columns.

The kernel's arguments are a table, the operands, and the arrays for the results. The table holds
the rows and columns of a block, then the rows and columns of a task, and then for each argument
its strides between blocks, rows and columns. The last of those is 0 or 1.
"""

import functools
import hashlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from glassgrad.kernels.codegen import elementary, lanes
from glassgrad.kernels.codegen.compiler import address_of, fixed_type, traced
from glassgrad.kernels.codegen.lanes import Cell, Lanes, Pointer, select, span, vectors

elementary.teach_numpy_functions()

Formula = Callable[..., Any]


class Reducer(NamedTuple):
    combine: Any
    neutral: float


SUM, LARGEST = Reducer(np.add, 0), Reducer(np.maximum, -np.inf)


class Program(NamedTuple):
    """What a kernel is compiled for. With a reducer, each task leaves its own partial results."""

    formula: Formula
    dtype: np.dtype[Any]
    operands: tuple[np.dtype[Any] | None, ...]  # None for a number
    reducer: Reducer | None
    along_columns: bool  # whether a row is reduced to a number, or the rows to one row
    # Whether the results after the first are an optimiser's running means. Those would decay into
    # subnormals and stay there, at many times the usual cost, so they are stored as 0 instead.
    updating: bool = False
    # Formulas that go along each row first, as in `ops.reductions.in_stages`.
    stages: tuple[tuple[Formula, Any], ...] = ()

    def apply(self, operands: Sequence[Any], count: Any, *earlier: Any) -> Any:
        return self.formula(*earlier, *[self._read(operand, count) for operand in operands])

    def _read(self, operand: Any, count: Any) -> Any:
        if not isinstance(operand, Pointer):
            return Lanes.full(operand, self.dtype)
        values = operand.load(count, lanes.lanes_in(self.dtype))
        if isinstance(values, Lanes):
            return values
        return values > 0 if operand.element.width == 8 else lanes.as_lanes(values, self.dtype)


def _listed(results: Any) -> tuple[Lanes, ...]:
    return results if isinstance(results, tuple) else (results,)


def _along_row(operand: Any, strides: Any, block: Any, row: Any, width: int) -> Any:
    """A function from a column to where the operand's values for it are."""
    if not isinstance(operand, Pointer):
        return lambda _: operand
    to_block, to_row, to_column = strides
    start = operand + (block * to_block + row * to_row)
    # An operand that is flat along the row is read from a vector of copies.
    copies = operand.scratch(width)
    with lanes.when(to_column < 1):
        copies.store(start.splat(width))
    start = select(to_column < 1, copies, start)
    return lambda column: start + column * to_column


def _include(total: Cell, term: Lanes, count: Any, reducer: Reducer) -> None:
    if count is not None:
        term = select(lanes.first_lanes(count, lanes.lanes_in(term.dtype)), term, reducer.neutral)
    total.now = reducer.combine(total.now, term)


@traced
def _walk(args: Any, task: Any, block: Any, top: Any, bottom: Any, left: Any, right: Any) -> None:
    program, table, *arrays = args
    width, inputs = lanes.lanes_in(program.dtype), len(program.operands)
    strides = [[table[4 + 3 * at + side] for side in range(3)] for at in range(len(arrays))]

    def results_of(row: Any, stage: Program = program, reduced: Any = None) -> Any:
        places = [_along_row(arrays[at], strides[at], block, row, width) for at in range(inputs)]
        for at, count in vectors(left, right, width):
            earlier = () if reduced is None else (place_of(0, row, at).load(count), reduced)
            yield at, count, _listed(stage.apply([place(at) for place in places], count, *earlier))

    def place_of(result: int, row: Any, column: Any) -> Any:
        to_block, to_row, _ = strides[inputs + result]
        return arrays[inputs + result] + (block * to_block + row * to_row) + column

    def stages_of(row: Any) -> Any:
        """Each leaves its values in the result's row, and its reduction for the next."""
        reduced = None
        for formula, combine in program.stages:
            reducer = SUM if combine is np.add else LARGEST
            total = Cell(Lanes.full(reducer.neutral, program.dtype))
            for at, count, (term,) in results_of(row, program._replace(formula=formula), reduced):
                place_of(0, row, at).store(term, count)
                _include(total, term, count, reducer)
            reduced = total.now.reduce(combine)
        return reduced

    if program.reducer is None:
        tiny = float(np.finfo(program.dtype).tiny)
        for row in span(top, bottom):
            for at, count, results in results_of(row, program, stages_of(row)):
                if program.updating:
                    results = results[0], *[select(np.abs(x) < tiny, 0, x) for x in results[1:]]
                for number, result in enumerate(results):
                    place_of(number, row, at).store(result, count)
        return

    combine = program.reducer.combine
    partials = [out + task * strides[-1][0] for out in arrays[inputs:]]
    neutral = Lanes.full(program.reducer.neutral, program.dtype)
    if program.along_columns:
        for row in span(top, bottom):
            totals = [Cell(neutral) for _ in partials]
            for _, count, terms in results_of(row):
                for total, term in zip(totals, terms, strict=True):
                    _include(total, term, count, program.reducer)
            for partial, total in zip(partials, totals, strict=True):
                partial[row - top] = total.now.reduce(combine)
    else:
        for at, count in vectors(left, right, width):
            for partial in partials:
                (partial + (at - left)).store(neutral, count)
        for row in span(top, bottom):
            for at, count, terms in results_of(row):
                for partial, term in zip(partials, terms, strict=True):
                    place = partial + (at - left)
                    place.store(combine(place.load(count), term), count)


def _formula(task: int, thread: int, args: Any) -> None:
    table = args[0][1]
    rows, columns, height, width = table[0], table[1], table[2], table[3]
    down, along = (rows + height - 1) // height, (columns + width - 1) // width
    top, left = task // along % down * height, task % along * width
    bottom, right = min(top + height, rows), min(left + width, columns)
    _walk(args[0], task, task // along // down, top, bottom, left, right)


_address_of = functools.cache(address_of)


def _kind(dtype: np.dtype[Any] | None) -> Any:
    if dtype is None:
        return types.float64
    return types.CPointer(types.int8 if dtype.kind == "b" else numba.from_dtype(dtype))


def _is_fixed(value: Any) -> bool:
    """Whether `value` is a part of NumPy, Python's arithmetic or glassgrad."""
    value = inspect.unwrap(value.func if isinstance(value, functools.partial) else value)
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    libraries = "glassgrad", "numpy", "math", "operator", "_operator"
    return isinstance(value, np.ufunc) or str(name).partition(".")[0] in libraries


def _may_change(formula: Any) -> bool:
    """Whether a user's formula reads more than its arguments. A kernel would freeze what it saw."""
    if _is_fixed(formula):
        return False
    if not inspect.isfunction(formula := inspect.unwrap(formula)):
        return True
    code, read = formula.__code__, inspect.getclosurevars(formula)
    outside = [*read.nonlocals.values(), *read.globals.values(), *(formula.__defaults__ or ())]
    hidden = "random" in code.co_names or any(map(inspect.iscode, code.co_consts))
    return hidden or not all(map(_is_fixed, outside))


def _trace(program: Program, kinds: Sequence[Any]) -> tuple[Any, Any]:
    """The formula's instructions and its results. It raises if `Lanes` lacks what that calls."""
    context = cpu_target.target_context
    signature = ir.FunctionType(ir.VoidType(), [context.get_value_type(kind) for kind in kinds])
    function = ir.Function(ir.Module(), signature, "formula")
    with global_compiler_lock, lanes.writing(ir.IRBuilder(function.append_basic_block())):
        operands, earlier = [lanes.traced_value(arg) for arg in function.args], list[Any]()
        for formula, combine in program.stages:
            term = program._replace(formula=formula).apply(operands, None, *earlier)
            earlier = [term, term.reduce(combine)]
        given = program.apply(operands, None, *earlier)
    if not all(isinstance(result, Lanes) for result in _listed(given)):
        raise TypeError("A kernel's results are floats that depend on its operands.")
    return function, given


@functools.cache
def compile_program(program: Program) -> tuple[int, int] | None:
    """The kernel's address, and the length of the formula's tuple: 0 if it gives one array.

    None if only NumPy can run the formula.
    """
    kinds = [_kind(dtype) for dtype in program.operands]
    if _may_change(program.formula):
        return None
    try:
        function, given = _trace(program, kinds)
    except Exception:  # If the formula itself is at fault, NumPy will say so.
        return None
    # The formula's instructions are its name in the cache. So equal formulas share a kernel, and
    # an edit to anything that a formula calls makes a new one.
    results = [result.value.get_reference() for result in _listed(given)]
    fixed = fixed_type(
        hashlib.sha256(f"{function}{results}{program[1:-1]}".encode()).hexdigest(), program
    )
    outs = [_kind(program.dtype)] * len(results)
    arguments = types.Tuple([fixed, types.CPointer(types.int64), *kinds, *outs])
    return _address_of(_formula, arguments), len(results) if isinstance(given, tuple) else 0
