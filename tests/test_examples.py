"""The examples, run as their readers run them: from another folder, in a process of their own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import glassgrad as gg
from examples.resnet import resnet18, weights_file
from tests.data.test_published import idx

EXAMPLES = Path(__file__).parent.parent / "examples"

downloads = pytest.mark.skipif(
    not os.environ.get("GLASSGRAD_FULL_TESTS"), reason="downloads ResNet-18's weights"
)


@pytest.fixture
def run(tmp_path):
    def run(script, *args, fails=False, **settings):
        command = [sys.executable, EXAMPLES / script, *args]
        env = os.environ | {"MPLBACKEND": "Agg", "PYTHONUTF8": "1"} | settings
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")
        assert bool(done.returncode) == fails, done.stderr
        return done.stderr if fails else done.stdout

    return run


def number_after(words, text):
    return float(re.search(re.escape(words) + r"\s*([-+.e\d]+)", text)[1])


def test_the_cnn_reads_98_percent_of_the_digits_and_is_drawn_without_dot(run, tmp_path):
    printed = run("train_cnn.py", PATH=str(tmp_path))
    assert number_after("Test accuracy:", printed) >= 98
    assert "Conv2d" in (tmp_path / "graph.svg").read_text("utf-8")


def test_the_cnn_ends_well_with_no_extra_and_says_what_it_went_without(run, tmp_path):
    absent = "numba", "pygraphviz", "PIL", "matplotlib", "hypothesis", "pooch"
    (tmp_path / "sitecustomize.py").write_text(
        f"import sys; sys.modules |= dict.fromkeys({absent})"
    )
    paths = os.pathsep.join([str(tmp_path), *sys.path])
    printed = run("train_cnn.py", "--epochs", "2", PATH=str(tmp_path), PYTHONPATH=paths)
    assert "Numba is not installed" in printed
    assert "needs Graphviz" in printed
    assert "Conv2d" in (tmp_path / "graph.dot").read_text("utf-8")


def test_the_cnn_reads_idx_files_and_names_one_that_is_cut_or_missing(run, tmp_path):
    labels = np.arange(64) % 2
    images = idx(255 * labels[:, None, None] * np.ones((5, 6)))
    for part in "train", "t10k":
        (tmp_path / f"{part}-images-idx3-ubyte").write_bytes(images)
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(idx(labels))
    assert "100.00% of 64" in run("train_cnn.py", "--data", ".", "--epochs", "10")
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(images[:-1])
    for folder, message in (".", "t10k-images-idx3-ubyte is damaged"), ("none", "has no train-"):
        [line] = run("train_cnn.py", "--data", folder, fails=True).splitlines()
        assert message in line


@pytest.fixture
def photos(tmp_path):
    """Noisy pictures of two colours, and one more of each to predict on."""
    noise = np.random.default_rng(0)
    for name, colour in ("blue $_$", (40, 40, 160)), ("rosé", (160, 90, 90)):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for path in [f"new {name}.jpg", *(f"photos/{name}/{n}.JPG" for n in range(20))]:
            pixels = colour + noise.integers(80, size=(noise.integers(30, 50), 40, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / path)


@pytest.mark.usefixtures("photos")
@pytest.mark.parametrize("options", [[], pytest.param(["--pretrained"], marks=downloads)])
def test_a_folder_becomes_a_classifier_for_a_later_run(run, tmp_path, options):
    printed = run("classify_folder.py", "train", "photos", "--size=48", "--epochs=8", *options)
    assert number_after("Validation accuracy:", printed) == 100
    assert len(list(tmp_path.glob("classifier.*.png"))) == 2
    printed = run("classify_folder.py", "predict", "new rosé.jpg", "new blue $_$.jpg")
    assert re.findall(r": (.*) \(", printed) == ["rosé", "blue $_$"]


@pytest.mark.usefixtures("photos")
@pytest.mark.slow
def test_the_classifier_counts_classes_keeps_a_model_and_gets_past_a_bad_file(run, tmp_path):
    train = "classify_folder.py", "train", "photos", "--size=16", "--epochs=1"
    assert "20 rosé" in run(*train)
    assert "exists" in run(*train, fails=True)
    assert len(run("classify_folder.py", "predict", "photos/rosé").splitlines()) == 20
    for name in "a.txt", "b.txt":
        (tmp_path / "photos" / "rosé" / name).write_text("notes")
    assert "2 of the files" in run("classify_folder.py", "predict", "photos/rosé", fails=True)


@downloads
def test_resnets_published_weights_give_pytorchs_logits(torch):
    from safetensors.torch import load_file

    ours, theirs = resnet18(gg.nn).eval(), resnet18(torch.nn).eval()
    ours.load_state_dict(gg.load(weights_file()))
    theirs.load_state_dict(load_file(weights_file()))
    x = gg.randn(2, 3, 224, 224)
    expected = theirs(torch.tensor(x.numpy())).detach().numpy()
    np.testing.assert_allclose(gg.predict(ours, x).numpy(), expected, rtol=0, atol=1e-3)


@downloads
def test_resnet_sees_what_the_portrait_wears(run, tmp_path):
    assert re.search("bow tie|suit|uniform", run("explain.py").splitlines()[0])
    assert (tmp_path / "explained.png").stat().st_size


# What each lesson prints even after the few epochs of its quick mode.
LESSONS = {
    "1_backpropagation": r"Largest difference: (0\.0e\+00|\d\.\de-1[5-9])",
    "2_xor": r"linear +solves XOR for 0 of 1.*\nthreshold.* 1 of 1.*\nlearned.* 1 of 1",
    "3_anatomy": r"\(6, 4, 4\) -> \(96,\) -> \(10,\)\nThis 4 is read as 4",
    "4_units": r"which digit, [789]\d",
    "5_depth": r"Sigmoid +the first layer's gradient is \d\.\de-0[6-9]",
    "6_overfitting": r"early stopping +training accuracy",
    "7_buggy_op": r"(?s)The checker objects.*The mended op passes",
    "8_pytorch_op": r"(?s)gradcheck passes.*only at ties.*The mended op passes",
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("lessons/[0-9]*.py")), ids=lambda p: p.stem)
@pytest.mark.slow
def test_a_lesson_prints_its_result_and_saves_a_picture(run, tmp_path, script):
    if "pytorch" in script.stem:
        pytest.importorskip("torch")
    printed = run(script, "--quick")
    assert re.search(LESSONS[script.stem], printed), printed
    assert (tmp_path / re.search("Picture: (.*)", printed)[1]).stat().st_size
