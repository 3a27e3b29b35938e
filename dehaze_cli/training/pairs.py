"""Whole frames with their haze: for validation, and for `synth` to write."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from dehaze_cli.datasets.hazes import PROTOCOLS
from dehaze_cli.datasets.loading import read_layers
from dehaze_cli.training.batches import REAL, cut, draw_protocol, finish, stack
from dehaze_cli.training.split import Item

Pixels = NDArray[Any]


@dataclass(frozen=True)
class Pair:
    kind: str
    hazy: Pixels
    clear: Pixels


def make_pair(item: Item, seed: Sequence[int], max_side: int) -> Pair:
    """The haze depends only on `seed`."""
    rng = np.random.default_rng(seed)
    layers, protocol = read_layers(item.sample, max_side), draw_protocol(item, rng)
    batch = stack([cut(layers, protocol, (0, 0, 1, 1), layers.clear.size, rng)])
    generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
    hazy, clear = (
        image[0].mul(255).round().byte().permute(1, 2, 0).contiguous().numpy()
        for image in finish(batch, generator, vary_colour=False, artefacts=True)[:2]
    )
    return Pair("pairs" if protocol == REAL else PROTOCOLS[protocol], hazy, clear)
