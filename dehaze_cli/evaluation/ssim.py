"""Structural similarity (Wang et al., 2004), with the windows that papers use."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from dehaze_cli.evaluation.protocols import Window

C1, C2 = 0.01**2, 0.03**2
STRIP_ROWS = 128


def ssim(result: NDArray[Any], reference: NDArray[Any], window: Window = "gaussian") -> float:
    """The mean over all channels of two HxWxC float images in [0, 1]; NaN if the window doesn't fit.

    `gaussian` is 11x11 with sigma 1.5, wherever it fits; `gaussian-padded` pads the images with zeros
    first; `box` is scikit-image's 7x7 with sample covariances.
    """
    taps = np.ones(7) if window == "box" else np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    weights, reach = (taps / taps.sum()).tolist(), len(taps) - 1
    pair = torch.from_numpy(np.stack([result, reference])).permute(0, 3, 1, 2)
    if window == "gaussian-padded":
        pair = F.pad(pair, (reach // 2,) * 4)
    channels, height, width = pair.shape[1], pair.shape[2] - reach, pair.shape[3] - reach
    if min(height, width) < 1:
        return math.nan

    total, unbias = 0.0, 49 / 48 if window == "box" else 1
    for top in range(0, height, STRIP_ROWS):
        x, y = pair[:, :, top : top + STRIP_ROWS + reach].contiguous().double()
        mean_x, mean_y, squares, product = (_blur(term, weights) for term in (x, y, x * x + y * y, x * y))
        energy, overlap = mean_x**2 + mean_y**2, mean_x * mean_y
        luminance = (2 * overlap + C1) / (energy + C1)
        structure = (2 * unbias * (product - overlap) + C2) / (unbias * (squares - energy) + C2)
        total += float((luminance * structure).sum())
    return total / (channels * height * width)


def _blur(image: Tensor, weights: list[float]) -> Tensor:
    for axis in (-2, -1):
        shifted = image.unfold(axis, len(weights), 1).unbind(-1)
        image = torch.zeros(shifted[0].shape, dtype=image.dtype)
        for weight, part in zip(weights, shifted, strict=True):
            image.add_(part, alpha=weight)
    return image
