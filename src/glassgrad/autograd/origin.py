"""Finding source code: the line of the user's program that is running, and that of a lambda."""

import ast
import functools
import inspect
import linecache
import re
from types import CodeType

_LIBRARIES = ("glassgrad", "numpy", "contextlib")
_CELL = re.compile(r"ipykernel_\d+.\d+\.py$|^<ipython-input-")


def place(file: str, line: int) -> str:
    """`file:line`. A notebook's cells have made-up file names, which tell their user nothing."""
    return f"notebook cell, line {line}" if _CELL.search(file) else f"{file}:{line}"


def user_line() -> str:
    """The innermost call outside glassgrad and NumPy, as `file:line: source`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line).strip()
    return place(file, line) + (f": {source}" if source else "")


_parsed = functools.lru_cache(maxsize=16)(ast.parse)


def lambda_of(code: CodeType) -> ast.Lambda:
    """The source of a lambda. A line may hold several, but the code of each knows its columns."""
    spans = set(code.co_positions())
    tree = _parsed("".join(linecache.getlines(code.co_filename)))
    for found in reversed([*ast.walk(tree)]):  # A lambda comes before those that hold it.
        if isinstance(found, ast.Lambda) and found.lineno == code.co_firstlineno:
            parts = [part for part in ast.walk(found.body) if isinstance(part, ast.expr)]
            if spans & {(p.lineno, p.end_lineno, p.col_offset, p.end_col_offset) for p in parts}:
                return found
    raise OSError("The source of this lambda is not available.")
