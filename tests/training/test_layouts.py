import shutil

import numpy as np
import pytest

import glassgrad as gg
from tests.fixtures.fit_layout_1 import runs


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
