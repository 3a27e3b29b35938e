"""Gives a frame back the light that went with dense haze, as a photographer would."""

import torch
from torch import Tensor
from torch.nn import functional as F

from dehaze_cli.networks.scattering import Haze, remove_haze

HIGHLIGHT, UPPER_TONES = 0.95, 0.7  # quantiles of brightness
LEAST_HIGHLIGHT, MAX_GAIN = 0.7, 1.6
#: Where haze is the brightest thing in a frame, its highlights lie this close to its upper tones.
PILED_UP, SPREAD_OUT = 0.055, 0.095
GRID = 32


def restore_exposure(haze: Haze, view: Tensor) -> Haze:
    """`haze` with more gain if removing it from `view` would leave no highlights.

    Training doesn't teach this: on synthetic haze, a dark result is sometimes the right one.
    """
    small, maps = (F.avg_pool2d(x, x.shape[-1] // GRID) for x in (view, haze.maps))
    before, after = (
        image.amax(1).flatten(1).sort().values for image in (small, remove_haze(small, maps, haze.airlight))
    )
    high, upper = (round(share * GRID**2) for share in (HIGHLIGHT, UPPER_TONES))
    wanted = before[:, high].clamp(max=LEAST_HIGHLIGHT) / after[:, high].clamp(min=0.01)
    dense = (SPREAD_OUT - before[:, high] + before[:, upper]) / (SPREAD_OUT - PILED_UP)
    gain = (1 + dense.clamp(0, 1) * (wanted.clamp(1.0, MAX_GAIN) - 1))[:, None, None, None]
    transmission, log_gain, offset = haze.maps.split((2, 3, 3), 1)
    return haze._replace(maps=torch.cat([transmission, log_gain + gain.log(), offset * gain], 1))
