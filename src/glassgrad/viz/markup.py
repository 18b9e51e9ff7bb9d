"""Graphviz's HTML-like labels. All text passes through `text`, which keeps it text."""

import html
import re
from collections.abc import Iterable

from glassgrad.viz.numbers import INK

LONGEST_NAME = 60
# What XML cannot hold, or would turn into a space.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def printable(words: str) -> str:
    return _UNPRINTABLE.sub(lambda match: repr(match[0])[1:-1], words)


def shortened(name: str) -> str:
    """With its middle left out if it is so long that it would push the picture off the page."""
    return (
        name
        if len(name) <= LONGEST_NAME
        else f"{name[: LONGEST_NAME // 2]}…{name[-LONGEST_NAME // 3 :]}"
    )


def text(words: str, size: int = 12, colour: str = INK, bold: bool = False) -> str:
    # Graphviz reads \N as the node's name even here, and trips over a lone closing bracket.
    safe = html.escape(printable(words)).replace("\\", "\\\\").replace("]", "&#93;") or " "
    return f'<FONT POINT-SIZE="{size}" COLOR="{colour}">{f"<B>{safe}</B>" if bold else safe}</FONT>'


def _attributes(attributes: dict[str, object]) -> str:
    return "".join(f' {name.upper()}="{value}"' for name, value in attributes.items())


def cell(content: str = "", /, **attributes: object) -> str:
    return f"<TD{_attributes(attributes)}>{content}</TD>"


def patch(colour: str, width: int, height: int, **attributes: object) -> str:
    return cell(bgcolor=colour, width=width, height=height, fixedsize="true", **attributes)


def table(rows: Iterable[Iterable[str]], **attributes: object) -> str:
    attributes = {"border": 0, "cellborder": 0, "cellspacing": 0, "cellpadding": 0, **attributes}
    body = "".join(f"<TR>{''.join(row)}</TR>" for row in rows)
    return f"<TABLE{_attributes(attributes)}>{body}</TABLE>"
