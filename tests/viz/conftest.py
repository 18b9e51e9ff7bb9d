import shutil
import sys

import pytest


@pytest.fixture(params=["dot", "pygraphviz"])
def renderer(request, monkeypatch):
    """Each way to render, with the other out of reach."""
    if request.param == "dot":
        if not shutil.which("dot"):
            pytest.skip("needs Graphviz's dot")
        monkeypatch.setitem(sys.modules, "pygraphviz", None)
    else:
        monkeypatch.setenv("PATH", "")
