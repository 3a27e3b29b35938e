"""Puts haze on batches of clear photos, on their own device: I = J * t + A * (1 - t), t = exp(-depth)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from dehaze_cli.datasets.artefacts import jpeg

#: `realistic` targets keep the haze beyond about this optical depth: what lies behind it is lost in noise.
MAX_REMOVED_DEPTH = 2.4


class Scene(NamedTuple):
    """Clear photos (Nx3xHxW) with maps (Nx1xHxW), all in [0, 1]. `depth` is 1 at a frame's farthest point."""

    clear: Tensor
    depth: Tensor
    sky: Tensor


class Hazed(NamedTuple):
    """Inputs and their targets, with the transmission and airlight (Nx3x1x1) that lie between them."""

    hazy: Tensor
    target: Tensor
    transmission: Tensor
    airlight: Tensor


class Dice:
    """Seeded random values, one per photo of a batch."""

    def __init__(self, count: int, generator: torch.Generator) -> None:
        self.count, self.generator = count, generator

    def uniform(self, low: float, high: float, channels: int = 1, grid: int = 1) -> Tensor:
        shape = (self.count, channels, grid, grid)
        return low + (high - low) * torch.rand(shape, generator=self.generator, device=self.generator.device)

    def chance(self, probability: float) -> Tensor:
        return self.uniform(0, 1) < probability

    def field(self, like: Tensor, grid: int) -> Tensor:
        """A smooth map of about -1 to 1."""
        coarse = F.interpolate(self.uniform(-1, 1, grid=grid), (32, 32), mode="bicubic")
        return F.interpolate(coarse, like.shape[-2:], mode="bilinear")

    def noise(self, like: Tensor) -> Tensor:
        return torch.randn(like.shape, generator=self.generator, device=like.device)


def synthesise(scene: Scene, protocol: str, generator: torch.Generator, artefacts: bool = True) -> Hazed:
    """Haze by one of `hazes.PROTOCOLS`.

    Without `artefacts` there is no sensor noise or JPEG, as befits a much reduced view of a photo.
    """
    dice = Dice(len(scene.clear), generator)
    hazed = _PROTOCOLS[protocol](scene, dice)
    hazy = hazed.hazy
    if artefacts and protocol == "realistic":
        hazy = hazy + dice.noise(hazy) * dice.uniform(0, 0.006) * dice.chance(0.5)
    if artefacts and protocol in ("realistic", "reside-outdoor"):
        hazy = jpeg(hazy.clamp(0, 1), dice.uniform(70, 100))
    return hazed._replace(hazy=hazy.mul(255).round_().clamp_(0, 255).div_(255))


def _scatter(clear: Tensor, optical_depth: Tensor, airlight: Tensor) -> Hazed:
    t = torch.exp(-optical_depth)
    return Hazed(torch.lerp(airlight, clear, t), clear, t, airlight.expand(-1, 3, 1, 1))


def _reside_indoor(scene: Scene, dice: Dice) -> Hazed:
    return _scatter(scene.clear, dice.uniform(0.6, 1.8) * scene.depth, dice.uniform(0.7, 1))


def _reside_outdoor(scene: Scene, dice: Dice) -> Hazed:
    # RESIDE's outdoor depth is itself a rough estimate, not normalised, and typically runs from 2 to 5.
    near, span = dice.uniform(1.2, 2.8), dice.uniform(1, 4)
    depth = near + span * (scene.depth + 0.12 * dice.field(scene.depth, 5))
    return _scatter(scene.clear, dice.uniform(0.04, 0.2) * depth, dice.uniform(0.8, 1))


def _realistic(scene: Scene, dice: Dice) -> Hazed:
    """Haze as cameras see it: often over a clear foreground, tinted, uneven, and dimming the scene."""
    veil = dice.uniform(0.1, 1.4) * dice.chance(0.4)
    thickness = (0.45 + 2.2 * dice.uniform(0, 1).pow(1.6)) * (1 - 0.4 * veil)
    unevenness = 1 + 0.15 * dice.field(scene.depth, 4)
    optical_depth = (veil + thickness * _distance(scene.depth, dice)) * unevenness
    # Fog that reaches the camera can shut out most of the light.
    gloomy = (veil > 0.3) & dice.chance(0.45)
    # Other haze often lies low, under a sky that is as clear as in the photo.
    low_lying = dice.uniform(0.5, 1) * (dice.chance(0.65) & (veil + thickness < 1.6) & ~gloomy)
    optical_depth = optical_depth * (1 - low_lying * scene.sky)
    density = 1 - torch.exp(-optical_depth.mean((2, 3), keepdim=True))
    # Otherwise it mostly hides the sky altogether.
    optical_depth = optical_depth + 2.5 * scene.sky * (dice.chance(0.6) & (low_lying == 0))

    airlight = _airlight(scene, veil + 0.3 * thickness, dice)
    glow = (airlight * (1 + dice.uniform(0, 0.05) * dice.field(scene.depth, 3))).clamp(max=1)

    # The camera exposes for the haze, so the scene under it is dim; the target is well exposed.
    dimming, exposure = 1 - density * dice.uniform(0, 0.45), 1 - density * dice.uniform(0, 0.25)
    dimming = torch.where(gloomy, dice.uniform(0.38, 0.7), dimming)
    hazy = exposure * torch.lerp(glow, dimming * scene.clear, torch.exp(-optical_depth))

    # A sky is airlight, not a veiled object: stretching it would only bring out bands and noise.
    removed = MAX_REMOVED_DEPTH * torch.tanh(optical_depth / MAX_REMOVED_DEPTH) * (1 - 0.6 * scene.sky)
    target = torch.lerp(glow, _brightened(scene, density), torch.exp(removed - optical_depth))
    return Hazed(hazy, target, torch.exp(-removed), exposure * airlight)


def _airlight(scene: Scene, thickness: Tensor, dice: Dice) -> Tensor:
    """From smog to blue distance, with a little of every other tint, or the plain grey of fog."""
    blue = torch.where(dice.chance(0.7), 0.36 / (1 + thickness), -0.13) * dice.uniform(0, 1).pow(1.4)
    spectrum = scene.depth.new_tensor([-1, 0, 1])[:, None, None]
    tint = 1 + dice.chance(0.75) * (blue * spectrum + dice.uniform(-0.025, 0.025, channels=3))
    # The haze of a scene at dusk is as dim as the scene.
    dusk = (2.2 * scene.clear.mean((1, 2, 3), keepdim=True)).clamp(0.55, 1)
    brightness = dice.uniform(0.66, 1) * torch.where(dice.chance(0.2), dusk, 1)
    return brightness * tint / tint.amax(1, keepdim=True)


def _distance(depth: Tensor, dice: Dice) -> Tensor:
    """From 0 to 1. A real foreground is often so much nearer than the rest that it has no haze at all."""
    nearest = depth.amin((2, 3), keepdim=True)
    depth = (depth - nearest) / (1 - nearest).clamp(min=0.2)
    foreground = dice.uniform(0, 0.6) * dice.chance(0.6)
    return ((depth - foreground) / (1 - foreground)).clamp(1e-6, 1).pow(dice.uniform(-0.7, 0.5).exp())


def _brightened(scene: Scene, amount: Tensor) -> Tensor:
    """Dark land lifted towards mid-grey, as a photographer would after taking the haze's light away."""
    land = 1.01 - scene.sky
    level = (scene.clear * land).mean((1, 2, 3), keepdim=True) / land.mean((1, 2, 3), keepdim=True)
    lift = amount * (0.42 / level.clamp(min=0.01) - 1).clamp(0, 1)
    return scene.clear * (1 + lift) / (1 + lift * scene.clear)


def _none(scene: Scene, dice: Dice) -> Hazed:
    return _scatter(scene.clear, torch.zeros_like(scene.depth), dice.uniform(1, 1))


_PROTOCOLS: dict[str, Callable[[Scene, Dice], Hazed]] = {
    "reside-indoor": _reside_indoor,
    "reside-outdoor": _reside_outdoor,
    "realistic": _realistic,
    "none": _none,
}


def recolour(clear: Tensor, generator: torch.Generator) -> Tensor:
    """Vary exposure, white balance, contrast and saturation, so that photos can't be learnt by heart."""
    dice = Dice(len(clear), generator)
    amount = dice.uniform(0, 1)
    toned = clear.clamp(min=1e-4).log_().mul_((amount * dice.uniform(-0.25, 0.25)).exp()).exp_()
    toned = torch.lerp(toned.mean(1, keepdim=True), toned, 1 + amount * dice.uniform(-0.5, 0.15))
    gain = 1 + amount * (dice.uniform(-0.15, 0.15) + dice.uniform(-0.06, 0.06, channels=3))
    # Blown highlights stay white whatever the camera's settings.
    return toned.mul_(torch.lerp(gain, gain.clamp(min=1), clear.amin(1, keepdim=True).pow(3))).clamp_(0, 1)


def add_grain(clear: Tensor, generator: torch.Generator) -> Tensor:
    """Give some photos back the sensor noise that JPEG and resizing took, or it would pass for contrast."""
    dice = Dice(len(clear), generator)
    grain = torch.lerp(dice.noise(clear[:, :1]), dice.noise(clear), dice.uniform(0, 1))
    return (clear + grain * dice.uniform(0, 0.01) * dice.chance(0.5)).clamp_(0, 1)


def vary_pair(hazy: Tensor, clear: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """A real pair under thinner or thicker haze, and at another exposure and white balance.

    Scaling the difference between the two scales 1 - t, so the pair still obeys the scattering model.
    """
    dice = Dice(len(clear), generator)
    hazy = torch.lerp(clear, hazy, dice.uniform(0.75, 1.15))
    gain = 1 + dice.uniform(-0.15, 0.15) + dice.uniform(-0.05, 0.05, channels=3)
    return (gain * hazy).clamp_(0, 1), (gain * clear).clamp_(0, 1)
