"""There is one device, the CPU."""


def check_device(device: object) -> None:
    if device is not None and str(device) != "cpu":
        raise ValueError(f'glassgrad runs on "cpu" only, not on "{device}".')


class device(str):
    """`device("cpu")`. Any other raises."""

    type = "cpu"

    def __init__(self, name: str) -> None:
        check_device(name)
