import numpy as np
import pytest

import glassgrad as gg
from glassgrad.data import Compose, Normalize, RandomCrop, RandomHorizontalFlip


def test_each_channel_is_normalised_by_its_own_numbers():
    x = gg.ones(2, 2, 1, 1, requires_grad=True)
    for images in x.detach(), x:
        out = Normalize([0, 3], [2, 4])(images)
        assert (out.flatten(1).tolist(), out.dtype) == ([[0.5, -0.5]] * 2, np.float32)
    out.sum().backward()
    assert x.grad.flatten(1).tolist() == [[0.5, 0.25]] * 2


def test_three_means_do_not_turn_grey_images_into_colour():
    with pytest.raises(ValueError, match="have 1 channels"):
        Normalize([0, 0, 0], 1)(gg.ones(2, 1, 4, 4))


def test_each_image_is_flipped_or_not_on_its_own():
    x = gg.rand(400, 3, 2, 5).numpy()
    out = RandomHorizontalFlip(0.25)(x).numpy()
    kept, flipped = ((out == side).all((1, 2, 3)) for side in (x, x[..., ::-1]))
    assert (kept ^ flipped).all()
    assert 70 < flipped.sum() < 130


def test_crops_come_from_every_place_in_the_padded_image():
    x = gg.rand(200, 2, 3, 4).numpy()
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    out = RandomCrop((3, 5), padding=1)(x).numpy()
    windows = [padded[..., i : i + 3, j : j + 5] for i in range(3) for j in range(2)]
    matches = np.array([(out == window).all((1, 2, 3)) for window in windows])
    assert (matches.sum(0) == 1).all()
    assert matches.any(1).all()


def test_a_pipeline_is_seeded_and_takes_one_image_or_a_batch():
    pipeline = Compose([RandomCrop(4, padding=2), RandomHorizontalFlip(), Normalize(0.5, 0.5)])
    x = gg.rand(1, 3, 6, 6)
    gg.manual_seed(1)
    batch = pipeline(x)
    gg.manual_seed(1)
    assert pipeline(x[0]).equal(batch[0])
    assert batch.numpy().transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RandomCrop(9)(gg.ones(1, 1, 8, 8)), "cannot cut"),
        (lambda: RandomCrop(0), "size"),
        (lambda: RandomCrop(2, padding=-1), "padding"),
        (lambda: RandomHorizontalFlip(50), "probability"),
        (lambda: RandomHorizontalFlip()(gg.ones(4, 4)), "expects"),
        (lambda: Normalize(0, 0), "std"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
