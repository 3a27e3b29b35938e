"""Times a model as users run it. Each case gets a fresh process, so its first call and memory are its own."""

import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from dehaze_cli.checkpoints.format import Model
from dehaze_cli.checkpoints.loading import load_model
from dehaze_cli.errors import DehazeError, DeviceError
from dehaze_cli.evaluation.published import CAE_PAPER_SECONDS, CAE_PAPER_SIZE
from dehaze_cli.inference.dehazer import Dehazer
from dehaze_cli.inference.device import set_threads, synchronize, within_memory
from dehaze_cli.inference.jobs import Work, plan_work
from dehaze_cli.inference.pipeline import Pipeline
from dehaze_cli.machine import peak_memory_mb
from dehaze_cli.networks.registry import model_spec
from dehaze_cli.photos import SaveOptions

#: Without a number of runs, a case repeats for about this long, and at least MIN_RUNS times.
SECONDS_PER_CASE, MIN_RUNS = 1.5, 3


@dataclass(frozen=True)
class Case:
    model: str
    device: str
    width: int
    height: int
    engine: str
    weights: str | None = None
    precision: str = "auto"
    runs: int | None = None
    #: None times one array through `Dehazer`; a number times that many tensors, already on the device.
    batch: int | None = None
    threads: int | None = None
    photos: tuple[Path, ...] = ()

    @property
    def random_weights(self) -> bool:
        return self.weights is None and model_spec(self.model).weights == "external"


@dataclass(frozen=True)
class Timing:
    """Times are per image. `first_ms` includes loading and compiling the model."""

    backend: str
    precision: str
    runs: int
    median_ms: float
    min_ms: float
    max_ms: float
    #: Half the interquartile range.
    spread_ms: float
    first_ms: float
    peak_memory_mb: float | None
    file_to_file_ms: float | None


def measure(case: Case) -> Timing:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(measure_here, case).result()
        except BrokenExecutor as error:
            raise DeviceError(
                f"Timing {case.model} on {case.device} died, probably out of memory."
            ) from error


def measure_here(case: Case) -> Timing:
    advice = "try a smaller --size or --batch"
    with tempfile.TemporaryDirectory() as folder, within_memory(torch.device(case.device), advice):
        return _measure(case, plan_work(case.photos, Path(folder)) if case.photos else None)


def _measure(case: Case, work: Work | None) -> Timing:
    set_threads(case.threads)
    torch.manual_seed(0)
    pixels = np.random.default_rng(0).integers(0, 256, (case.height, case.width, 3), np.uint8)
    start = time.perf_counter()
    model = (
        Model(case.model, model_spec(case.model).build().eval())
        if case.random_weights
        else load_model(case.model, case.weights)
    )
    precision = "auto" if case.engine == "eager" else case.precision
    dehazer = Dehazer(model, None, case.device, case.engine, precision=precision)
    batch = torch.rand(case.batch or 0, 3, case.height, case.width, device=dehazer.device)

    @torch.inference_mode()
    def call() -> None:
        _ = model.network.any_size(batch, dehazer.engine) if case.batch else dehazer(pixels)
        synchronize(dehazer.device)

    call()
    first = 1000 * (time.perf_counter() - start)
    warm = _milliseconds(call)
    runs = case.runs or max(MIN_RUNS, min(200, int(1000 * SECONDS_PER_CASE / warm)))
    times = [_milliseconds(call) / (case.batch or 1) for _ in range(runs)]
    low, high = np.percentile(times, [25, 75])
    return Timing(
        backend=dehazer.engine.name,
        precision=dehazer.engine.precision,
        runs=runs,
        median_ms=statistics.median(times),
        min_ms=min(times),
        max_ms=max(times),
        spread_ms=float(high - low) / 2,
        first_ms=first,
        peak_memory_mb=_peak_memory_mb(dehazer.device),
        file_to_file_ms=_file_to_file_ms(dehazer, work) if work else None,
    )


def summarise(case: Case, timings: Mapping[Case, Timing]) -> dict[str, Any]:
    """A case's figures, with its speed-ups over the other cases."""
    timing, size = timings[case], f"{case.width}x{case.height}"

    def speed_up_over(other: Case) -> float | None:
        return timings[other].median_ms / timing.median_ms if other != case and other in timings else None

    parameters, macs = complexity(case)
    like_the_paper = (case.device, case.engine, size, case.batch) == ("cpu", "eager", CAE_PAPER_SIZE, None)
    return {
        "model": case.model,
        "device": case.device,
        "size": size,
        "engine": case.engine,
        "batch": case.batch,
        "random_weights": case.random_weights,
        **asdict(timing),
        "images_per_second": 1000 / timing.median_ms,
        "megapixels_per_second": case.width * case.height / 1000 / timing.median_ms,
        "parameters": parameters,
        "macs": macs,
        "speedup_over_eager": speed_up_over(replace(case, engine="eager")),
        "speedup_over_cpu": speed_up_over(replace(case, device="cpu")),
        "cae_paper_seconds": CAE_PAPER_SECONDS.get(case.model) if like_the_paper else None,
    }


def complexity(case: Case) -> tuple[int, int]:
    """The parameters of a case's network, and its multiply-accumulates for one whole image."""
    settings = vars(load_model(case.model, case.weights).network.settings) if case.weights else None
    with torch.device("meta"), torch.no_grad(), FlopCounterMode(display=False) as counter:
        network = model_spec(case.model).build(settings).eval().requires_grad_(False)
        image = torch.zeros(1, 3, case.height, case.width)
        network.any_size(image, network.core)
    return sum(parameter.numel() for parameter in network.parameters()), counter.get_total_flops() // 2


def _milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1000 * (time.perf_counter() - start)


def _peak_memory_mb(device: torch.device) -> float | None:
    return torch.cuda.max_memory_allocated(device) / 2**20 if device.type == "cuda" else peak_memory_mb()


def _file_to_file_ms(dehazer: Dehazer, work: Work) -> float:
    pipeline, start = Pipeline(dehazer, work, SaveOptions()), time.perf_counter()
    if errors := [outcome.error for outcome in pipeline.run(work.jobs) if outcome.error]:
        raise DehazeError(errors[0])
    return 1000 * (time.perf_counter() - start) / len(work.jobs)
