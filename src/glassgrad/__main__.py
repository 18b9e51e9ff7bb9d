"""Run a PyTorch script on glassgrad, with no edit."""

import argparse
import runpy
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from glassgrad.imports import stand_in_for_torch
from glassgrad.tensors import Tensor
lazy from glassgrad.viz import capture, draw
lazy from glassgrad.viz.drawing import FORMATS


@contextmanager
def _drawing_first_pass(path: Path) -> Iterator[None]:
    backward, first = Tensor.backward, ExitStack()

    def draw_too(x: Tensor, *args: Any, **options: Any) -> None:
        backward(x, *args, **options)
        first.close()
        print(f"glassgrad: drew the first backward pass in {draw(x).save(path)}", file=sys.stderr)

    with first:
        first.enter_context(capture())
        first.callback(delattr, Tensor, "backward")
        Tensor.backward = draw_too
        yield
        if Tensor.backward is draw_too:
            sys.exit(f"glassgrad: the script never called backward(), so {path} was not drawn.")


def main() -> None:
    parser = argparse.ArgumentParser("python -m glassgrad", description=__doc__)
    parser.add_argument(
        "--draw", type=Path, metavar="FILE", help="save the graph of the first backward pass"
    )
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="passed on to the script")
    options = parser.parse_args()
    script, picture = options.script, options.draw and options.draw.absolute()
    if not script.is_file():
        parser.error(f"there is no file {script}")
    if picture and picture.suffix.lower()[1:] not in FORMATS:
        parser.error(f"the name after --draw must end in .{', .'.join(FORMATS)}")
    if picture and not picture.parent.is_dir():
        parser.error(f"there is no folder {picture.parent} to draw in")
    if "--draw" in options.arguments and b"--draw" not in script.read_bytes():
        parser.error("put --draw FILE before the script's name")

    stand_in_for_torch()
    sys.argv[:] = [str(script), *options.arguments]
    sys.path[: not sys.flags.safe_path] = [str(script.resolve().parent)]
    with _drawing_first_pass(picture) if picture else nullcontext():
        try:
            runpy.run_path(str(script), run_name="__main__")
        except AttributeError as error:
            if error.name == "is_floating_point":
                error.add_note("glassgrad's dtypes are NumPy's. Write x.is_floating_point().")
            raise


if __name__ == "__main__":
    main()
