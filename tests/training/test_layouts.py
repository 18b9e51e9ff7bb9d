import shutil

import numpy as np
import pytest

import glassgrad as gg
from glassgrad import nn
from glassgrad.optim import lr_scheduler
from tests.fixtures.fit_layout_1 import runs
from tests.fixtures.fit_layout_2 import write


def released(name, folder):
    return shutil.copy(runs.FOLDER / f"{name}.safetensors", folder)


def assert_ends_as_released(name, end):
    expected = gg.load(runs.FOLDER / "ends.safetensors")[name]
    assert end.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(end[key], expected[key], rtol=1e-4, atol=1e-5, err_msg=key)


@pytest.mark.parametrize("name", runs.RUNS)
def test_a_run_of_the_first_release_resumes_to_the_end_that_it_had(tmp_path, name):
    run = runs.build(name)
    # Only a run that is resumed, not started again, can end rightly from these weights.
    for p in run["model"].parameters():
        p.detach().zero_()
    assert_ends_as_released(name, runs.finish(run, released(name, tmp_path)))


@pytest.mark.parametrize("name", write.NAMES)
def test_a_run_of_layout_2_resumes_to_the_same_end(tmp_path, capsys, name):
    path = shutil.copy(write.FOLDER / f"{name}.safetensors", tmp_path)
    assert_ends_as_released(name, runs.finish(runs.build(name) | {"progress": True}, path))
    assert "after epoch 2" in capsys.readouterr().out


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("name", runs.RUNS)
def test_a_released_run_can_be_resumed_again_once_it_is_in_todays_layout(tmp_path, name, live):
    path, run = released(name, tmp_path), runs.build(name)
    for epochs in 2, 3:
        runs.finish(run | {"epochs": epochs}, path)
        run = run if live else runs.build(name)
    assert_ends_as_released(name, runs.finish(run, path))


def in_group(number, **settings):
    return lambda run: run["optimizer"].param_groups[number].update(settings)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("mape", in_group(1, lr=0.5), "lr of group 1"),
        ("mape", in_group(0, betas=(0.5, 0.999)), "betas"),
        ("mape", lambda run: run["model"][0].requires_grad_(False), "requires_grad"),
        ("logits", in_group(1, lr=0.5), "lr of group 1"),
        ("l1", in_group(1, lr=0.5, initial_lr=0.5), "lr of group 1"),
        ("kl", in_group(1, initial_lr=0.5), "initial_lr of group 1"),
        ("tokens", in_group(0, weight_decay=0.5), "weight_decay"),
        ("mse", lambda run: setattr(run["scheduler"], "eta_min", 0), "eta_min"),
        ("logits", lambda run: setattr(run["scheduler"], "patience", 5), "patience"),
        ("images", lambda run: setattr(run["model"][4], "p", 0.3), "p of layer 4"),
        ("mape", lambda run: run.update(batch_size=4), "batch_size"),
        ("mape", lambda run: run.update(loss=nn.L1Loss()), "L1Loss"),
        ("mape", lambda run: run.update(val=None), "validation examples"),
    ],
)
def test_what_a_released_file_holds_is_used_to_refuse_another_run(tmp_path, name, change, message):
    run = runs.build(name)
    change(run)
    with pytest.raises(ValueError, match=f"another run.*{message}"):
        runs.finish(run, released(name, tmp_path))


def test_a_released_run_is_lengthened_with_the_new_schedule(tmp_path):
    def longer():
        run = runs.build("mse") | {"epochs": 8}
        return run | {"scheduler": lr_scheduler.CosineAnnealingLR(run["optimizer"], 8, 0.001)}

    resumed = runs.finish(longer(), released("mse", tmp_path))
    assert resumed["lr"][2:] == pytest.approx(runs.finish(longer())["lr"][2:])


@pytest.mark.parametrize("folder", [runs.FOLDER, write.FOLDER])
@pytest.mark.parametrize("name", write.NAMES)
def test_arguments_that_a_later_version_adds_lock_nobody_out(tmp_path, monkeypatch, folder, name):
    monkeypatch.setattr(nn.Module, "extra_repr", lambda _: "in other words")
    run = runs.build(name)
    for part in *run["model"].modules(), run["loss"], run["scheduler"]:
        if part is not None:
            part.added = "later"
    for settings in run["optimizer"].defaults, *run["optimizer"].param_groups:
        settings["added"] = "later"
    path = shutil.copy(folder / f"{name}.safetensors", tmp_path)
    assert_ends_as_released(name, runs.finish(run, path))


def test_a_newer_layout_asks_for_an_upgrade(tmp_path):
    gg.save({"fit_layout": 3}, tmp_path / "run")
    with pytest.raises(ValueError, match=r"layout 3.*Upgrade glassgrad"):
        runs.finish(runs.build("mape"), tmp_path / "run")
