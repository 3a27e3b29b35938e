"""Reads a sample's files into arrays that line up."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from dehaze_cli.datasets.discovery import Sample
from dehaze_cli.errors import DatasetError
from dehaze_cli.photos import read_photo

#: SOTS indoor's ground truth keeps a border this wide, which its hazy versions lack.
SOTS_BORDER = 10


def match_reference(clear: NDArray[Any], hazy: NDArray[Any], sample: Sample) -> NDArray[Any]:
    """`clear` at the size of `hazy`: cropped if it has SOTS's border, never resized."""
    (height, width), (clear_height, clear_width) = hazy.shape[:2], clear.shape[:2]
    if (clear_height - height, clear_width - width) == (2 * SOTS_BORDER, 2 * SOTS_BORDER):
        return clear[SOTS_BORDER:-SOTS_BORDER, SOTS_BORDER:-SOTS_BORDER]
    if clear.shape != hazy.shape:
        raise DatasetError(
            f"{sample.hazy} is {width}x{height}, but {sample.clear} is {clear_width}x{clear_height}."
        )
    return clear


def read_pair(sample: Sample) -> tuple[NDArray[Any], NDArray[Any]]:
    """The hazy and the clear pixels, at their full size and depth."""
    assert sample.hazy is not None
    hazy = read_photo(sample.hazy).pixels
    return hazy, match_reference(read_photo(sample.clear).pixels, hazy, sample)


@dataclass(frozen=True)
class Layers:
    """A sample in 8 bits. Maps cover the same frame as the photos, at a size of their own."""

    clear: Image.Image
    hazy: Image.Image | None = None
    depth: Image.Image | None = None
    sky: Image.Image | None = None

    @property
    def bytes(self) -> int:
        layers = (self.clear, self.hazy, self.depth, self.sky)
        return sum(4 * layer.width * layer.height for layer in layers if layer)


def read_layers(sample: Sample, max_side: int | None = None) -> Layers:
    """A sample for training, reduced to at most `max_side`."""
    if sample.hazy:
        hazy, clear = read_pair(sample)
        return Layers(_reduced(clear, max_side), _reduced(hazy, max_side))
    return Layers(
        _reduced(read_photo(sample.clear).pixels, max_side),
        depth=_read_map(sample.depth, smooth=True) if sample.depth else None,
        sky=_read_map(sample.sky, smooth=False) if sample.sky else None,
    )


def _reduced(pixels: NDArray[Any], max_side: int | None) -> Image.Image:
    image = Image.fromarray(pixels if pixels.dtype == np.uint8 else (pixels >> 8).astype(np.uint8))
    if max_side:
        image.thumbnail((max_side, max_side), Image.Resampling.BILINEAR)
    return image


def _read_map(path: Path, smooth: bool) -> Image.Image:
    levels = read_photo(path).pixels[..., 0]
    values = torch.from_numpy(levels.astype(np.float32) / np.iinfo(levels.dtype).max)[None, None]
    if smooth:  # The steps of an 8-bit depth map would show as bands in the haze.
        mean = F.avg_pool2d(values, 3, 1, 1, count_include_pad=False)
        values = values + (mean - values).clamp(-0.5 / 255, 0.5 / 255)
    return Image.fromarray(values[0, 0].numpy())


def to_tensor(image: Image.Image) -> Tensor:
    """CxHxW, in the image's own type."""
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def guess_depth(size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """For a photo without depth: the ground recedes up to a random horizon, unevenly."""
    horizon, rows = rng.uniform(0.1, 0.6), np.linspace(0, 1, 8)[:, None]
    ramp = np.minimum(1, (1 - rows) / (1 - horizon))
    coarse = (ramp + rng.uniform(-0.15, 0.15, (8, 8)) + 0.15).astype(np.float32)
    return Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC)
