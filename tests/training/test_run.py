import subprocess
import sys

import pytest

import glassgrad as gg
from benchmarks.workloads import convnet
from tests.training import job


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("batches", [2, 6, 15, 30])
def test_after_ctrl_c_a_run_resumes_to_the_same_bits(tmp_path, batches):
    path = tmp_path / "new folder/run.safetensors"
    with pytest.raises(KeyboardInterrupt):
        job.noisy(path, on_loss=job.after(batches, interrupt))
    assert job.noisy(path) == job.noisy()


def test_after_a_kill_during_a_save_a_run_resumes_to_the_same_bits(tmp_path, capsys):
    command = [sys.executable, job.__file__, "killed in a save"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 9
    assert job.noisy(tmp_path / "run.safetensors") == job.noisy()
    assert "after epoch 1." in capsys.readouterr().out


def test_a_network_large_enough_for_the_kernels_resumes_to_the_same_bits(tmp_path):
    def train(epochs, checkpoint=None):
        gg.manual_seed(0)
        model, data = convnet(gg.nn), (gg.randn(24, 1, 28, 28), gg.randint(0, 10, (24,)))
        options = {"loss": gg.nn.CrossEntropyLoss(), "batch_size": 16, "checkpoint": checkpoint}
        gg.fit(model, data, optimizer=gg.optim.Adam(model.parameters()), epochs=epochs, **options)
        return [p.numpy().tobytes() for p in model.parameters()]

    train(1, tmp_path / "run.safetensors")
    assert train(3, tmp_path / "run.safetensors") == train(3)


def test_a_finished_run_is_not_repeated_but_can_be_lengthened(tmp_path):
    path = tmp_path / "run.safetensors"
    assert job.noisy(path, epochs=3) == job.noisy(path, epochs=3, on_loss=interrupt)
    assert job.noisy(path, epochs=5) == job.noisy(epochs=5)


def test_a_run_that_stopped_early_stays_stopped(tmp_path):
    path = tmp_path / "run.safetensors"
    first = job.noisy(path, epochs=50, patience=1)
    assert job.noisy(path, epochs=50, patience=1, on_loss=interrupt) == first


@pytest.mark.parametrize(("change", "message"), [({"seed": 1}, "split"), ({"lr": 0.5}, "lr")])
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, change, message):
    path = tmp_path / "run.safetensors"
    job.noisy(path, epochs=1)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"another run, which differs in [a-z ]*{message}"):
        job.noisy(path, **change)
    assert path.read_bytes() == before


def test_a_file_of_weights_is_not_overwritten(tmp_path):
    gg.save({"weight": gg.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(FileExistsError, match="not a checkpoint of fit"):
        job.noisy(tmp_path / "model.safetensors")
    assert list(gg.load(tmp_path / "model.safetensors")) == ["weight"]


def test_a_path_that_cannot_be_written_fails_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match="file"):
        job.noisy(tmp_path / "file/run.safetensors", on_loss=interrupt)


@pytest.mark.parametrize(
    ("layer", "loss", "message"),
    [
        (gg.nn.Sigmoid(), gg.nn.MSELoss(), "layer 1 .*Sigmoid"),
        (gg.nn.Dropout(0.1), gg.nn.MSELoss(), "p=0.1"),
        (gg.nn.Dropout(), gg.nn.L1Loss(), "L1Loss"),
    ],
)
def test_another_model_or_loss_is_another_run(tmp_path, layer, loss, message):
    def train(layer, loss):
        model, data = gg.nn.Sequential(gg.nn.Linear(1, 1), layer), (gg.ones(2, 1),) * 2
        optimizer = gg.optim.SGD(model.parameters(), 0.1)
        gg.fit(model, data, loss=loss, optimizer=optimizer, epochs=1, checkpoint=tmp_path / "run")

    train(gg.nn.Dropout(), gg.nn.MSELoss())
    with pytest.raises(ValueError, match=f"another run.*{message}"):
        train(layer, loss)
