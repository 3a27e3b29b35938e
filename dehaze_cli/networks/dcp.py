"""The dark channel prior (He, Sun and Tang, 2011), refined by a guided filter."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from dehaze_cli.networks.guided_filter import fit_lines
from dehaze_cli.networks.scattering import Haze, HazeEstimator


@dataclass(frozen=True)
class DarkChannelSettings:
    #: Larger photos are judged at this long side, the scale that the patch and radius suit.
    view: int = 640
    patch: int = 15
    omega: float = 0.95
    radius: int = 40
    epsilon: float = 1e-3


class DarkChannelPrior(HazeEstimator):
    Settings = DarkChannelSettings

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        scale = min(1, self.settings.view / max(height, width))
        return max(1, round(height * scale)), max(1, round(width * scale))

    def estimate(self, view: Tensor) -> Haze:
        settings: DarkChannelSettings = self.settings

        # The airlight is the mean colour of the 0.1% of pixels where the dark channel is highest.
        dark = _dark_channel(view, settings.patch).flatten(2)
        haziest = dark.topk(max(1, dark.shape[2] // 1000)).indices.expand(-1, 3, -1)
        airlight = view.flatten(2).gather(2, haziest).mean(2)[..., None, None].clamp(min=1 / 255)
        t = 1 - settings.omega * _dark_channel(view / airlight, settings.patch).clamp(max=1)

        line = fit_lines(view.mean(1, keepdim=True), t, settings.radius, settings.epsilon)
        return Haze(F.pad(line, (0, 0, 0, 0, 0, 6)), airlight)


def _dark_channel(image: Tensor, patch: int) -> Tensor:
    dark = F.pad(image.amin(1, keepdim=True), (patch // 2,) * 4, "replicate")
    return dark.unfold(2, patch, 1).amin(-1).unfold(3, patch, 1).amin(-1)
