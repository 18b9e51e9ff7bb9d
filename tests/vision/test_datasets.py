import numpy as np
import pytest
from PIL import Image

import glassgrad as gg
from glassgrad import vision
from glassgrad.vision import datasets, transforms
from tests.data.test_published import PLANES, write_cifar_archive, write_mnist


@pytest.fixture
def digits(tmp_path):
    for part in "train", "t10k":
        write_mnist(tmp_path / "MNIST" / "raw", part + "-{}-idx{}-ubyte")
    return tmp_path


def assert_same_batches(torch, torchvision, make):
    def batches(lib, module):
        t = module.transforms
        steps = t.Compose([t.Resize(6), t.CenterCrop(5), t.ToTensor(), t.Normalize((0.5,), (0.5,))])
        loader = lib.utils.data.DataLoader(make(module.datasets, steps), batch_size=2)
        return [part.numpy() for batch in loader for part in batch]

    for found, expected in zip(batches(gg, vision), batches(torch, torchvision), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6, strict=True)


def test_digits_are_loaded_as_by_torchvision(torch, torchvision, digits):
    def make(module, steps):
        chosen = module.MNIST(digits, False, steps, lambda label: label + 1)
        keep = chosen.targets != 0
        chosen.data, chosen.targets = chosen.data[keep], chosen.targets[keep]
        return chosen

    assert_same_batches(torch, torchvision, make)
    ours, theirs = datasets.MNIST(digits), torchvision.datasets.MNIST(digits)
    assert ours[2] == theirs[2]
    assert type(ours[2][1]) is int
    for name in "data", "targets":
        np.testing.assert_array_equal(
            getattr(ours, name).numpy(), getattr(theirs, name).numpy(), strict=True
        )


def test_a_folder_is_loaded_as_by_torchvision(torch, torchvision, tmp_path):
    for at, (name, mode) in enumerate([("b/0.png", "L"), ("a/1.jpg", "RGB"), ("a/2.png", "P")]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(PLANES.T[at * 5 :]).convert(mode).save(tmp_path / name)
    assert_same_batches(
        torch, torchvision, lambda module, steps: module.ImageFolder(tmp_path, steps)
    )
    ours, theirs = datasets.ImageFolder(tmp_path), torchvision.datasets.ImageFolder(tmp_path)
    for name in "classes", "class_to_idx", "samples", "imgs", "targets":
        assert getattr(ours, name) == getattr(theirs, name)


def test_cifar_has_an_array_of_data_and_a_list_of_targets(tmp_path):
    write_cifar_archive(tmp_path)
    photos = datasets.CIFAR10(tmp_path, transform=transforms.ToTensor())
    assert (photos.data.shape, photos.data.dtype) == ((5, 32, 32, 3), np.uint8)
    assert photos.targets == [0, 1, 2, 3, 4]
    images, labels = next(iter(gg.data.DataLoader(gg.data.Subset(photos, [3]))))
    assert (labels.tolist(), (images[0] * 255).round().tolist()) == ([3], PLANES.tolist())


def test_a_subclass_has_its_say_in_every_example(digits):
    class Numbered(datasets.MNIST):
        def __getitem__(self, index):
            return *super().__getitem__(index), index

    batch = next(iter(gg.data.DataLoader(Numbered(digits, transform=transforms.ToTensor()), 3)))
    assert batch[2].tolist() == [0, 1, 2]


def test_fit_resumes_a_run_on_the_same_transforms_only(digits):
    def fit(std, epochs):
        steps = [transforms.RandomCrop(4), transforms.ToTensor(), transforms.Normalize(0, std)]
        train = datasets.MNIST(digits, transform=transforms.Compose(steps))
        model = gg.nn.Sequential(gg.nn.Flatten(), gg.nn.Linear(16, 10))
        options = {"loss": gg.nn.CrossEntropyLoss(), "optimizer": gg.optim.SGD(model.parameters())}
        return gg.fit(
            model, train, epochs=epochs, checkpoint=digits / "run", progress=False, **options
        )

    fit(1, 1)
    assert fit(1, 2).epochs == 2
    with pytest.raises(ValueError, match="training data"):
        fit(2, 3)
