import io

import numpy as np
import pytest

import glassgrad as gg
from glassgrad.vision.utils import make_grid, save_image


@pytest.mark.parametrize("shape", [(5, 1, 3, 4), (4, 3, 2, 2), (1, 3, 2, 2), (1, 3, 4), (3, 4)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nrow": 2, "padding": 1, "pad_value": 0.5},
        {"nrow": 3, "padding": 0, "normalize": True},
        {"normalize": True, "scale_each": True},
        {"normalize": True, "value_range": (-1, 1)},
    ],
)
def test_grids_and_their_files_are_torchvisions(torch, torchvision, shape, options):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    expected = torchvision.utils.make_grid(torch.tensor(x), **options).numpy()
    found = make_grid(gg.tensor(x, requires_grad=True), **options).numpy()
    np.testing.assert_allclose(found, expected, atol=1e-6, strict=True)
    ours, theirs = io.BytesIO(), io.BytesIO()
    save_image(gg.tensor(x), ours, "png", **options)
    torchvision.utils.save_image(torch.tensor(x), theirs, "png", **options)
    assert ours.getvalue() == theirs.getvalue()
