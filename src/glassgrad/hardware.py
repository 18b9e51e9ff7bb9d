"""Other kinds of device. These let a program that looks for them find that there are none."""

from types import SimpleNamespace

__all__ = ["accelerator", "backends", "cuda"]


class Absent:
    """A kind of device of which there is none, and so none to seed."""

    def is_available(self) -> bool:
        return False

    def device_count(self) -> int:
        return 0

    def manual_seed(self, seed: int) -> None:
        pass

    manual_seed_all = manual_seed


accelerator = cuda = Absent()
backends = SimpleNamespace(mps=cuda, cudnn=SimpleNamespace(deterministic=True, benchmark=False))
