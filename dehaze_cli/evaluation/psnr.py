"""Peak signal-to-noise ratio."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def psnr(result: NDArray[Any], reference: NDArray[Any]) -> float:
    """In dB, over all channels of two float images in [0, 1]. Infinite if they are equal."""
    error = float(np.mean(np.square(result - reference), dtype=np.float64))
    return -10 * math.log10(error) if error else math.inf
