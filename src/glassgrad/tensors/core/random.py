"""The source of random numbers."""

import secrets

import numpy as np

from glassgrad.hardware import check_device


class Generator:
    """A stream of random numbers. Functions that draw any take one as `generator=`."""

    def __init__(self, device: object = None) -> None:
        check_device(device)
        self.manual_seed(secrets.randbits(63))

    def manual_seed(self, seed: int) -> Generator:
        self._seed = int(seed)
        self.numpy = np.random.default_rng(self._seed % 2**64)
        return self

    def initial_seed(self) -> int:
        return self._seed


default_generator = Generator()


def manual_seed(seed: int) -> Generator:
    """Seed initial weights, dropout, shuffling and every random tensor."""
    return default_generator.manual_seed(seed)


def rng(generator: Generator | None = None) -> np.random.Generator:
    return (generator or default_generator).numpy
