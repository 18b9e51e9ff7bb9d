"""How tensors are printed."""

from typing import Any

import numpy as np

options: dict[str, Any] = {"precision": 4}


def text_of(x: Any) -> str:
    values, node = np.asarray(x._data), x._node
    parts = [np.array2string(values, separator=", ", prefix="tensor(", **options)]
    if not values.size and values.ndim > 1:
        parts.append(f"shape={values.shape}")
    if values.dtype.name not in ("float32", "int64", "bool"):
        parts.append(f"dtype={values.dtype}")
    if x.name is not None:
        parts.append(f"name={x.name!r}")
    if node is not None:
        parts.append(f"grad_fn={node.op}" if node.op else "requires_grad=True")
    return f"tensor({', '.join(parts)})"


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    *,
    sci_mode: bool | None = None,
) -> None:
    """Set the digits shown, the size beyond which only the edges are, and the width of a line."""
    given = {"precision": precision, "threshold": threshold, "edgeitems": edgeitems}
    given |= {
        "max_line_width": linewidth,
        "suppress_small": None if sci_mode is None else not sci_mode,
    }
    options.update({name: value for name, value in given.items() if value is not None})
