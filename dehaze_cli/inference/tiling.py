"""Running a full-resolution network on a large frame in blended tiles, tied to one view of the whole."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from dehaze_cli.inference.frames import Enlargement, Frame
from dehaze_cli.inference.transfers import download, upload
from dehaze_cli.networks.guided_filter import fit_lines

DEFAULT_TILE = 768
MIN_TILE = 64
#: The whole frame is judged at this many pixels, the scale of the benchmarks and of training.
REFERENCE_PIXELS = 620 * 460
#: Frames up to this size, which covers SOTS and HSTS, run whole unless a tile size is asked for.
WHOLE_PIXELS = 640 * 1024
SMOOTHING_RADIUS, SMOOTHING_EPSILON = 4, 1e-4

Run = Callable[[Tensor], Tensor]


def spans(length: int, tile: int) -> list[slice]:
    """The fewest equal spans of at most `tile` that cover `length` and overlap by a twelfth of `tile`."""
    if length <= tile:
        return [slice(0, length)]
    overlap = tile // 12
    count = math.ceil((length - overlap) / (tile - overlap))
    size = math.ceil((length + (count - 1) * overlap) / count)
    starts = (index * (length - size) // (count - 1) for index in range(count))
    return [slice(start, start + size) for start in starts]


def blend_weights(pieces: list[slice]) -> list[Tensor]:
    """For each span, weights that fade into its neighbours. At every position they sum to one."""
    size = pieces[0].stop
    ramp = torch.arange(1.0, size + 1)
    hat = torch.minimum(ramp, ramp.flip(0))
    total = torch.zeros(pieces[-1].stop)
    for piece in pieces:
        total[piece] += hat
    return [hat / total[piece] for piece in pieces]


def correct_whole(frame: Frame, run: Run, strength: float) -> int:
    """Fill `frame.result` from one pass of the network. Returns the number of tiles: one."""
    rows = slice(0, frame.height)
    image = frame.read(rows)
    frame.write(rows, image.add_(_correction(image, run), alpha=strength))
    return 1


def correct_in_tiles(frame: Frame, run: Run, strength: float, tile: int, batch: int) -> int:
    """Fill `frame.result` tile by tile, `batch` at a time. Returns the number of tiles.

    A tile of plain sky can't tell how hazy the scene is. So tiles supply only the detail, and
    everything coarser comes from one pass over the reduced frame.
    """
    size = frame.scaled(min(1, math.sqrt(REFERENCE_PIXELS / (frame.height * frame.width))))
    view = frame.view(size)
    # Smoothed along the photo's edges, or enlarging it would magnify the network's pixel-level artefacts.
    lines = fit_lines(view, _correction(view, run), SMOOTHING_RADIUS, SMOOTHING_EPSILON)
    reference = download(lines[:, :3] * view + lines[:, 3:])

    rows, columns = spans(frame.height, tile), spans(frame.width, tile)
    # The correction is small, so half precision holds it to a ten-thousandth at half the memory.
    tiled = torch.zeros(1, 3, frame.height, frame.width, dtype=torch.float16)
    for band, weight in zip(rows, blend_weights(rows), strict=True):
        for piece, correction in _band_corrections(frame, run, band, columns, batch):
            tiled[..., band, piece] += correction * weight[:, None]

    coarse = frame.resize_in_strips(lambda strip: tiled[:, :, strip].float(), size)
    drift = Enlargement(reference - coarse, frame)
    for strip in frame.strips():
        correction = upload(drift[strip] + tiled[:, :, strip], frame.device)
        frame.write(strip, frame.read(strip).add_(correction, alpha=strength))
    return len(rows) * len(columns)


def _band_corrections(
    frame: Frame, run: Run, band: slice, columns: list[slice], batch: int
) -> Iterator[tuple[slice, Tensor]]:
    weights = blend_weights(columns)
    for start in range(0, len(columns), batch):
        pieces = columns[start : start + batch]
        corrections = download(_correction(torch.cat([frame.read(band, piece) for piece in pieces]), run))
        for piece, correction, weight in zip(pieces, corrections, weights[start:], strict=False):
            yield piece, correction * weight


def _correction(image: Tensor, run: Run) -> Tensor:
    """What the network adds. Networks know only [0, 1]; colours beyond sRGB keep their excess."""
    image = image.clamp(0, 1)
    return run(image) - image
