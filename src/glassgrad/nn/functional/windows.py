"""Laying windows over a batch, for convolution and pooling."""

import functools

from glassgrad.geometry import Pair, Windows
from glassgrad.nn.functional.checks import Ints, per_side, running_layer
from glassgrad.ops import shaping
from glassgrad.tensors import Tensor


def batched(x: Tensor, function: str) -> Tensor:
    """A batch of images as it is, and one image as a batch of one."""
    if x._data.ndim == 4:
        return x
    if x._data.ndim != 3:
        raise ValueError(
            f"{running_layer(function)} expects (batch, channels, height, width) or "
            f"(channels, height, width) but got shape {x.shape}."
        )
    return shaping.reshape(x, (1, *x.shape))


def unbatched(out: Tensor, x: Tensor) -> Tensor:
    return out if x._data.ndim == 4 else shaping.reshape(out, out.shape[1:])


def lay_out(
    function: str,
    image: tuple[int, ...],
    size: Ints,
    stride: Ints,
    padding: Ints | str,
    dilation: Ints,
    ceil_mode: bool = False,
) -> Windows:
    """The windows on an image of the given (height, width)."""
    settings = [tuple(s) if type(s) is list else s for s in (size, stride, padding, dilation)]
    windows = _lay_out(image, *settings, ceil_mode)
    if min(windows.grid) < 1 or min(image) < 1:
        raise ValueError(
            f"{running_layer(function)} cannot fit a window of size {windows.size} and dilation "
            f"{windows.dilation} in an input of size {image} with padding {padding!r}. "
            "Use larger inputs, more padding or less pooling before it."
        )
    return windows


@functools.lru_cache(maxsize=1024)
def _lay_out(
    image: Pair, size: Ints, stride: Ints, padding: Ints | str, dilation: Ints, ceil_mode: bool
) -> Windows:
    sizes, strides = per_side(size, "kernel_size", 1), per_side(stride, "stride", 1)
    dilations = per_side(dilation, "dilation", 1)
    spans = [(n - 1) * gap + 1 for n, gap in zip(sizes, dilations, strict=True)]
    if padding == "same":
        if strides != (1, 1):
            raise ValueError(f'padding="same" needs a stride of 1, not {stride}.')
        return Windows(sizes, strides, dilations, ((spans[0] - 1) // 2, (spans[1] - 1) // 2), image)
    if isinstance(padding, str):
        if padding != "valid":
            raise ValueError(f'padding must be a number, "same" or "valid", not {padding!r}.')
        padding = 0
    pads = per_side(padding, "padding", 0)

    def count(side: int, span: int, step: int, pad: int) -> int:
        last = (side + 2 * pad - span + (step - 1 if ceil_mode else 0)) // step
        # Rounding up may not add a window that starts beyond the image.
        return last if ceil_mode and last * step >= side + pad else last + 1

    rows, columns = map(count, image, spans, strides, pads)
    return Windows(sizes, strides, dilations, pads, (rows, columns))
