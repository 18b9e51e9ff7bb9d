"""From DOT to an image, by Graphviz's `dot` or the copy of Graphviz in pygraphviz."""

import shutil

import graphviz


def render(source: str, kind: str) -> bytes:
    """Lay `source` out as "svg", "png" or "pdf"."""
    if shutil.which("dot"):
        return bytes(graphviz.pipe("dot", kind, source.encode(), quiet=True))
    try:
        import pygraphviz
    except ImportError as error:
        raise RuntimeError(
            f"Drawing {kind.upper()} needs Graphviz ({error}). Either install its `dot` program "
            '(graphviz.org/download), or in the glassgrad folder run: pip install ".[render]". '
            "On Linux the latter needs the system's glib, X11 libraries and fonts. "
            "Saving as .dot needs neither."
        ) from None
    return bytes(pygraphviz.AGraph(string=source).draw(format=kind, prog="dot"))
