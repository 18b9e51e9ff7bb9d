"""Finding the line of the user's program that is running."""

import inspect
import linecache
import re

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
