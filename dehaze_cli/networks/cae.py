"""Chen & Lai's convolutional autoencoder (ICIP 2019), following their Table I."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from dehaze_cli.networks.base import Network


@dataclass(frozen=True)
class CAESettings:
    growth: int = 6
    bottleneck: int = 24

    def __post_init__(self) -> None:
        if min(self.growth, self.bottleneck) < 1:
            raise ValueError("growth and bottleneck must be positive")


def _layer(inputs: int, outputs: int, kernel: int, stride: int = 1, up: bool = False) -> nn.Sequential:
    """BatchNorm, ReLU, convolution.

    The decoder's stride-1 transposed convolutions are written as ordinary ones, which differ only by
    a flip of the learned kernel.
    """
    convolution = (
        nn.ConvTranspose2d(inputs, outputs, kernel, stride, kernel // 2, output_padding=stride - 1)
        if up
        else nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    )
    return nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), convolution)


class DenseBlock(nn.Module):
    def __init__(self, inputs: int, layers: int, kernels: tuple[int, int], settings: CAESettings) -> None:
        super().__init__()
        self.width = inputs + layers * settings.growth
        self.layers = nn.ModuleList(
            nn.Sequential(
                *_layer(width, settings.bottleneck, kernels[0]),
                *_layer(settings.bottleneck, settings.growth, kernels[1]),
            )
            for width in range(inputs, self.width, settings.growth)
        )

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = torch.cat([x, layer(x)], 1)
        return x


class CAE(Network):
    Settings = CAESettings
    multiple = 4
    min_side = 4
    int8_layers = (r"decoder\.\d\.layers", r"decoder\.[35]\.layers")

    def __init__(self, settings: CAESettings) -> None:
        super().__init__(settings)
        self.stem = nn.Conv2d(3, 16, 7, 2, 3)
        self.encoder = nn.Sequential(
            block := DenseBlock(16, 3, (1, 3), settings),
            _layer(block.width, 32, 1),
            block := DenseBlock(32, 4, (1, 3), settings),
            _layer(block.width, 48, 1, stride=2),
            block := DenseBlock(48, 5, (1, 3), settings),
            _layer(block.width, 48, 1),
        )
        self.decoder = nn.Sequential(
            _layer(48, 48, 5),
            block := DenseBlock(48, 5, (5, 5), settings),
            _layer(block.width, 32, 5, stride=2, up=True),
            block := DenseBlock(32, 4, (5, 5), settings),
            _layer(block.width, 16, 5),
            block := DenseBlock(16, 3, (5, 5), settings),
        )
        self.head = _layer(block.width, 3, 5, stride=2, up=True)
        self._start_near_linear()

    @torch.no_grad()
    def _start_near_linear(self) -> None:
        """The whole picture passes through every transition, and ReLUs that start half shut lose detail."""
        for layer in (*self.encoder, *self.decoder, self.head):
            if isinstance(layer, DenseBlock):
                continue
            layer.get_parameter("0.bias").fill_(2)
            weight = layer.get_parameter("2.weight").mul_(0.1)
            if isinstance(layer.get_submodule("2"), nn.Conv2d):
                centre = weight.shape[2] // 2
                weight[:, :, centre, centre] += torch.eye(*weight.shape[:2])

    def forward(self, image: Tensor) -> Tensor:
        # Centring makes the stem's zero padding mid-grey, not black.
        restored: Tensor = self.head(self.decoder(self.encoder(self.stem(image - 0.5))))
        return restored.float() + 0.5
