"""The table of ops: the `ROWS` of every module in this folder."""

import pkgutil
from importlib import import_module

TABLE = [
    row
    for module in pkgutil.iter_modules(__path__)
    for row in getattr(import_module(f"{__name__}.{module.name}"), "ROWS", ())
]
