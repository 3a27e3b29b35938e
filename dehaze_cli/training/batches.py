"""Training batches. Each depends only on the seed and its step, so a resumed run sees the same data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from dehaze_cli.datasets.discovery import Sample
from dehaze_cli.datasets.hazes import HAZES, PROTOCOLS
from dehaze_cli.datasets.loading import Layers, guess_depth, read_layers, to_tensor
from dehaze_cli.datasets.synthesis import Hazed, Scene, add_grain, recolour, synthesise, vary_pair
from dehaze_cli.errors import DatasetError, DehazeError
from dehaze_cli.training.recipes import Recipe
from dehaze_cli.training.split import Item
from dehaze_cli.workers import map_in_order

#: The protocol of a real pair, beside the indices into PROTOCOLS.
REAL = -1

Box = tuple[float, float, float, float]  # left, top, right and bottom, as fractions of the frame


class Batch(NamedTuple):
    """Photos in 8 bits and maps in float16, before synthesis. Without a batch axis, one sample."""

    clear: Tensor
    hazy: Tensor
    depth: Tensor
    sky: Tensor
    protocol: Tensor


def cut(layers: Layers, protocol: int, box: Box, size: tuple[int, int], rng: np.random.Generator) -> Batch:
    """One sample: `box` of each layer, resized to `size` (width, height)."""

    def take(layer: Image.Image) -> Tensor:
        left, top, right, bottom = (side * length for side, length in zip(box, 2 * layer.size, strict=True))
        return to_tensor(layer.resize(size, Image.Resampling.BILINEAR, (left, top, right, bottom)))

    clear, blank = take(layers.clear), torch.zeros(1, size[1], size[0], dtype=torch.float16)
    if layers.hazy:
        return Batch(clear, take(layers.hazy), blank, blank, torch.tensor(protocol))
    depth = layers.depth or guess_depth((64, 64), rng)
    relative = (take(depth) / max(float(np.asarray(depth).max()), 1e-6)).clamp_(0, 1).half()
    sky = take(layers.sky).half() if layers.sky else blank
    return Batch(clear, clear, relative, sky, torch.tensor(protocol))


def draw_protocol(item: Item, rng: np.random.Generator) -> int:
    if item.haze is None:
        return REAL
    shares = HAZES[item.haze]
    return PROTOCOLS.index(rng.choice(list(shares), p=list(shares.values())))


def stack(samples: Sequence[Batch]) -> Batch:
    """Samples of one protocol come to lie together, so that `finish` hazes them at once."""
    samples = sorted(samples, key=lambda sample: int(sample.protocol))
    if len({sample.clear.shape for sample in samples}) > 1:
        raise DatasetError("Whole frames of different sizes can't share a batch; --set batch=1 or a crop.")
    return Batch(*(torch.stack(part) for part in zip(*samples, strict=True)))


def finish(batch: Batch, generator: torch.Generator, vary_colour: bool, artefacts: bool) -> Hazed:
    """Float inputs and targets on the generator's device. A real pair's transmission and airlight are 0."""
    protocols, counts = (values.tolist() for values in batch.protocol.unique_consecutive(return_counts=True))
    runs = (part.to(generator.device, non_blocking=True).split(counts) for part in batch[:4])
    pieces = []
    for protocol, clear, hazy, depth, sky in zip(protocols, *runs, strict=True):
        clear = clear.float().div_(255)
        if protocol == REAL:
            hazy = hazy.float().div_(255)
            hazy, clear = vary_pair(hazy, clear, generator) if vary_colour else (hazy, clear)
            pieces.append(Hazed(hazy, clear, 0 * clear[:, :1], 0 * clear[..., :1, :1]))
            continue
        if vary_colour:
            clear = recolour(add_grain(clear, generator) if artefacts else clear, generator)
        scene = Scene(clear, depth.float(), sky.float())
        pieces.append(synthesise(scene, PROTOCOLS[protocol], generator, artefacts))
    return Hazed(*(torch.cat(part) for part in zip(*pieces, strict=True)))


@dataclass(frozen=True)
class Sampling:
    """Which batches a process draws. `view` is the side of a haze estimator's view, if one is trained."""

    seed: int
    view: int | None = None
    rank: int = 0
    ranks: int = 1


class Batches(Dataset[Batch | DehazeError]):
    """Batches by step number. An error is returned, so that it leaves a worker process as one line."""

    def __init__(self, items: Sequence[Item], recipe: Recipe, sampling: Sampling, cache_bytes: int) -> None:
        self.items, self.recipe, self.sampling = items, recipe, sampling
        self._cache: dict[Sample, Layers] = {}
        self._room = cache_bytes
        self._epoch, self._order = -1, np.arange(0)

    def __getitem__(self, step: int) -> Batch | DehazeError:
        first = (step * self.sampling.ranks + self.sampling.rank) * self.recipe.batch
        try:
            return stack([self._sample(number) for number in range(first, first + self.recipe.batch)])
        except DehazeError as error:
            return error

    def _sample(self, number: int) -> Batch:
        epoch, place = divmod(number, len(self.items))
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.sampling.seed, 0, epoch]).permutation(len(self.items))
        item = self.items[self._order[place]]
        layers, rng = self._layers(item.sample), np.random.default_rng([self.sampling.seed, 1, number])

        box, size = self._window(layers.clear.size, rng)
        sample = cut(layers, draw_protocol(item, rng), box, size, rng)
        if self.sampling.view:  # The window is the whole frame, as far as the network knows.
            sample = sample._replace(depth=sample.depth / sample.depth.max().clamp(min=1e-3))
        axes = [
            axis for axis, on in ((2, self.recipe.mirror), (1, self.recipe.flip)) if on and rng.random() < 0.5
        ]
        return Batch(*(part.flip(axes) for part in sample[:4]), sample.protocol) if axes else sample  # type: ignore[call-arg]

    def _window(self, frame: tuple[int, int], rng: np.random.Generator) -> tuple[Box, tuple[int, int]]:
        """A random part of the frame, and the size to give it."""
        recipe = self.recipe
        if self.sampling.view:
            size = self.sampling.view, self.sampling.view
            zoom = 1 - 0.4 * rng.random() ** 1.5
            width, height = (min(1, zoom * math.exp(rng.uniform(-0.15, 0.15))) for _ in range(2))
        elif recipe.crop:
            size = recipe.crop, recipe.crop
            side = min(round(recipe.crop / rng.uniform(recipe.min_scale, recipe.max_scale)), *frame)
            width, height = side / frame[0], side / frame[1]
        else:
            return (0, 0, 1, 1), frame
        # Whole pixels, or resizing would blur even a crop at the frame's own scale.
        left, top = (
            int(rng.integers(math.floor((1 - share) * length) + 1)) / length
            for share, length in zip((width, height), frame, strict=True)
        )
        return (left, top, min(1, left + width), min(1, top + height)), size

    def fill_cache(self) -> None:
        """Read ahead all that fits, on all cores, so that forked workers share one copy."""
        samples = list(dict.fromkeys(item.sample for item in self.items))
        read = map_in_order(lambda sample: read_layers(sample, self.recipe.max_side), samples, len(samples))
        for sample, layers in zip(samples, read, strict=True):
            if not self._keep(sample, layers):
                break

    def _layers(self, sample: Sample) -> Layers:
        if sample in self._cache:
            return self._cache[sample]
        self._keep(sample, layers := read_layers(sample, self.recipe.max_side))
        return layers

    def _keep(self, sample: Sample, layers: Layers) -> bool:
        if fits := layers.bytes <= self._room:
            self._cache[sample], self._room = layers, self._room - layers.bytes
        return fits
