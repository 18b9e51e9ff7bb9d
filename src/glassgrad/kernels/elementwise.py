"""A formula of each element of broadcast arrays, in one pass."""

from collections.abc import Callable, Sequence
from typing import Any

from glassgrad.kernels import memory, walks
from glassgrad.kernels.formulas import Formula, Program, compile_program
from glassgrad.kernels.layout import TASK_SIZE
from glassgrad.kernels.plans import remembered
from glassgrad.kernels.threads import launch
from glassgrad.kernels.walks import Description, Walk, describe


@remembered
def _prepare(
    formula: Formula, described: tuple[Description, ...]
) -> Callable[[Sequence[Any], bool], Any]:
    dtype = walks.common_dtype(described)
    if dtype is None or (walk := Walk(described)).sides is None:
        return lambda *_: None
    blocks, rows, columns = walk.sides
    if columns.size % 32 and columns.size < walks.SHORT_ROW:
        rows, columns = walk.lengthen_rows(rows, columns)
    width = min(columns.size, TASK_SIZE)
    height = TASK_SIZE // width
    tasks = blocks.size * -(-rows.size // height) * -(-columns.size // width)

    program = Program(formula, dtype, walks.operand_dtypes(described), None, False)
    if not (compiled := compile_program(program)):
        return lambda *_: None
    address, results = compiled
    table = walks.table([blocks, rows, columns], (height, width), None, results or 1)
    conversions = list(walk.conversions.items())
    result = walk.shape, dtype, walk.strides(dtype.itemsize)
    fits = [item == (dtype, result[0], result[2]) for item in described]

    def one(args: Sequence[Any], spare: bool) -> Any:
        if conversions:
            args = walks.converted(args, conversions)
        reuse = spare and fits[0] and memory.is_alone(args[0])
        out = args[0] if reuse else memory.empty(*result)
        launch(address, tasks, 0, table, *args, out)
        return out

    def several(args: Sequence[Any], spare: bool) -> Any:
        outs = [args[at] if fits[at] else memory.empty(*result) for at in range(1, results + 1)]
        if fits[1] and not (spare and memory.is_alone(args[1])):
            outs[0] = memory.empty(*result)
        launch(address, tasks, 0, table, *walks.converted(args, conversions), *outs)
        return outs

    return several if results else one


def evaluate(formula: Formula, args: Sequence[Any], spare: bool = False) -> Any:
    """`kernels.pointwise` for a formula that gives an array, `kernels.update` for a tuple."""
    return _prepare(formula, describe(args))(args, spare)
