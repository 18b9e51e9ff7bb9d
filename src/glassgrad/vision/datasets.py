"""torchvision's data sets. An example is `(transform(PIL image), target_transform(label))`."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from glassgrad.absent import Missing
from glassgrad.data import folders, published
from glassgrad.data.datasets import Gathered, default_collate
from glassgrad.data.images import Location, read_pixels
from glassgrad.engine import unwrap
from glassgrad.geometry import Array
from glassgrad.imports import attributes_of
from glassgrad.tensors.core.tensor import wrap
from glassgrad.vision.pipeline import picture_of, transformed

__all__ = ["CIFAR10", "MNIST", "FashionMNIST", "ImageFolder"]
__getattr__ = attributes_of(__name__)

type Function = Callable[[Any], Any] | None


def _through(function: Function, value: Any) -> Any:
    return value if function is None else function(value)


class _Labelled(Gathered):
    def __init__(
        self,
        root: Location,
        classes: Sequence[str],
        transform: Function,
        target_transform: Function,
    ) -> None:
        if isinstance(transform, list | tuple):
            raise TypeError(
                "transform is one function. Join several with transforms.Compose([...])."
            )
        self.root, self.transform, self.target_transform = root, transform, target_transform
        self.classes = list(classes)
        self.class_to_idx = {name: label for label, name in enumerate(classes)}

    def _picture(self, index: int) -> Image.Image:
        raise NotImplementedError

    def _label(self, index: int) -> Any:
        raise NotImplementedError

    def _labels(self, indices: Array) -> Any:
        return default_collate(
            [_through(self.target_transform, self._label(at)) for at in indices.tolist()]
        )

    def _item(self, index: int) -> tuple[Any, Any]:
        return _through(self.transform, self._picture(index)), _through(
            self.target_transform, self._label(index)
        )

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self)} examples in {self.root})"


class _Published(_Labelled):
    _reader: type[published.MNIST | published.CIFAR10]
    data: Any
    targets: Any

    def __init__(
        self,
        root: Location,
        train: bool = True,
        transform: Function = None,
        target_transform: Function = None,
        download: bool = False,
    ) -> None:
        files, self.train = self._reader(root, train, download=download), train
        super().__init__(root, files.classes, transform, target_transform)
        if files._pixels.shape[-1] == 1:
            self.data, self.targets = wrap(files._pixels[..., 0]), wrap(files.targets)
        else:
            self.data, self.targets = files._pixels, files.targets.tolist()

    def __len__(self) -> int:
        return len(self.data)

    def _picture(self, index: int) -> Image.Image:
        return picture_of(np.asarray(unwrap(self.data)[index]))

    def _label(self, index: int) -> Any:
        label = unwrap(self.targets)[index]
        return label.item() if isinstance(label, np.generic) else label

    def _gather(self, indices: Array) -> tuple[Any, Any]:
        # A program may have put other examples in `data`.
        if not isinstance(data := unwrap(self.data), np.ndarray) or data.dtype != np.uint8:
            return transformed([*map(self._picture, indices)], self.transform), self._labels(
                indices
            )
        pixels = data[indices]
        return transformed(pixels.reshape(*pixels.shape[:3], -1), self.transform), self._labels(
            indices
        )


class MNIST(_Published):
    """`glassgrad.data.MNIST`. `data` is a tensor of (N, 28, 28) bytes, and `targets` a tensor."""

    _reader = published.MNIST
    train_data, train_labels, test_data, test_labels = Missing(), Missing(), Missing(), Missing()


class FashionMNIST(MNIST):
    """`glassgrad.data.FashionMNIST`, with `data` and `targets` as `MNIST` has them."""

    _reader = published.FashionMNIST


class CIFAR10(_Published):
    """`glassgrad.data.CIFAR10`. `data` is an array of (N, 32, 32, 3) bytes, `targets` a list."""

    _reader = published.CIFAR10


class ImageFolder(_Labelled):
    """The images that `glassgrad.data.ImageFolder` finds, in RGB and at their own sizes."""

    def __init__(
        self, root: Location, transform: Function = None, target_transform: Function = None
    ) -> None:
        found = folders.ImageFolder(root)
        super().__init__(root, found.classes, transform, target_transform)
        self.samples = self.imgs = [(str(path), label) for path, label in found.samples]
        self.targets = [label for _, label in self.samples]

    def __len__(self) -> int:
        return len(self.samples)

    def _picture(self, index: int) -> Image.Image:
        pixels = read_pixels(self.samples[index][0], None, False)
        deep = pixels.dtype != np.uint8
        return picture_of((pixels * 255).round().astype(np.uint8) if deep else pixels).convert(
            "RGB"
        )

    def _label(self, index: int) -> Any:
        return self.samples[index][1]

    def _gather(self, indices: Array) -> tuple[Any, Any]:
        # Photographs differ in size, and a whole batch of them might not fit in memory.
        with ThreadPoolExecutor(4) as pool:
            pictures = pool.map(self._picture, indices.tolist(), buffersize=4)
            examples = [_through(self.transform, picture) for picture in pictures]
        return transformed(examples, None), self._labels(indices)
