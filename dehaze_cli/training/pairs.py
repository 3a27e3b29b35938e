"""Whole frames with their haze: for validation, and for `synth` to write."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zlib import Z_RLE

import imageio.v3 as imageio
import numpy as np
import torch
from numpy.typing import NDArray

from dehaze_cli.datasets.discovery import find_subsets
from dehaze_cli.datasets.hazes import PROTOCOLS
from dehaze_cli.datasets.loading import read_layers
from dehaze_cli.errors import DatasetError, OutputError
from dehaze_cli.files import write_atomically
from dehaze_cli.training.batches import REAL, cut, draw_protocol, finish, stack
from dehaze_cli.training.split import Item, items_of
from dehaze_cli.workers import map_in_order

#: `synth` reduces larger photos to this side, and makes this many pairs at once, which bounds its memory.
MAX_WRITTEN_SIDE, MAX_WRITERS = 4096, 2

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


def plan_pairs(data: Path, output: Path, hazes: tuple[str, ...], versions: int) -> list[tuple[Item, str]]:
    """Each pair that `synth` is to write, with its file name."""
    if output.exists() and any(output.iterdir()):
        raise OutputError(f"{output} is not empty; choose a new folder for the pairs.")
    items = items_of([subset for subset in find_subsets(data) if not subset.paired], hazes)
    if not items:
        raise DatasetError(f"{data} holds only pairs, and no clear photos to put haze on.")
    uses = Counter(item.sample.clear.stem.lower() for item in items)
    planned = []
    for index, item in enumerate(items):
        stem = item.sample.clear.stem
        stem = stem if uses[stem.lower()] == 1 else f"{stem}-{index}"
        planned += [(item, f"{stem}_v{version + 1}.png") for version in range(versions)]
    return planned


def write_pairs(planned: Sequence[tuple[Item, str]], seed: int, output: Path) -> Iterator[str]:
    """Yields each pair's name once it is written.

    Each version has a target of its own, because `realistic` targets keep their farthest haze.
    """

    def write(number: int) -> str:
        item, name = planned[number]
        pair = make_pair(item, [seed, number], MAX_WRITTEN_SIDE)
        for folder, pixels in (("clear", pair.clear), ("hazy", pair.hazy)):
            png = imageio.imwrite("<bytes>", pixels, extension=".png", compress_level=1, compress_type=Z_RLE)
            write_atomically(output / folder / name, png)
        return name

    return map_in_order(write, range(len(planned)), MAX_WRITERS)
