"""Marks convolutions for 8-bit arithmetic, which is twice as fast as bfloat16, where the result allows it.

Only side branches qualify. The trunk that carries the picture keeps its precision, so skies don't band.
"""

import copy
import re
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_cli.networks.base import Network

#: The least PSNR against float32 on a test chart. Noise at this level costs a 33 dB result 0.05 dB.
MIN_AGREEMENT = 52.5
#: A channel that the chart leaves quiet may be busy in a photo, so each gets this share of the widest range.
MIN_RANGE_SHARE = 0.3
HEADROOM = 1.1
#: On a plain sky all pixels round alike, so errors add up to a shift. 99% must stay within this many levels.
MAX_SKY_ERROR = 4.5

Convolution = nn.Conv2d | nn.ConvTranspose2d


@torch.no_grad()
def quantised(network: Network) -> Network | None:
    """A copy with the widest of `network.int8_layers` that leaves its results as they were, if any does."""
    extremes, chart = _input_extremes(network, _chart(seed=0)), _chart(seed=1)
    skies = _skies()
    expected, expected_skies = network(chart), network(skies)
    for pattern in network.int8_layers:
        candidate = copy.deepcopy(network)
        names = [name for name in extremes if re.search(pattern, name)]
        for name in names:
            candidate.set_submodule(name, _Rounded(candidate.get_submodule(name), *extremes[name]))
        if (
            names
            and F.mse_loss(candidate(chart), expected) < 10 ** (-MIN_AGREEMENT / 10)
            and (candidate(skies) - expected_skies).abs().quantile(0.99) < MAX_SKY_ERROR / 255
        ):
            return candidate
    return None


class _Rounded(nn.Module):
    """A convolution of 8-bit inputs and weights, in the form that OpenVINO compiles to integer kernels."""

    def __init__(self, layer: nn.Module, low: Tensor, high: Tensor) -> None:
        super().__init__()
        assert isinstance(layer, Convolution)
        self.layer, self.levels = layer, (0, 255) if low.min() >= 0 else (-128, 127)
        reach = torch.maximum(-low, high)
        step = HEADROOM * reach.clamp(min=MIN_RANGE_SHARE * float(reach.max()) + 1e-9) / self.levels[1]
        self.gain = 1 / step[None, :, None, None]
        # Integer kernels take one step size for all input channels, so each one's own moves into the weights.
        self.output_axis = int(layer.transposed)
        self.weight = layer.weight * step[:, None, None].unsqueeze(self.output_axis)
        self.weight_step = self.weight.transpose(0, self.output_axis).abs().amax((1, 2, 3)) / 127 + 1e-20
        self.zeros = torch.zeros_like(self.weight_step, dtype=torch.int32)

    def forward(self, x: Tensor) -> Tensor:
        x = torch.fake_quantize_per_tensor_affine(x * self.gain, 1.0, 0, *self.levels)
        weight = torch.fake_quantize_per_channel_affine(
            self.weight, self.weight_step, self.zeros, self.output_axis, -128, 127
        )
        layer: Any = self.layer
        if layer.transposed:
            return F.conv_transpose2d(
                x, weight, layer.bias, layer.stride, layer.padding, layer.output_padding
            )
        result: Tensor = layer._conv_forward(x, weight, layer.bias)
        return result


def _input_extremes(network: Network, images: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """For each convolution, the lowest and highest value of each input channel."""
    network = copy.deepcopy(network)
    names = {layer: name for name, layer in network.named_modules()}
    found = {}

    def note(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        found[names[layer]] = inputs[0].amin((0, 2, 3)), inputs[0].amax((0, 2, 3))

    for layer in names:
        if isinstance(layer, Convolution):
            layer.register_forward_pre_hook(note)
    network(images)
    return found


def _chart(seed: int, count: int = 4, side: int = 128) -> Tensor:
    """Gradients and patches of every size and colour, from full contrast to thick haze."""
    generator = torch.Generator().manual_seed(seed)

    def noise(channels: int, cells: int) -> Tensor:
        return torch.rand(count, channels, cells, cells, generator=generator)

    image = F.interpolate(noise(3, 3), side, mode="bilinear")
    for cells in (4, 9, 23, 64):
        patches = F.interpolate(1.4 * noise(1, cells).lerp(noise(3, cells), noise(1, cells)) - 0.2, side)
        image = torch.where(F.interpolate(noise(1, 6), side, mode="bilinear") > 0.6, patches, image)
    return image.clamp(0, 1).lerp(torch.tensor(0.9), torch.linspace(0, 0.7, count)[:, None, None, None])


def _skies(side: int = 128) -> Tensor:
    """A grey and a blue one, paler towards the horizon."""
    ends = torch.tensor([[[200, 200, 200], [230, 230, 230]], [[120, 155, 215], [205, 215, 230]]]).float()
    return F.interpolate(ends.mT[..., None], side, mode="bilinear", align_corners=True).round() / 255
