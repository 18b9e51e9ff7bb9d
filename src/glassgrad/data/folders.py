"""`ImageFolder`: a folder of images for each class."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from glassgrad.data.datasets import Gathered
from glassgrad.data.images import (
    Location,
    Size,
    height_and_width,
    is_image,
    read_pixels,
    refuse_transform,
    stack_pixels,
)
from glassgrad.geometry import Array
from glassgrad.tensors import Tensor
from glassgrad.tensors.core.tensor import wrap

IMAGES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".apng", ".mpo", ".avif", ".heic", ".heif"),
)
NOTES = (".txt", ".md", ".csv", ".json", ".xml", ".xmp", ".aae", ".db", ".ini")
SYSTEM = (".", "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "Icon\r")
TRAINING = {"train", "training"}
HELD_OUT = {"val", "valid", "validation", "test", "testing"}
CACHE_BYTES = 512 * 2**20
MOST_LISTED = 50


def _composed(name: str) -> str:
    """macOS may spell é as e and an accent. Both spellings must name and sort alike."""
    return unicodedata.normalize("NFC", name)


def _entries(folder: Path) -> list[Path]:
    kept = (path for path in folder.iterdir() if not path.name.startswith(SYSTEM))
    return sorted(kept, key=lambda path: (_composed(path.name), path.name))


def _class_names(root: Path) -> list[str]:
    return sorted({_composed(path.name) for path in _entries(root) if path.is_dir()})


def _files(path: Path, around: tuple[Path, ...]) -> Iterator[Path]:
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in around:
        for entry in _entries(path):
            yield from _files(entry, (*around, real))


def _counts_as_image(path: Path) -> bool:
    # The end of "scan.001" or "10.32 am" says nothing, but .bak and .nef say "not this one".
    if path.suffix[1:2].isalpha():
        return path.suffix.lower() in IMAGES
    return path.is_file() and is_image(path)


def _default_classes(root: Path) -> list[str]:
    own = _class_names(root)
    lowered = {name.lower() for name in own}
    if lowered <= TRAINING | HELD_OUT and lowered & TRAINING:
        raise ValueError(
            f"{root} holds the splits {own}, not classes. Make an ImageFolder of each of them."
        )
    for sibling in sorted(root.absolute().parent.glob("*/")):
        if sibling.name.lower() in TRAINING and set(own) <= set(_class_names(sibling)):
            return _class_names(sibling)
    return own


class ImageFolder(Gathered):
    """The images under `root/CLASS/`, as `(image, label)`: (3, H, W) floats from 0 to 1.

    Each image is read as by `read_image(path, size, grey=grey)` when it is first needed, and at
    most 512 MiB of them are kept. A label is a position in `classes`. Those are the sorted
    folder names of `root`, or of a `train` folder beside it that has them all, so that a
    validation folder that lacks a class numbers the others rightly.
    """

    def __init__(
        self,
        root: Location,
        size: Size = 224,
        *,
        classes: Sequence[str] | None = None,
        grey: bool = False,
        transform: None = None,
    ) -> None:
        refuse_transform(size if callable(size) else transform)
        self.root, self.size, self.grey = Path(root).expanduser(), height_and_width(size), grey
        names = _default_classes(self.root) if classes is None else classes
        self.classes = [_composed(name) for name in names]
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}
        self.samples = self._find()
        self.targets = np.array([label for _, label in self.samples], np.int64)
        self._cache: dict[int, Array] = {}
        self._cached_bytes = 0
        # Classes that come from elsewhere may well have no images here.
        if classes is None and self.classes == _class_names(self.root):
            counts = np.bincount(self.targets, minlength=len(self.classes))
            if empty := [name for name, n in zip(self.classes, counts, strict=True) if not n]:
                warnings.warn(
                    f"The folders {empty} in {self.root} have no images, but count as classes. "
                    "Remove them if they are none.",
                    stacklevel=2,
                )

    def _find(self) -> list[tuple[Path, int]]:
        samples, strays = [], []
        for entry in _entries(self.root):
            name = _composed(entry.name)
            for path in _files(entry, (self.root.resolve(),)):
                if path is entry or not _counts_as_image(path):
                    strays += [] if path.suffix.lower() in NOTES else [path]
                elif name in self.class_to_idx:
                    samples.append((path, self.class_to_idx[name]))
                else:
                    raise ValueError(f"{entry} is none of the classes {self.classes}.")
        if not samples:
            raise FileNotFoundError(
                f"{self.root} has no images in class folders. "
                f"Keep them as {self.root / 'cat' / 'one.jpg'}, {self.root / 'dog' / 'two.png'}."
            )
        if strays:
            kinds = Counter(path.suffix.lower() or "no suffix" for path in strays)
            warnings.warn(
                f"Passing over {len(strays)} files that are in no class folder or have no "
                f"image suffix, such as {strays[0]}: "
                + ", ".join(f"{kind} ({count})" for kind, count in kinds.most_common()),
                stacklevel=3,
            )
        return samples

    def __len__(self) -> int:
        return len(self.samples)

    def _read(self, index: int) -> Array:
        return read_pixels(self.samples[index][0], self.size, self.grey)

    def _fault(self, index: int) -> str:
        try:
            self._read(index)
        except (OSError, ValueError) as error:
            return str(error)
        return ""

    def _all_faults(self) -> str:
        """Every image that cannot be read, so that one run is enough to find them."""
        with ThreadPoolExecutor(4) as pool:
            unread = [index for index in range(len(self)) if index not in self._cache]
            faults = [*filter(None, pool.map(self._fault, unread))]
        more = [f"and {len(faults) - MOST_LISTED} more"] if faults[MOST_LISTED:] else []
        headline = f"{len(faults)} of the {len(self)} images in {self.root} cannot be read:"
        return "\n  ".join([headline, *faults[:MOST_LISTED], *more])

    def _gather(self, indices: Array) -> tuple[Tensor, Tensor]:
        labels, wanted = self.targets[indices], indices.tolist()
        missing = [index for index in wanted if index not in self._cache]
        try:
            with ThreadPoolExecutor(4) as pool:
                fresh = dict(zip(missing, pool.map(self._read, missing), strict=True))
        except ValueError:
            raise ValueError(self._all_faults()) from None
        for index, image in fresh.items():
            if self._cached_bytes + image.nbytes <= CACHE_BYTES:
                self._cache[index] = image
                self._cached_bytes += image.nbytes
        images = [fresh[index] if index in fresh else self._cache[index] for index in wanted]
        return wrap(stack_pixels(images, self.size, self.grey)), wrap(labels)
