import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_one_script_redraws_every_file_of_the_gallery(tmp_path):
    pyplot.switch_backend("agg")
    runpy.run_path(str(ROOT / "scripts" / "gallery.py"))["main"](tmp_path)
    pyplot.close("all")
    drawn = {path.name for path in tmp_path.iterdir()}
    assert drawn == {path.name for path in (ROOT / "docs" / "gallery").iterdir()}
    page = (ROOT / "docs" / "gallery.md").read_text("utf-8")
    assert [name for name in drawn if f"(gallery/{name})" not in page] == []
