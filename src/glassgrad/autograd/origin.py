"""Finding the line of the user's program that is running."""

import inspect
import linecache

_LIBRARIES = ("glassgrad", "numpy", "contextlib")


def user_line() -> str:
    """The innermost call outside glassgrad and NumPy, as `file:line: source`."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
    if frame is None:
        return "an unknown line"
    file, line = frame.f_code.co_filename, frame.f_lineno
    source = linecache.getline(file, line).strip()
    return f"{file}:{line}: {source}" if source else f"{file}:{line}"
