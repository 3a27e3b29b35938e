"""MSBDN-DFF (Dong et al., CVPR 2020) as its authors released it, with the variants of Tables 3 and 4."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_cli.networks.base import Network

DECODERS = ("sos", "diffusion", "twicing", "pyramid", "unet", "none")
FUSIONS = ("progressive", "simultaneous", "concatenated", "none")


@dataclass(frozen=True)
class MSBDNSettings:
    levels: int = 5
    blocks: int = 18
    #: "none" is PFFNet: no residual groups, and plain additive skips.
    decoder: str = "sos"
    fusion: str = "progressive"
    #: Taken from the input and added to the output. It only shifts two biases, but training goes faster.
    centre: float = 0.0

    def __post_init__(self) -> None:
        if not (2 <= self.levels <= 6 and 0 <= self.blocks <= 64):
            raise ValueError("levels must be 2 to 6 and blocks 0 to 64")
        if self.decoder not in DECODERS or self.fusion not in FUSIONS:
            raise ValueError(f"decoder must be one of {DECODERS} and fusion one of {FUSIONS}")


def _conv(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, padding_mode="reflect")


class PReLU(nn.PReLU):
    def forward(self, x: Tensor) -> Tensor:
        if self.training:  # The same function, with a gradient that CPUs compute much faster.
            return torch.addcmul(x, F.relu(-x), (1 - self.weight).to(x.dtype))
        return super().forward(x)


class ResidualBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv1, self.act, self.conv2 = _conv(width, width), PReLU(), _conv(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return torch.add(x, self.conv2(self.act(self.conv1(x))), alpha=0.1)


class ResidualGroup(nn.ModuleList):
    def __init__(self, width: int) -> None:
        super().__init__(ResidualBlock(width) for _ in range(3))

    def forward(self, x: Tensor) -> Tensor:
        refined = x
        for block in self:
            refined = block(refined)
        return refined + x


class BackProjection(nn.Module):
    """Dense feature fusion (eq. 11 and 12): corrects a feature by its error at each remembered level.

    `widths` runs from this module's level to the farthest one; memories come farthest first.
    """

    def __init__(self, widths: list[int], progressive: bool) -> None:
        super().__init__()
        self.progressive = progressive
        self.away = nn.ModuleList(self._step(near, far) for near, far in pairwise(widths))
        self.back = nn.ModuleList(self._step(far, near) for near, far in pairwise(widths))

    @staticmethod
    def _step(inputs: int, outputs: int) -> nn.Sequential:
        convolution = nn.Conv2d if outputs > inputs else nn.ConvTranspose2d
        return nn.Sequential(convolution(inputs, outputs, 4, 2, 1), PReLU())

    def forward(self, x: Tensor, memories: list[Tensor]) -> Tensor:
        fused = x
        for index, memory in enumerate(memories):
            steps = range(len(memories) - index)
            error = fused if self.progressive else x
            for step in steps:
                error = self.away[step](error)
            error = error - memory
            for step in reversed(steps):
                error = self.back[step](error)
            fused = fused + error
        return fused


class Concatenation(nn.Module):
    """The paper's MSBDN-S: resample every memory, concatenate, and convolve."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__()
        self.bottleneck = _conv(sum(widths), widths[0])

    def forward(self, x: Tensor, memories: list[Tensor]) -> Tensor:
        resampled = [F.interpolate(memory, x.shape[-2:], mode="bilinear") for memory in memories]
        fused: Tensor = self.bottleneck(torch.cat([x, *resampled], 1))
        return fused


class NoFusion(nn.Module):
    def forward(self, x: Tensor, memories: list[Tensor]) -> Tensor:
        return x


def _fusion(widths: list[int], kind: str) -> nn.Module:
    if kind == "none":
        return NoFusion()
    return Concatenation(widths) if kind == "concatenated" else BackProjection(widths, kind == "progressive")


class EncoderLevel(nn.Module):
    """Refines one level, then steps down to the next. `widths` runs from that next level to the finest."""

    def __init__(self, widths: list[int], settings: MSBDNSettings) -> None:
        super().__init__()
        self.group = nn.Identity() if settings.decoder == "none" else ResidualGroup(widths[1])
        self.down = _conv(widths[1], widths[0], stride=2)
        self.fusion = _fusion(widths, settings.fusion)

    def forward(self, memories: list[Tensor]) -> tuple[Tensor, Tensor]:
        skip = self.group(memories[-1])
        return skip, self.fusion(self.down(skip), memories)


class DecoderLevel(nn.Module):
    """Steps up to a level and boosts it. `widths` runs from that level to the coarsest."""

    def __init__(self, widths: list[int], settings: MSBDNSettings) -> None:
        super().__init__()
        self.kind = settings.decoder
        self.up = nn.ConvTranspose2d(widths[1], widths[0], 3, 2)
        self.merge = nn.Conv2d(2 * widths[0], widths[0], 1) if self.kind == "unet" else nn.Identity()
        self.group = nn.Identity() if self.kind == "none" else ResidualGroup(widths[0])
        self.fusion = _fusion(widths, settings.fusion)

    def forward(self, skip: Tensor, memories: list[Tensor]) -> Tensor:
        up = F.interpolate(self.up(memories[-1]), skip.shape[-2:], mode="bilinear")
        match self.kind:
            case "sos":  # eq. 4
                boosted = self.group(skip + up) - up
            case "diffusion":  # eq. 5
                boosted = self.group(up)
            case "twicing":  # eq. 6
                boosted = self.group(skip - up) + up
            case "unet":  # eq. 8
                boosted = self.group(self.merge(torch.cat([skip, up], 1)))
            case _:  # eq. 7, and PFFNet, whose group is the identity
                boosted = up + self.group(skip)
        fused: Tensor = self.fusion(boosted, memories)
        return fused


class MSBDN(Network):
    Settings = MSBDNSettings
    int8_layers = (r"conv[12]|\.(away|back)\.", r"conv[12]|\.(away|back)\.[1-9]", r"conv[12]")

    def __init__(self, settings: MSBDNSettings) -> None:
        super().__init__(settings)
        self.multiple, self.min_side = 2 ** (settings.levels - 1), 2**settings.levels
        widths = [16 * 2**level for level in range(settings.levels)]
        steps = range(settings.levels - 1)
        self.stem = _conv(3, widths[0], 11)
        self.encoder = nn.ModuleList(EncoderLevel(widths[level + 1 :: -1], settings) for level in steps)
        self.bottleneck = nn.Sequential(*(ResidualBlock(widths[-1]) for _ in range(settings.blocks)))
        self.decoder = nn.ModuleList(DecoderLevel(widths[level:], settings) for level in reversed(steps))
        self.head = _conv(widths[0], 3)
        self._start_near_identity()

    @torch.no_grad()
    def _start_near_identity(self) -> None:
        """There is no skip from input to output, so a random start spends long learning just to copy."""
        self.stem.weight.mul_(0.2)
        self.head.weight.mul_(0.05)
        for channel in range(self.stem.out_channels):
            self.stem.weight[channel, channel % 3, 5, 5] += (-1) ** (channel // 3)
        # Each of the two groups on the way doubles its input.
        self.head.weight[:, :3, 1, 1] += torch.eye(3) / 4

    def forward(self, image: Tensor) -> Tensor:
        memories, skips = [self.stem(image - self.settings.centre)], []
        for level in self.encoder:
            skip, fused = level(memories)
            skips.append(skip)
            memories.append(fused)

        memories = [self.bottleneck(2 * memories[-1]) + memories[-1]]
        for level in self.decoder:
            memories.append(level(skips.pop(), memories))
        restored: Tensor = self.head(memories[-1]).float() + self.settings.centre
        return restored
