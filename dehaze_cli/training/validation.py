"""Scores a network on held-out images, through the same code that `dehaze` runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch

from dehaze_cli.checkpoints.format import Model
from dehaze_cli.evaluation.psnr import psnr
from dehaze_cli.inference.dehazer import Dehazer
from dehaze_cli.training.pairs import Pair, Pixels, make_pair
from dehaze_cli.training.split import Item

MAX_SIDE = 800
#: A clear photo that comes back unchanged has infinite PSNR, and must not outweigh the rest.
PSNR_CEILING = 40.0
SAMPLE_COUNT = 4


@dataclass(frozen=True)
class Validation:
    psnr: float
    by_kind: dict[str, float]
    #: A few rows of input, result and target.
    samples: list[tuple[Pixels, Pixels, Pixels]]


def validation_pairs(items: Sequence[Item], most: int) -> list[Pair]:
    """Up to `most` pairs, spread evenly over `items`. They are the same whatever the run's seed."""
    chosen = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [make_pair(items[index], [index], MAX_SIDE) for index in chosen]


def validate(model: Model, pairs: Sequence[Pair], device: torch.device) -> Validation:
    dehazer = Dehazer(model, device=device, engine="torch")
    scores, samples = defaultdict(list), []
    for index, pair in enumerate(pairs):
        result = dehazer(pair.hazy)
        scores[pair.kind].append(min(PSNR_CEILING, psnr(result / 255, pair.clear / 255)))
        if index % max(1, len(pairs) // SAMPLE_COUNT) == 0:
            samples.append((pair.hazy, result, pair.clear))
    overall = fmean(score for kind in scores.values() for score in kind)
    return Validation(overall, {kind: fmean(scores[kind]) for kind in sorted(scores)}, samples[:SAMPLE_COUNT])
