"""The instructions that turn a vector of one dtype into another."""

from typing import Any

from llvmlite import ir

from glassgrad.geometry import DType
from glassgrad.kernels.codegen import lanes

_FLOATS = {2: ir.HalfType(), 4: ir.FloatType(), 8: ir.DoubleType()}
_HAS_HALVES = "+f16c" in lanes.TARGET[2] or not lanes.TARGET[0].startswith("x86")


def can_cast(source: DType, target: DType) -> bool:
    """Floats go to integers by NumPy, since LLVM leaves open what becomes of those too large."""
    if "e" in (source.char, target.char):
        return _HAS_HALVES and {source.char, target.char} == {"e", "f"}
    return target.kind == "f" or source.kind == "b" or (source.kind, target.kind) == ("f", "b")


def cast_vector(source: Any, target: Any, at: lanes.Int, count: int, dtypes: Any) -> None:
    """Convert `count` elements from `at` on. The two pointers may be of any type."""
    code, (before, after) = lanes.code, dtypes
    elements = [
        _FLOATS[d.itemsize] if d.kind == "f" else ir.IntType(8 * d.itemsize) for d in dtypes
    ]
    old, new = (ir.VectorType(element, count) for element in elements)
    read, written = (
        code.bitcast(
            code.gep(code.bitcast(p.value, kind.element.as_pointer()), [at.value]),
            kind.as_pointer(),
        )
        for p, kind in ((source, old), (target, new))
    )
    values = code.load(read, align=1)
    if after.kind == "b":
        values = code.zext(code.fcmp_unordered("!=", values, old(None)), new)
    elif before.kind == "f":
        values = (code.fpext if after.itemsize > before.itemsize else code.fptrunc)(values, new)
    elif after.kind == "f":
        values = (code.sitofp if before.kind == "i" else code.uitofp)(values, new)
    else:
        values = code.zext(values, new)
    code.store(values, written, align=1)
