"""Operations on arrays of integer samples, of shape (height, width, channels)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.unsignedinteger[Any]]
Floats = NDArray[np.float32]

_STRIP_PIXELS = 1 << 18
# For each EXIF orientation: whether to transpose, then the steps along rows and columns.
_UPRIGHT = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def upright_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The displayed size of an image that is stored at this size."""
    return (size[1], size[0]) if 5 <= orientation <= 8 else size


def turn_upright(samples: Samples, orientation: int) -> Samples:
    """The image as displayed, C-contiguous. An orientation that EXIF doesn't define turns nothing."""
    if orientation not in _UPRIGHT:
        return np.ascontiguousarray(samples)
    transposed, down, across = _UPRIGHT[orientation]
    view = (samples.swapaxes(0, 1) if transposed else samples)[::down, ::across]
    turned = np.empty(view.shape, view.dtype)
    # Narrow bands of one channel stay in the cache: twice as fast as a single copy.
    for left in range(0, view.shape[1], 64):
        for channel in range(view.shape[2]):
            turned[:, left : left + 64, channel] = view[:, left : left + 64, channel]
    return turned


def turn_back(samples: Samples, orientation: int) -> Samples:
    """The inverse of `turn_upright`."""
    return turn_upright(samples, {6: 8, 8: 6}.get(orientation, orientation))


def map_strips(samples: Samples, function: Callable[[Floats], NDArray[np.floating[Any]]]) -> Samples:
    """Apply a per-pixel function on values in [0, 1], without a full-size copy in floating point."""
    height, width = samples.shape[:2]
    peak = np.iinfo(samples.dtype).max
    channels = function(np.zeros_like(samples[:1, :1], np.float32)).shape[2]
    result = np.empty((height, width, channels), samples.dtype)
    rows = max(1, _STRIP_PIXELS // width)
    for top in range(0, height, rows):
        values = function(np.divide(samples[top : top + rows], peak, dtype=np.float32))
        result[top : top + rows] = np.rint(values.clip(0, 1) * peak)
    return result


def change_depth(samples: Samples, bits: int, new_bits: int) -> Samples:
    """Rescale so that the largest value of one depth becomes the largest of the other."""
    if bits == new_bits:
        return samples
    levels = np.rint(np.linspace(0, 2**new_bits - 1, 2**bits))
    table: Samples = levels.astype(np.uint8) if new_bits <= 8 else levels.astype(np.uint16)
    return table[samples]


def to_grey(pixels: Samples) -> Samples:
    """One channel, the mean of the three."""
    return map_strips(pixels, lambda rgb: (rgb[..., :1] + rgb[..., 1:2] + rgb[..., 2:]) / 3)


def unpremultiply(samples: Samples) -> Samples:
    """Divide the colour channels by the last channel, alpha."""

    def divide(values: Floats) -> Floats:
        colour, alpha = values[..., :-1], values[..., -1:]
        np.divide(colour, alpha, out=colour, where=alpha > 0)
        return values

    return map_strips(samples, divide)


def squeeze(samples: Samples) -> Samples:
    """Without the channel axis if there is one channel, as the libraries want it."""
    return samples[..., 0] if samples.shape[2] == 1 else samples
