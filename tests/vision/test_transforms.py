import numpy as np
import pytest
from PIL import Image

import glassgrad as gg
from glassgrad.testing import gradcheck
from glassgrad.vision import transforms as T
from glassgrad.vision.pipeline import transformed

PIXELS = np.random.default_rng(0).integers(256, size=(4, 11, 14, 3), dtype=np.uint8)

# Random transforms are given settings that leave them no choice.
RECIPES = {
    "shrink": lambda t: t.Resize(5),
    "enlarge": lambda t: t.Resize([16]),
    "bicubic": lambda t: t.Resize((20, 3), t.InterpolationMode.BICUBIC),
    "nearest": lambda t: t.Resize((7, 30), Image.NEAREST),
    "no antialiasing": lambda t: t.Resize((4, 6), antialias=False),
    "centre": lambda t: t.CenterCrop((6, 7)),
    "centre of too little": lambda t: t.CenterCrop((14, 9)),
    "pad": lambda t: t.Pad((1, 2, 0, 3), fill=1),
    "mirrored edge": lambda t: t.Pad((1, 2), padding_mode="reflect"),
    "repeated edge": lambda t: t.Pad(2, padding_mode="edge"),
    "grey": lambda t: t.Grayscale(),
    "grey in three": lambda t: t.Grayscale(3),
    "flip": lambda t: t.RandomHorizontalFlip(1),
    "upside down": lambda t: t.RandomVerticalFlip(1),
    "crop": lambda t: t.RandomCrop((13, 18), (2, 1), padding_mode="symmetric"),
    "no box fits": lambda t: t.RandomResizedCrop(6, (5, 6), (0.5, 0.7)),
    "turn": lambda t: t.RandomRotation((180, 180)),
}
every_recipe = pytest.mark.parametrize("recipe", RECIPES.values(), ids=RECIPES)


@pytest.mark.filterwarnings("ignore:Anti-alias")
@every_recipe
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "1", "F"])
def test_a_picture_becomes_what_it_does_in_torchvision(torchvision, recipe, mode):
    image = Image.fromarray(PIXELS[0]).convert(mode)
    ours, theirs = (recipe(t)(image) for t in (T, torchvision.transforms))
    assert (ours.mode, ours.getpalette()) == (theirs.mode, theirs.getpalette())
    expected = torchvision.transforms.ToTensor()(theirs).numpy()
    np.testing.assert_array_equal(T.ToTensor()(ours).numpy(), expected, strict=True)


@every_recipe
@pytest.mark.parametrize("values", [PIXELS[0] / 255, PIXELS.astype(np.float32), PIXELS[0]])
def test_a_tensor_becomes_what_it_does_in_torchvision(torch, torchvision, recipe, values):
    values = np.moveaxis(values, -1, -3)
    found = recipe(T)(gg.tensor(values)).numpy()
    expected = recipe(torchvision.transforms)(torch.tensor(values)).numpy()
    rounding = 1 if values.dtype == np.uint8 else 1e-5 * values.max()
    np.testing.assert_allclose(found, expected, 0, rounding, strict=True)


@every_recipe
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("order", [1, -1])
def test_a_batch_becomes_what_each_of_its_images_does(recipe, channels, order):
    steps = T.Compose([*[recipe(T), T.ToTensor()][::order], T.Normalize((0.5,), (0.2,))])
    pixels = PIXELS[..., :channels]
    each = [steps(Image.fromarray(image.squeeze())) for image in pixels]
    assert transformed(pixels, steps).allclose(gg.stack(each), atol=1e-6)


@every_recipe
@pytest.mark.slow
def test_gradients_pass_through(recipe):
    x = gg.tensor(np.moveaxis(PIXELS[0], -1, 0) / 255, requires_grad=True)
    assert recipe(T)(x).allclose(recipe(T)(x.detach()))
    assert gradcheck(recipe(T), x, draws=0).undecided == 0


def test_a_large_reduction_and_a_slanted_turn_are_pillows():
    row = np.random.default_rng(0).random((1, 3000), np.float32)
    for count in 7, 224, 2999, 7000:
        expected = Image.fromarray(row).resize((count, 1), Image.LANCZOS)
        found = T.Resize((1, count), Image.LANCZOS)(gg.tensor(row))
        np.testing.assert_allclose(found.numpy(), expected, atol=1e-6)
    image, turn = Image.fromarray(PIXELS[0]), T.RandomRotation((30, 30))
    assert turn(T.ToTensor()(image)).equal(T.ToTensor()(image.rotate(30)))


RANDOM = [
    T.RandomCrop(8, 2),
    T.RandomResizedCrop(8),
    T.RandomHorizontalFlip(),
    T.RandomRotation(40),
]


@pytest.mark.parametrize("transform", RANDOM, ids=lambda t: type(t).__name__)
@pytest.mark.parametrize("order", [1, -1])
def test_each_example_gets_its_own_draw_but_one_tensor_gets_one(transform, order):
    alike = PIXELS[:1].repeat(20, 0)
    batch = transformed(alike, T.Compose([transform, T.ToTensor()][::order]))
    assert not batch.equal(batch[:1].expand_as(batch))
    stacked = transform(transformed(alike, T.ToTensor()))
    assert stacked.allclose(stacked[:1].expand_as(stacked))


def test_random_boxes_are_distributed_as_torchvisions(torch, torchvision):
    torch.manual_seed(0)
    crop, image = T.RandomResizedCrop(8), torch.zeros(1, 40, 90)
    draw = torchvision.transforms.RandomResizedCrop.get_params
    theirs = [draw(image, crop.scale, crop.ratio) for _ in range(1000)]
    ours = [
        (top, left, bottom - top, right - left)
        for left, top, right, bottom in crop._boxes(1000, 40, 90)
    ]
    for statistic in np.mean, np.std:
        np.testing.assert_allclose(statistic(ours, 0), statistic(theirs, 0), atol=2)


def test_a_users_function_gets_one_example_of_torchvisions_type():
    seen = []

    def note(example):
        seen.append(
            (example.mode, example.size) if isinstance(example, Image.Image) else example.shape
        )
        return example

    class Noting(T.Pad):
        def __call__(self, image):
            return super().__call__(note(image))

    steps = [note, T.CenterCrop(4), Noting(1), T.ToTensor(), T.Lambda(note), gg.flatten]
    assert transformed(PIXELS[:2], T.Compose(steps)).shape == (2, 108)
    assert seen == [("RGB", (14, 11))] * 2 + [("RGB", (4, 4))] * 2 + [(3, 6, 6)] * 2


def test_arrays_and_tensors_become_pictures_and_back(torch, torchvision):
    theirs = torchvision.transforms
    for array in PIXELS[0], PIXELS[0, ..., 0], PIXELS[0] / 255:
        np.testing.assert_array_equal(
            T.ToTensor()(array).numpy(), theirs.ToTensor()(array).numpy(), strict=True
        )
        assert T.ToPILImage()(T.ToTensor()(array)) == theirs.ToPILImage()(theirs.ToTensor()(array))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: T.Normalize(0, 1)(Image.new("L", (2, 2))), "ToTensor"),
        (lambda: T.ToTensor()(gg.ones(1, 2, 2)), "already"),
        (lambda: T.Resize(4)(PIXELS[0]), "ToPILImage"),
        (lambda: transformed(PIXELS, T.Resize(4)), "ToTensor"),
        (lambda: T.Pad(1, padding_mode="mirror"), "reflect"),
        (lambda: T.RandomCrop(20)(gg.ones(1, 2, 2)), "cannot cut"),
        (lambda: T.Grayscale()(gg.ones(2, 4, 4)), "one channel or three"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
