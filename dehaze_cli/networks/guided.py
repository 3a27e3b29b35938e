"""`guided`: a small U-Net that reads a fixed-size view of the whole frame and predicts its haze."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from dehaze_cli.networks.exposure import restore_exposure
from dehaze_cli.networks.scattering import Haze, HazeEstimator, resize

CELL = 4  # view pixels per side of one cell of the haze maps
STATISTICS_GRID = 32
RANKS = (0, 3, 12, 40, 128, 320, 512, 704, 896, 984, 1012, 1023)  # among the grid's 1,024 cells


@dataclass(frozen=True)
class GuidedSettings:
    view: int = 256
    widths: tuple[int, ...] = (48, 64, 128, 192)
    depths: tuple[int, ...] = (1, 2, 2, 1)

    def __post_init__(self) -> None:
        if self.view not in range(128, 1025, 128):
            raise ValueError("view must be a multiple of 128, up to 1024")
        if not 1 <= len(self.widths) == len(self.depths) <= 5 or not all(0 <= d <= 16 for d in self.depths):
            raise ValueError("widths and depths must have the same length, 1 to 5, with depths up to 16")
        if min(self.widths) < 1 or self.widths[-1] % 32:
            raise ValueError("widths must be positive, and the last a multiple of 32")


class Block(nn.Module):
    """A residual block whose channels are gated and shifted by their own means over the frame."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1)
        self.context = nn.Sequential(nn.Conv2d(width, width, 1), nn.SiLU(), nn.Conv2d(width, 2 * width, 1))

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(F.relu(self.first(x)))
        gate, shift = self.context(F.adaptive_avg_pool2d(y, 1)).chunk(2, 1)
        return torch.addcmul(x + _as_row(shift, x), y, _as_row(gate.sigmoid(), x))


class Attention(nn.Module):
    """Lets each part of the frame compare itself with all others, as judging depth needs."""

    def __init__(self, width: int, head_width: int = 32) -> None:
        super().__init__()
        self.heads = width // head_width
        self.norm = nn.LayerNorm(width)
        self.mix = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        tokens = self.mix(self.norm(x.flatten(2).transpose(1, 2)))
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in tokens.chunk(3, 2)
        )
        found = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        update: Tensor = self.out(found)
        return x + update.transpose(1, 2).reshape(x.shape)


class Guided(HazeEstimator):
    Settings = GuidedSettings

    def __init__(self, settings: GuidedSettings) -> None:
        super().__init__(settings)
        widths, top = settings.widths, settings.widths[-1]
        self.stem = nn.Conv2d(3, widths[0], CELL, CELL)
        self.cues = nn.Conv2d(9, widths[0], 1)
        self.summary = nn.Sequential(
            nn.Linear(8 * len(RANKS), top), nn.SiLU(), nn.Linear(top, top), nn.SiLU()
        )
        self.inject = nn.ModuleList(nn.Linear(top, width) for width in widths)
        self.encoder = nn.ModuleList(
            nn.Sequential(*(Block(width) for _ in range(depth)))
            for width, depth in zip(widths, settings.depths, strict=True)
        )
        self.down = nn.ModuleList(nn.Conv2d(fine, coarse, 3, 2, 1) for fine, coarse in pairwise(widths))
        self.attention = Attention(top)
        self.up = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.decoder = nn.ModuleList(Block(width) for width in widths[:-1])
        self.frame = nn.Sequential(nn.Linear(2 * top, top), nn.SiLU())
        self.frame_head = nn.Linear(top, 4)
        self.tone_head = nn.Conv2d(top, 6, 1)
        self.depth_head = nn.Conv2d(widths[0], 2, 3, padding=1, padding_mode="replicate")
        for head in (self.frame_head, self.tone_head, self.depth_head):
            for parameter in head.parameters():
                nn.init.zeros_(parameter)

    def view_size(self, height: int, width: int) -> tuple[int, int]:
        return self.settings.view, self.settings.view

    def estimate(self, view: Tensor) -> Haze:
        cues, quantiles = _haze_cues(view)
        summary = self.summary(quantiles)

        x = self.stem(4 * view - 2) + self.cues(cues)
        skips = []
        for level, blocks in enumerate(self.encoder):
            if level:
                skips.append(x)
                x = self.down[level - 1](x)
            x = blocks(x + _as_row(self.inject[level](summary)[..., None, None], x))
        x = coarse = self.attention(x)
        frame = self.frame(torch.cat([coarse.mean((2, 3)), summary], 1))
        for level in reversed(range(len(skips))):
            enlarged = F.interpolate(self.up[level](x), scale_factor=2.0, mode="bilinear")
            x = self.decoder[level](skips[level] + enlarged)

        # Half precision would quantise these outputs, which shows as bands in a sky.
        with torch.autocast("cuda" if view.is_cuda else "cpu", enabled=False):
            overall = self.frame_head(frame.float())[..., None, None]
            depth, edge = self.depth_head(x.float()).chunk(2, 1)
            t = torch.exp(-F.softplus(0.5 * depth + overall[:, 3:] + 0.3, beta=3))
            slope = 0.5 * edge.tanh() * t
            brightness = F.avg_pool2d(view.contiguous().mean(1, keepdim=True), CELL)
            tone = resize(0.02 * self.tone_head(coarse.float()), (t.shape[2], t.shape[3]))
            maps = torch.cat([slope, t - slope * brightness, tone], 1)
            haze = Haze(maps, 0.85 + 0.1 * overall[:, :3])
            return haze if self.training else restore_exposure(haze, view)


def _as_row(values: Tensor, like: Tensor) -> Tensor:
    """Per-channel values repeated along a row. Broadcasting them over few channels isn't vectorised."""
    return values.expand(-1, -1, 1, like.shape[3]).contiguous(memory_format=torch.channels_last)


def _cell_extremes(image: Tensor, cell: int) -> tuple[Tensor, Tensor]:
    """The minimum and maximum of each cell; several times faster than `max_pool2d` on a CPU."""
    low = high = image
    for axis in (2, 3):
        low = reduce(torch.minimum, low.unflatten(axis, (-1, cell)).unbind(axis + 1))
        high = reduce(torch.maximum, high.unflatten(axis, (-1, cell)).unbind(axis + 1))
    return low, high


def _haze_cues(view: Tensor) -> tuple[Tensor, Tensor]:
    """What the classic priors look at: each cell's extremes, and their quantiles over the frame.

    Haze lifts the darkest values and pulls the brightest towards the airlight.
    """
    low, high = _cell_extremes(view.contiguous(), CELL)
    dark = low.amin(1, keepdim=True)
    contrast = (high - low).sum(1, keepdim=True).add(0.02).log() / 2 + 0.8
    cues = torch.cat([4 * low - 2, 4 * high - 2, 4 * dark - 2, contrast], 1)

    lowest, highest = _cell_extremes(cues, cues.shape[-1] // STATISTICS_GRID)
    pooled = torch.cat([lowest[:, :3], highest[:, 3:6], lowest[:, 6:7], highest[:, 7:]], 1)
    quantiles = pooled.flatten(2).sort().values[..., list(RANKS)].flatten(1)

    rows = torch.linspace(-1, 1, cues.shape[2], device=view.device)[:, None].expand_as(dark)
    return torch.cat([cues, rows], 1).contiguous(memory_format=torch.channels_last), quantiles
