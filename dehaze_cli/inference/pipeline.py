"""From files to files: several photos are decoded, dehazed and encoded at once, in bounded memory."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dehaze_cli import __version__
from dehaze_cli.errors import DehazeError, describe
from dehaze_cli.inference.dehazer import Dehazer
from dehaze_cli.inference.jobs import Job, Work
from dehaze_cli.inference.record import Record
from dehaze_cli.inference.transfers import Turns
from dehaze_cli.networks.scattering import HazeEstimator
from dehaze_cli.photos import SaveOptions, encode_photo, photo_size, read_photo
from dehaze_cli.workers import map_in_order

#: Photos are started while those under way total fewer pixels than this. A larger one runs alone.
PIXELS_IN_FLIGHT = 80_000_000
MAX_WORKERS = 8
#: While a GPU works on one photo, another is on its way there or back.
CUDA_STREAMS = 2


@dataclass(frozen=True)
class Outcome:
    source: Path
    target: Path
    status: Literal["done", "skipped", "failed"]
    error: str | None = None
    notes: tuple[str, ...] = ()
    width: int = 0
    height: int = 0
    tiles: int = 0
    decode_ms: float = 0
    network_ms: float = 0
    encode_ms: float = 0

    @property
    def total_ms(self) -> float:
        return self.decode_ms + self.network_ms + self.encode_ms


class Pipeline:
    def __init__(self, dehazer: Dehazer, work: Work, options: SaveOptions, overwrite: bool = False) -> None:
        self._dehazer, self._options = dehazer, options
        self._settings = (
            f"{__version__} {dehazer.model.name} {dehazer.model.digest()} strength={dehazer.strength} "
            f"tile={dehazer.tile} {dehazer.engine.precision} "
            f"quality={options.quality} strip={options.strip_metadata}"
        )
        self._record = Record(work.folder, work.inside_input, overwrite)
        # An estimator is light, and fastest with a core to each photo. Other networks take the whole
        # device in turn, while the next photo is decoded and the last encoded.
        self._side_by_side = isinstance(dehazer.model.network, HazeEstimator) and dehazer.device.type == "cpu"
        at_once = CUDA_STREAMS if dehazer.device.type == "cuda" else MAX_WORKERS if self._side_by_side else 1
        self._turns = Turns(dehazer.device, at_once)
        self._budget = _PixelBudget()

    def run(self, jobs: Sequence[Job]) -> Iterator[Outcome]:
        """Each job's outcome, in order. One that fails doesn't stop the others."""
        return map_in_order(self._attempt, jobs, MAX_WORKERS, share_cores=self._side_by_side)

    def _attempt(self, job: Job) -> Outcome:
        try:
            return self._process(job)
        except (DehazeError, MemoryError, OSError) as error:
            message = describe(error)
            named = str(job.source) in message or str(job.target) in message
            return Outcome(job.source, job.target, "failed", message if named else f"{job.source}: {message}")

    def _process(self, job: Job) -> Outcome:
        entry = self._record.entry(job.source, job.target, f"{self._settings} {job.format}")
        if self._record.is_done(entry):
            return Outcome(job.source, job.target, "skipped")
        width, height = photo_size(job.source)
        decode, network, encode = _Stopwatch(), _Stopwatch(), _Stopwatch()
        with self._budget.holding(width * height):
            with decode:
                photo = read_photo(job.source)
            with self._turns.take(), network:
                result = self._dehazer.process(photo.pixels, photo.colour)
            with encode:
                photo = replace(photo, pixels=result.pixels)
                data, notes = encode_photo(photo, replace(self._options, format=job.format))
                self._record.write(replace(entry, taken=photo.capture_time), data)
        times = decode.ms, network.ms, encode.ms
        return Outcome(job.source, job.target, "done", None, notes, width, height, result.tiles, *times)


class _Stopwatch:
    ms = 0.0

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, *error: object) -> None:
        self.ms = round(1000 * (time.perf_counter() - self._start), 2)


class _PixelBudget:
    def __init__(self) -> None:
        self._held = 0
        self._changed, self._queue = threading.Condition(), threading.Lock()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        with self._queue, self._changed:  # first come, first served, or small photos would starve a large one
            self._changed.wait_for(lambda: not self._held or self._held + pixels <= PIXELS_IN_FLIGHT)
            self._held += pixels
        try:
            yield
        finally:
            with self._changed:
                self._held -= pixels
                self._changed.notify_all()
