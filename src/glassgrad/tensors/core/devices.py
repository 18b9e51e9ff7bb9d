"""There is one device, the CPU. These let a program that looks for others find that out."""

from types import SimpleNamespace

__all__ = ["accelerator", "backends", "cuda", "device"]


def check_device(device: object) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(f'glassgrad runs on "cpu" only, not on "{device}".')


class device(str):
    """`device("cpu")`. Any other raises."""

    type = "cpu"

    def __init__(self, name: str) -> None:
        check_device(name)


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
