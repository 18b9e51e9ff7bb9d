"""There is one device, the CPU. A program that looks for others finds that there are none."""

from types import ModuleType, SimpleNamespace

from glassgrad.imports import new_module

__all__ = ["accelerator", "backends", "cuda", "device", "mps", "xpu"]


def check_device(device: object) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(f'glassgrad runs on "cpu" only, not on "{device}". Write device = "cpu".')


class device(str):
    """The name of a device. Any may be named, but only "cpu" used."""

    @property
    def type(self) -> str:
        return self.partition(":")[0]


def _nothing(*args: object, **options: object) -> None:
    """There is no device to name, to seed or to free."""


def _absent(name: str) -> ModuleType:
    idle = dict.fromkeys(
        ["current_accelerator", "empty_cache", "manual_seed", "manual_seed_all", "synchronize"],
        _nothing,
    )
    return new_module(
        f"glassgrad.{name}", is_available=lambda: False, device_count=lambda: 0, **idle
    )


accelerator, cuda, mps, xpu = map(_absent, ["accelerator", "cuda", "mps", "xpu"])
backends = new_module(
    "glassgrad.backends",
    mps=_absent("backends.mps"),
    cudnn=new_module(
        "glassgrad.backends.cudnn", enabled=False, deterministic=True, benchmark=False
    ),
    cuda=new_module("glassgrad.backends.cuda", matmul=SimpleNamespace(allow_tf32=False)),
)
