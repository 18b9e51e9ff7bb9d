"""From DOT to an image, by Graphviz's `dot` or the copy of Graphviz in pygraphviz."""

import shutil
import subprocess
import sys
from pathlib import Path

import graphviz

# In a process of its own, as `dot` is: its font library writes harmless warnings to stderr.
_AS_DOT = """
import sys
sys.path.append(sys.argv[2])
from pygraphviz import AGraph
graph = AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1], prog="dot"))
"""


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
    folder = str(Path(pygraphviz.__file__).parents[1])
    command = [sys.executable, "-P", "-c", _AS_DOT, kind, folder]
    done = subprocess.run(command, input=source.encode(), capture_output=True)
    if done.returncode:
        raise RuntimeError(f"Graphviz failed: {done.stderr.decode(errors='replace')}")
    return done.stdout
