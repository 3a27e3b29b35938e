"""Scores models, and other tools' saved results, on hazy/clear pairs."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from dehaze_cli.datasets.discovery import Subset, find_results
from dehaze_cli.datasets.loading import match_reference
from dehaze_cli.errors import DatasetError
from dehaze_cli.evaluation.ciede2000 import ciede2000
from dehaze_cli.evaluation.protocols import Protocol
from dehaze_cli.evaluation.psnr import psnr
from dehaze_cli.evaluation.ssim import ssim
from dehaze_cli.inference.dehazer import Dehazer
from dehaze_cli.photos import Photo, read_photo
from dehaze_cli.photos.samples import to_grey

Array = NDArray[Any]


@dataclass(frozen=True)
class Scores:
    psnr: float
    ssim: float
    ciede2000: float
    #: From pixels to pixels; None where no model ran.
    ms: float | None = None


@dataclass(frozen=True, eq=False)
class Candidate:
    """A row of the table. `restore` gives its result for a hazy photo, and the milliseconds it took."""

    model: str
    restore: Callable[[Path, Photo], tuple[Array, float | None]]
    weights: str | None = None
    engine: str | None = None

    @property
    def label(self) -> str:
        return f"{self.model} ({self.weights})" if self.weights else self.model


@dataclass(frozen=True)
class Scored:
    candidate: Candidate
    subset: Path
    image: Path
    scores: Scores


UNTOUCHED = Candidate("input", lambda path, photo: (photo.pixels, None))


def model_candidate(dehazer: Dehazer, weights: str | None, protocol: Protocol) -> Candidate:
    dehazer.process(np.zeros((64, 64, 3), np.uint8))  # so that the first image isn't charged for start-up

    def restore(path: Path, photo: Photo) -> tuple[Array, float]:
        pixels, start = photo.pixels if protocol.rounded else _unit(photo.pixels), time.perf_counter()
        result, ms = dehazer.process(pixels, photo.colour).pixels, 1000 * (time.perf_counter() - start)
        return to_grey(result).repeat(3, axis=2) if photo.grey and protocol.rounded else result, ms

    return Candidate(dehazer.model.name, restore, weights, f"{dehazer.device} ({dehazer.engine.name})")


def outputs_candidate(folder: Path, subsets: Sequence[Subset]) -> Candidate:
    results = find_results(
        folder, [sample.hazy for subset in subsets for sample in subset.samples if sample.hazy]
    )

    def restore(path: Path, photo: Photo) -> tuple[Array, None]:
        pixels = read_photo(results[path]).pixels
        if pixels.shape != photo.pixels.shape:
            raise DatasetError(f"{results[path]} is not the size of {path}.")
        return pixels, None

    return Candidate(str(folder), restore)


def evaluate(
    subsets: Sequence[Subset], candidates: Sequence[Candidate], protocol: Protocol
) -> Iterator[tuple[Scored, Photo, Photo]]:
    """Each candidate's scores on each pair, with the hazy photo and the result."""
    for subset in subsets:
        for sample in subset.samples:
            assert sample.hazy is not None
            hazy = read_photo(sample.hazy)
            clear = _unit(match_reference(read_photo(sample.clear).pixels, hazy.pixels, sample))
            for candidate in candidates:
                result, ms = candidate.restore(sample.hazy, hazy)
                scores = replace(score(_unit(result), clear, protocol), ms=ms)
                yield (
                    Scored(candidate, subset.folder, sample.hazy, scores),
                    hazy,
                    replace(hazy, pixels=result),
                )


def score(result: Array, clear: Array, protocol: Protocol) -> Scores:
    """For two HxWx3 float images in [0, 1]."""
    difference = ciede2000(result, clear)
    if protocol.luma:
        result, clear = (
            (image @ np.array([[65.481], [128.553], [24.966]]) + 16) / 255 for image in (result, clear)
        )
    peak = psnr(result, clear)
    if protocol.pooled:
        result, clear = _pool(result), _pool(clear)
    return Scores(peak, ssim(result, clear, protocol.window), difference)


def summarise(candidate: Candidate, scored: Sequence[Scored], sets: Mapping[Path, str]) -> dict[str, Any]:
    """A candidate's means, overall and for each of the named `sets`, and its scores on each image."""
    own = [item for item in scored if item.candidate is candidate]
    return {
        "model": candidate.model,
        "weights": candidate.weights,
        "engine": candidate.engine,
        **_means([item.scores for item in own]),
        "sets": {
            name: _means([i.scores for i in own if i.subset == folder]) for folder, name in sets.items()
        },
        "images": [{"set": sets[i.subset], "image": i.image.name, **asdict(i.scores)} for i in own],
    }


def _means(scores: Sequence[Scores]) -> dict[str, float | None]:
    """Over images, as the papers take them."""
    columns = {field.name: [getattr(item, field.name) for item in scores] for field in fields(Scores)}
    return {"pairs": len(scores)} | {name: None if None in c else fmean(c) for name, c in columns.items()}


def _unit(pixels: Array) -> Array:
    return pixels if pixels.dtype.kind == "f" else pixels / np.float32(np.iinfo(pixels.dtype).max)


def _pool(image: Array) -> Array:
    height, width = image.shape[:2]
    factor = max(1, round(min(height, width) / 256))
    planes = F.adaptive_avg_pool2d(
        torch.from_numpy(image).permute(2, 0, 1), (height // factor, width // factor)
    )
    return planes.permute(1, 2, 0).numpy()
