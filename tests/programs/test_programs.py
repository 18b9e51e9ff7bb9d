"""Each script is written for PyTorch, and runs here with nothing changed but its imports."""

import re
from pathlib import Path

import numpy as np
import pytest

import glassgrad as gg

SCRIPTS = sorted(Path(__file__).parent.glob("scripts/*.py"))
every_script = pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)


def run(source):
    names = {"__name__": "script"}
    exec(source, names)
    return names["build"], names["train"]


def ported(source):
    source = re.sub(r"^import torch$", "import glassgrad as torch", source, flags=re.MULTILINE)
    return re.sub(r"^(import|from) torch\b", r"\1 glassgrad", source, flags=re.MULTILINE)


@every_script
def test_the_loss_curve_is_pytorchs(script, torch, tmp_path):
    from safetensors.torch import save_file

    source = script.read_text("utf-8")
    torch.manual_seed(0)
    build, train = run(source)
    model = build()
    save_file({k: v.clone() for k, v in model.state_dict().items()}, tmp_path / "start")
    expected = train(model)

    build, train = run(ported(source))
    model = build()
    model.load_state_dict(gg.load(tmp_path / "start"))
    assert len(expected) >= 30
    np.testing.assert_allclose(train(model), expected, rtol=1e-3)


@every_script
def test_the_loss_falls_from_glassgrads_own_initial_weights(script):
    build, train = run(ported(script.read_text("utf-8")))
    losses = train(build())
    assert np.mean(losses[-5:]) < 0.75 * np.mean(losses[:5])
