"""`python -m glassgrad`, and what a script is told of the names that glassgrad lacks."""

import re
import subprocess
import sys

import pytest

import glassgrad as gg
from glassgrad import absent

SCRIPT = """
import sys
import torch, torch.nn.parallel, torch.backends.cudnn as cudnn, torchvision.transforms as T
from torch.autograd import Variable
from torch.utils.data.sampler import SubsetRandomSampler
from torchvision import models
import beside

if __name__ == "__main__":
    cudnn.benchmark = True
    for name in "first_loss", "second_loss":
        loss = beside.model(torch.ones(5, 30)).sum()
        loss.name = name
        loss.backward()
    print(type(loss).__module__, T.__name__, sys.argv[1:])
"""


@pytest.fixture
def run(tmp_path):
    (tmp_path / "course").mkdir()
    (tmp_path / "course/beside.py").write_text("from torch import nn\nmodel = nn.Linear(30, 2)")

    def run(*arguments, source=SCRIPT):
        (tmp_path / "course/main.py").write_text(source)
        command = [sys.executable, "-m", "glassgrad", *arguments]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_a_script_runs_unedited_with_its_arguments_and_its_first_pass_is_drawn(run, tmp_path):
    done = run("--draw", "pass.dot", "course/main.py", "--help", "-x", "3")
    assert done.returncode == 0, done.stderr
    modules = "glassgrad.tensors.core.tensor glassgrad.vision.transforms"
    assert done.stdout == f"{modules} ['--help', '-x', '3']\n"
    drawing = (tmp_path / "pass.dot").read_text("utf-8")
    assert "first_loss" in drawing
    assert "second_loss" not in drawing


@pytest.mark.parametrize(
    ("arguments", "source", "status", "message"),
    [
        ("course/main.py", "raise SystemExit(7)", 7, ""),
        ("course/main.py", "import torch.sparse", 1, "glassgrad has no sparse. docs/pytorch.md"),
        ("course/main.py", "import torch; torch.half.is_floating_point", 1, "Write x.is_float"),
        ("course/other.py", "", 2, "no file"),
        ("--draw a.jpg course/main.py", "", 2, ".svg"),
        ("--draw no/a.svg course/main.py", "", 2, "no folder"),
        ("course/main.py --draw a.svg", "", 2, "before the script"),
        ("--draw a.svg course/main.py", "", 1, "never called backward"),
    ],
)
def test_failures_are_reported(run, arguments, source, status, message):
    done = run(*arguments.split(), source=source)
    assert done.returncode == status
    assert message in done.stderr


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("from glassgrad.autograd import Variable; Variable(x)", "x.requires_grad_()"),
        ("gg.jit.script(model)", "state_dict()"),
        ("from glassgrad.jit import ScriptModule\nclass A(ScriptModule): pass", "as it is"),
        ("from glassgrad.cuda.amp import GradScaler; GradScaler()", "float32"),
        ("import glassgrad.nn.parallel.distributed as d; d.Parallel(model)", "every core"),
        ("from glassgrad.vision.models import resnet18; resnet18()", "load_state_dict"),
        ("from glassgrad.nn.init import xavier_uniform", "init.xavier_uniform_("),
        ("gg.vision.transforms.ColorJitter", "function of a PIL image"),
        ("gg.cuda.FloatTensor", 'device = "cpu"'),
        ("x.cuda()", 'device = "cpu"'),
        ("model.cuda()", 'device = "cpu"'),
        ("model.to('mps')", 'device = "cpu"'),
        ("model.register_backward_hook(print)", "register_full_backward_hook"),
        ("gg.save(model, 'model.pt')", "save(model.state_dict(), path)"),
        ("gg.nn.MSELoss(size_average=False)", 'reduction="sum"'),
        ("gg.nn.functional.l1_loss(x, x, reduce=False)", 'reduction="none"'),
    ],
)
def test_what_stays_out_fails_with_the_line_to_write(line, advice):
    with pytest.raises(Exception, match=re.escape(advice)):
        exec(line, {"gg": gg, "x": gg.ones(1), "model": gg.nn.Linear(1, 1)})


def test_all_advice_is_for_a_name_that_is_absent_and_reaches_the_user():
    owners = {"Tensor": gg.ones(1), "Module": gg.nn.ReLU()}
    owners["MNIST"] = object.__new__(gg.vision.datasets.MNIST)
    for names, advice in (absent.ADVICE | absent.IMPORTABLE).items():
        for name in names.replace("*", "other").split():
            call = f"{name}()" if name.split(".")[0] in owners else f"gg.{name}()"
            with pytest.raises((AttributeError, NotImplementedError), match=re.escape(advice)):
                eval(call, {"gg": gg, **owners})


def test_pytorchs_inner_modules_give_the_same_classes_and_displace_nothing():
    from glassgrad.distributions.normal import Normal
    from glassgrad.nn.modules.module import Module
    from glassgrad.nn.modules.utils import Linear

    assert (Normal, Module, Linear) == (gg.distributions.Normal, gg.nn.Module, gg.nn.Linear)
    assert gg.nn.utils.clip_grad_norm_
