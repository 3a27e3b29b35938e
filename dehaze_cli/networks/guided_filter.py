"""The guided filter (He, Sun and Tang, 2010), which smooths a map but keeps the edges of a guide image."""

import torch
from torch import Tensor
from torch.nn import functional as F


def fit_lines(guide: Tensor, values: Tensor, radius: int, epsilon: float) -> Tensor:
    """Smooth slopes, then intercepts, such that slope * guide + intercept is close to `values`.

    Both are NxCxHxW, and the result has 2C channels. It can be enlarged and applied to a larger guide.
    """
    means = _box_mean(torch.cat([guide, values, guide * guide, guide * values], 1), radius)
    mean_guide, mean_value, mean_square, mean_product = means.chunk(4, 1)
    slope = (mean_product - mean_guide * mean_value) / (mean_square - mean_guide**2 + epsilon)
    return _box_mean(torch.cat([slope, mean_value - slope * mean_guide], 1), radius)


def _box_mean(image: Tensor, radius: int) -> Tensor:
    """The mean over each pixel's window, cut off at the border."""
    image = image.double()  # Running sums along a panorama would swamp a variance in float32.
    for _ in range(2):
        length = image.shape[2]
        centre = torch.arange(length, device=image.device)
        start, stop = (centre - radius).clamp(min=0), (centre + radius + 1).clamp(max=length)
        total = F.pad(image.cumsum(2), (0, 0, 1, 0))
        sums = total.index_select(2, stop) - total.index_select(2, start)
        image = (sums / (stop - start)[:, None]).transpose(2, 3)
    return image.float()
