"""Networks that estimate haze on a small view and invert the scattering model at full size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dehaze_cli.networks.base import Network

#: He et al.'s t0. Below it, inverting the model would amplify little but noise.
MIN_TRANSMISSION = 0.1


class Haze(NamedTuple):
    """A haze estimate that fits the frame at any resolution.

    `maps` is Nx8xhxw: a slope and an intercept, then a log gain and an offset per colour. The
    transmission is slope * brightness + intercept, as in a guided filter, so that it follows edges
    far finer than the maps themselves. `airlight` is Nx3x1x1.
    """

    maps: Tensor
    airlight: Tensor


def remove_haze(image: Tensor, maps: Tensor, airlight: Tensor, strength: float = 1.0) -> Tensor:
    """J = ((I - A) / t + A) * gain + offset, from `maps` enlarged to the size of `image`.

    `strength` is a factor on the optical depth, the log gain and the offset.
    """
    slope, intercept, log_gain, offset = maps.split((1, 1, 3, 3), 1)
    t = torch.addcmul(intercept, slope, image.sum(1, keepdim=True), value=1 / 3).clamp(min=MIN_TRANSMISSION)
    if strength != 1:
        t = t.pow(strength).clamp(min=MIN_TRANSMISSION)
        log_gain, offset = strength * log_gain, strength * offset
    return torch.addcmul(offset, torch.addcdiv(airlight, image - airlight, t), log_gain.exp())


def resize(image: Tensor, size: tuple[int, int]) -> Tensor:
    """Bilinear resizing that averages, not samples, when it reduces."""
    reduces = size[0] < image.shape[-2] or size[1] < image.shape[-1]
    return F.interpolate(image, size, mode="bilinear", antialias=reduces)


class HazeEstimator(Network):
    """A network whose cost doesn't grow with the photo: only `remove_haze` runs at full size."""

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        """The size to which a frame is resized for `estimate`."""
        raise NotImplementedError

    def estimate(self, view: Tensor) -> Haze:
        raise NotImplementedError

    @property
    def core(self) -> Callable[[Tensor], Any]:
        return self.estimate

    def any_size(self, image: Tensor, run: Callable[[Tensor], Any]) -> Tensor:
        """Dehaze `image` with what `run`, which stands for `estimate`, makes of its view."""
        height, width = image.shape[-2:]
        maps, airlight = run(resize(image, self.view_size(height, width)))
        return remove_haze(image, resize(maps, (height, width)), airlight)

    def forward(self, image: Tensor) -> Tensor:
        return self.any_size(image, self.estimate)
