"""Running a formula over broadcast arrays: storing its results, or combining them along axes.

Whatever their shapes, the operands are walked as blocks of rows of columns, in memory order.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from glassgrad.kernels import elementary, lanes, layout, memory
from glassgrad.kernels.compiler import address_of, fixed_type, traced
from glassgrad.kernels.lanes import Cell, Lanes, Pointer, select, span, vectors
from glassgrad.kernels.layout import PLANS, TASK_SIZE, Array, Shape
from glassgrad.kernels.threads import launch

elementary.teach_numpy_functions()

Formula = Callable[..., Any]
# Of an array its dtype, shape and strides; of a number its type.
Description = Any

_READABLE = (np.dtype(bool), np.dtype(np.uint16))
LONGEST_RUN = 128  # terms added one after another, which bounds the rounding error


class Reducer(NamedTuple):
    combine: Any
    neutral: float


class Program(NamedTuple):
    """What a kernel is compiled for."""

    formula: Formula
    dtype: np.dtype[Any]
    operands: int
    reducer: Reducer | None
    along_columns: bool


def _read(operand: Any, count: Any, dtype: np.dtype[Any]) -> Any:
    if not isinstance(operand, Pointer):
        return Lanes.full(operand, dtype)
    values = operand.load(count, lanes.lanes_in(dtype))
    if isinstance(values, Lanes):
        return values
    return values > 0 if operand.element.width == 8 else lanes.as_lanes(values, dtype)


def _apply(program: Program, operands: Sequence[Any], count: Any) -> Any:
    return program.formula(*[_read(operand, count, program.dtype) for operand in operands])


def _listed(results: Any) -> tuple[Lanes, ...]:
    return results if isinstance(results, tuple) else (results,)


@traced
def _walk(args: Any, task: Any, block: Any, top: Any, bottom: Any, left: Any, right: Any) -> None:
    program, table, *arrays = args
    width = lanes.lanes_in(program.dtype)
    # After its four sizes, the table has each array's strides: of blocks, rows and columns.
    strides = [[table[4 + 3 * at + side] for side in range(3)] for at in range(len(arrays))]
    spares = [array.scratch(width) if isinstance(array, Pointer) else None for array in arrays]
    outs = arrays[program.operands :]
    if program.reducer:
        combine, neutral = (
            program.reducer.combine,
            Lanes.full(program.reducer.neutral, program.dtype),
        )
        sums = outs[0] + task * strides[-1][0]
        if not program.along_columns:
            for at, count in vectors(left, right, width):
                (sums + (at - left)).store(neutral, count)

    for row in span(top, bottom):
        starts = []
        for array, (to_block, to_row, _), spare in zip(arrays, strides, spares, strict=True):
            starts.append(array + (block * to_block + row * to_row) if spare is not None else array)
        for at in range(program.operands):
            if spares[at] is not None:
                # An operand that is flat along the row is read from a vector of copies.
                with lanes.when(strides[at][2] < 1):
                    spares[at].store(starts[at].splat(width))
                starts[at] = select(strides[at][2] < 1, spares[at], starts[at])
        if program.along_columns:
            total = Cell(neutral)
        for at, count in vectors(left, right, width):
            operands = [
                start + at * stride[2] if isinstance(start, Pointer) else start
                for start, stride in zip(starts[: program.operands], strides, strict=False)
            ]
            results = _listed(_apply(program, operands, count))
            if not program.reducer:
                for start, result in zip(starts[program.operands :], results, strict=True):
                    (start + at).store(result, count)
            elif not program.along_columns:
                place = sums + (at - left)
                place.store(combine(place.load(count), results[0]), count)
            elif count is None:
                total.now = combine(total.now, results[0])
            else:
                inside = lanes.first_lanes(count, width)
                total.now = combine(total.now, select(inside, results[0], neutral))
        if program.along_columns:
            value = total.now
            for bit in range(width.bit_length() - 1):
                value = combine(value, value.shuffle(value, [i ^ 1 << bit for i in range(width)]))
            sums[row - top] = value


def _body(task: int, thread: int, args: Any) -> None:
    table = args[0][1]
    rows, columns, height, width = table[0], table[1], table[2], table[3]
    down, along = (rows + height - 1) // height, (columns + width - 1) // width
    top, left = task // along % down * height, task % along * width
    bottom, right = min(top + height, rows), min(left + width, columns)
    _walk(args[0], task, task // along // down, top, bottom, left, right)


_address_of = functools.cache(address_of)


@functools.cache
def _compile(program: Program, dtypes: tuple[Any, ...]) -> tuple[int, int] | None:
    """The kernel's address and the number of its results; None if the formula cannot be traced."""
    kinds = [
        types.float64
        if d is None
        else types.CPointer(numba.from_dtype(np.dtype("i1" if d == "?" else d)))
        for d in dtypes
    ]
    # The instructions are the formula's name in the cache. Equal formulas share a kernel, and an
    # edit to anything that a formula calls makes a new one.
    model = lanes.cpu_target.target_context
    kind = ir.FunctionType(ir.VoidType(), [model.get_value_type(each) for each in kinds])
    function = ir.Function(ir.Module(), kind, "formula")
    with global_compiler_lock, lanes.writing(ir.IRBuilder(function.append_basic_block())):
        given = _apply(program, [lanes.traced_value(arg) for arg in function.args], None)
    results = _listed(given)
    if not all(isinstance(result, Lanes) for result in results):
        return None
    text = f"{function}{[result.value.get_reference() for result in results]}{program[1:]}"
    fixed = fixed_type(hashlib.sha256(text.encode()).hexdigest(), program)
    outs = [types.CPointer(numba.from_dtype(program.dtype))] * len(results)
    arguments = types.Tuple([fixed, types.CPointer(types.int64), *kinds, *outs])
    return _address_of(_body, arguments), len(results) if isinstance(given, tuple) else 0


class Plan(NamedTuple):
    address: int
    results: int  # 0 if the formula gives one array, not a tuple
    tasks: int
    table: Array
    # The positions of the operands that must first be converted, each with the function for it.
    conversions: list[tuple[int, Callable[[Any], Any]]]
    shape: Shape
    dtype: np.dtype[Any]
    strides: Shape | None
    finish: Callable[[Array], Array] | None


def describe(args: Sequence[Any]) -> tuple[Description, ...]:
    return tuple(
        [(a.dtype, a.shape, a.strides) if type(a) is np.ndarray else type(a) for a in args]
    )


def _dtype(described: Sequence[Description]) -> np.dtype[Any] | None:
    """The one float dtype among the operands, if the kernels can read them all."""
    found = set()
    for item in described:
        if isinstance(item, tuple):
            found.add(item[0])
            if any(stride % item[0].itemsize for stride in item[2]):
                return None
        elif item in (np.float32, np.float64):
            found.add(np.dtype(item))
        elif item not in (int, float):
            return None
    found -= set(_READABLE)
    return found.pop() if len(found) == 1 and found <= set(layout.FLOATS) else None


def _steps(item: Description, shape: Shape) -> Shape:
    """An operand's strides in elements, once it is broadcast."""
    if not isinstance(item, tuple):
        return (0,) * len(shape)
    dtype, sizes, strides = item
    own = [0 if n == 1 else s // dtype.itemsize for n, s in zip(sizes, strides, strict=True)]
    return (*[0] * (len(shape) - len(own)), *own)


@functools.lru_cache(4 * PLANS)
def plan(
    formula: Formula,
    described: tuple[Description, ...],
    reducer: Reducer | None = None,
    axes: Shape = (),
) -> Plan | None:
    dtype = _dtype(described)
    shape = np.broadcast_shapes(*[item[1] for item in described if isinstance(item, tuple)])
    if dtype is None or math.prod(shape) == 0:
        return None
    steps = [_steps(item, shape) for item in described]
    long = [axis for axis, size in enumerate(shape) if size > 1]
    # The result is laid out like the last of the operands that vary along the most axes. In a
    # rule that is an array from the forward pass, whose layout the earlier layers will expect.
    lead = max(reversed(steps), key=lambda each: sum(each[axis] != 0 for axis in long))
    order = layout.memory_order(lead) if all(lead[a] for a in long) else list(range(len(shape)))
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    target = _steps((np.dtype("i1"), kept, layout.dense_strides(kept, order)), shape)

    def walk() -> list[Shape]:
        return layout.merged([(shape[a], target[a], *[each[a] for each in steps]) for a in order])

    conversions: dict[int, Callable[[Any], Any]] = {
        at: float
        for at, item in enumerate(described)
        if item is not float and isinstance(item, type)
    }
    # Operands that cannot be walked as they lie are copied: first those with gaps, then all.
    dense = layout.dense_strides(shape, order)
    for copy_all in False, True:
        sides = walk()
        for at, item in enumerate(described):
            awkward = len(sides) > 3 if copy_all else sides and sides[-1][2 + at] not in (0, 1)
            if awkward and any(steps[at]) and steps[at] != dense:
                strides = tuple(step * item[0].itemsize for step in dense)
                conversions[at] = functools.partial(_densely, shape, strides)
                steps[at] = dense
    sides = walk()
    if len(sides) > 3:
        return None
    flat = (1, 0, *[0] * len(steps))
    blocks, rows, columns = [flat] * (3 - len(sides)) + sides
    if reducer and columns[1] and rows[1]:
        blocks, rows = rows, blocks  # nothing is reduced but the blocks: take them for the rows
    reduced = [side[1] == 0 for side in (blocks, rows, columns)]
    if reducer and not any(reduced):
        return None
    along_columns = reducer is not None and reduced[2]

    # Short rows are walked several at a time, with per-column operands repeated to match.
    fold = 1
    pairs = list(zip(rows[2:], columns[2:], strict=True))
    if not along_columns and all(down in (0, along * columns[0]) for down, along in pairs):
        repeated = [at for at, (down, along) in enumerate(pairs) if along and not down]
        wanted = 1 if columns[0] % 32 == 0 and not reducer else 256 // columns[0]
        if not any(blocks[2 + at] for at in repeated) and not (
            repeated and set(repeated) & set(conversions)
        ):
            fold = next(n for n in range(max(wanted, 1), 0, -1) if rows[0] % n == 0)
        for at in repeated if fold > 1 else ():
            conversions[at] = functools.partial(
                _repeated, order, np.arange(fold * columns[0]) % columns[0]
            )
        rows = (rows[0] // fold, *[step * fold for step in rows[1:]])
        columns = (columns[0] * fold, *columns[1:])

    longest = LONGEST_RUN * lanes.lanes_in(dtype) if reducer else TASK_SIZE
    width = min(columns[0], longest)
    height = min(rows[0], max(TASK_SIZE // width, 1))
    if reducer and not along_columns:
        height = min(rows[0], LONGEST_RUN, max(height, 32))
    grid = (blocks[0], -(-rows[0] // height), -(-columns[0] // width))

    dtypes = tuple(item[0] if isinstance(item, tuple) else None for item in described)
    compiled = _compile(Program(formula, dtype, len(described), reducer, along_columns), dtypes)
    if compiled is None:
        return None
    target_steps, *operand_steps = zip(blocks[1:], rows[1:], columns[1:], strict=True)
    strides = layout.dense_strides(kept, order, dtype.itemsize)
    finish = None
    if reducer:
        partials = (*grid, height if along_columns else width)
        target_steps = (partials[-1], 0, 0)
        sizes = blocks[0], rows[0], columns[0]
        finish = functools.partial(_finish, reducer, sizes, reduced, fold, kept, strides)
    table = [
        (rows[0], columns[0], height, width),
        *operand_steps,
        *[target_steps] * (compiled[1] or 1),
    ]
    return Plan(
        *compiled,
        math.prod(grid),
        np.concatenate(table, dtype=np.int64),
        list(conversions.items()),
        *((partials, dtype, None) if reducer else (shape, dtype, strides)),
        finish,
    )


def _densely(shape: Shape, strides: Shape, operand: Array) -> Array:
    return layout.copy_as(np.broadcast_to(operand, shape), strides)


def _repeated(order: list[int], picks: Array, operand: Array) -> Array:
    full = operand.reshape((1,) * (len(order) - operand.ndim) + operand.shape).transpose(order)
    return full[tuple([slice(None if step else 1) for step in full.strides])].take(picks)


def _finish(
    reducer: Reducer,
    sizes: Shape,
    reduced: list[bool],
    fold: int,
    kept: Shape,
    strides: Shape,
    partials: Array,
) -> Array:
    """Combine the tasks' results, which are (blocks, bands of rows, bands of columns, values)."""
    blocks, rows, columns = sizes
    if reduced[2]:
        values = partials.transpose(0, 1, 3, 2).reshape(blocks, -1, partials.shape[2])[:, :rows]
    else:
        values = partials.reshape(*partials.shape[:2], -1)[..., :columns]
        values = values.reshape(blocks, -1, columns // fold)
    axes = tuple([axis for axis in range(3) if reduced[axis] and values.shape[axis] > 1])
    if axes:
        with np.errstate(all="ignore"):
            values = reducer.combine.reduce(values, axes, np.float64).astype(partials.dtype)
    return np.ndarray(kept, values.dtype, np.ascontiguousarray(values), 0, strides)


def run(chosen: Plan, args: Sequence[Any]) -> list[Array]:
    address, results, tasks, table, conversions, shape, dtype, strides, _ = chosen
    if conversions:
        args = list(args)
        for at, convert in conversions:
            args[at] = convert(args[at])
    outs = [memory.empty(shape, dtype, strides) for _ in range(results or 1)]
    launch(address, tasks, 0, table, *args, *outs)
    return outs


def evaluate(formula: Formula, args: Sequence[Any]) -> Any:
    chosen = plan(formula, describe(args))
    if chosen is None:
        return None
    outs = run(chosen, args)
    return tuple(outs) if chosen.results else outs[0]
