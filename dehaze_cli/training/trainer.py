"""The training loop: a schedule set by active time, validation, and a state to resume from."""

import math
import multiprocessing
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import torch
from torch.utils.data import DataLoader

from dehaze_cli import __version__
from dehaze_cli.checkpoints.format import Model, save_checkpoint
from dehaze_cli.errors import DehazeError, TrainingError
from dehaze_cli.inference.device import has_bfloat16, within_memory
from dehaze_cli.machine import allowed_memory, keep_freed_memory
from dehaze_cli.networks.scattering import HazeEstimator
from dehaze_cli.training.batches import Batch, Batches, Sampling, finish
from dehaze_cli.training.losses import Objective
from dehaze_cli.training.optimisers import learning_rate, make_optimisers
from dehaze_cli.training.ranks import Ranks
from dehaze_cli.training.run_folder import RunFolder, State
from dehaze_cli.training.run_report import write_report
from dehaze_cli.training.split import Item
from dehaze_cli.training.validation import validate, validation_pairs

#: How far through a run it is validated. A handful of pairs is learnt by heart soon, so the best is early.
VALIDATIONS = (1 / 32, 1 / 16, 3 / 32, 1 / 8, 3 / 16, *(eighth / 8 for eighth in range(2, 9)))
SAVE_EVERY_SECONDS = 30
MAX_GRADIENT_NORM = 1.0
MAX_WORKERS = 12
#: The share of memory in which decoded images are kept.
CACHE_SHARE = 0.2


@dataclass(frozen=True)
class Update:
    """The news after a step. After a validation `psnr` is set, and `loss` is the mean since the last."""

    step: int
    fraction: float
    loss: float | None
    psnr: float | None = None


class Trainer:
    def __init__(
        self,
        state: State,
        folder: RunFolder,
        training: Sequence[Item],
        held_out: Sequence[Item],
        ranks: Ranks,
    ) -> None:
        self.state, self.folder, self.items, self.ranks = state, folder, training, ranks
        self.recipe, self.progress = state.plan.recipe, state.progress
        self.pairs = validation_pairs(held_out, self.recipe.validation) if ranks.leads else []

        network, device = state.model.network, ranks.device
        network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        for layer in network.modules():
            if self.recipe.freeze_statistics and isinstance(layer, torch.nn.BatchNorm2d):
                layer.eval()
        dtype = torch.bfloat16 if self.recipe.mixed_precision and has_bfloat16(device) else torch.float32
        self.objective = ranks.wrap(Objective(network, self.recipe.loss, dtype).to(device))
        self.optimisers = make_optimisers(network, self.recipe, dtype)
        for optimiser, stored in zip(self.optimisers, state.optimisers, strict=False):
            optimiser.load_state_dict(dict(stored))
        view = network.view_size(1, 1)[0] if isinstance(network, HazeEstimator) else None
        self.sampling = Sampling(state.plan.seed, view, ranks.rank, ranks.count)
        # On a CPU, loading in the loop is cheaper than sharing the cores with workers.
        self.workers = min(MAX_WORKERS, torch.get_num_threads()) if device.type == "cuda" else 0

    @property
    def samples(self) -> int:
        return self.progress.step * self.recipe.batch * self.ranks.count

    @property
    def fraction(self) -> float:
        """How much of the run is done: by time or by epochs, whichever ends first."""
        minutes, epochs = self.state.plan.minutes, self.recipe.epochs
        by_time = self.progress.seconds / (60 * minutes) if minutes else 0
        return min(1, max(by_time, self.samples / (epochs * len(self.items)) if epochs else 0))

    def run(self) -> Iterator[Update]:
        """Train to the end, yielding after each step."""
        keep_freed_memory()
        progress = self.progress
        if not progress.log:
            self._save()
            yield Update(0, 0, None, self._validate(None))
        losses, saved_at, batches = [], progress.seconds, self._batches()
        while not progress.finished:
            before, wall, cpu = self.fraction, time.monotonic(), time.process_time()
            with within_memory(self.ranks.device, "--set a smaller batch or crop"):
                loss = self._step(next(batches))
            # A process that was paused, or a laptop that slept, used no CPU time meanwhile. Nor does one
            # that waits for its workers, which counts for up to a minute.
            active = min(time.monotonic() - wall, time.process_time() - cpu + (60 if self.workers else 1))
            loss, active = self.ranks.mean(loss, active)
            progress.step += 1
            progress.seconds += active
            losses.append(loss)

            score = None
            if self.fraction == 1 or any(before < mark <= self.fraction for mark in VALIDATIONS):
                progress.finished = self.fraction == 1
                loss, losses = fmean(losses), []
                score, saved_at = self._validate(loss), progress.seconds
            elif progress.seconds - saved_at >= SAVE_EVERY_SECONDS:
                self._save()
                saved_at = progress.seconds
            yield Update(progress.step, self.fraction, loss, score)

    def _batches(self) -> Iterator[Batch]:
        forked = self.workers and multiprocessing.get_start_method() == "fork"
        caches = self.ranks.count * (1 if forked else max(1, self.workers))
        cache_bytes = int(CACHE_SHARE * allowed_memory() / caches)
        dataset = Batches(self.items, self.recipe, self.sampling, cache_bytes)
        if forked:
            dataset.fill_cache()
        steps = range(self.progress.step, sys.maxsize)
        pinned = self.ranks.device.type == "cuda"
        for batch in DataLoader(dataset, None, sampler=steps, num_workers=self.workers, pin_memory=pinned):
            if isinstance(batch, DehazeError):
                raise batch
            yield batch

    def _step(self, batch: Batch) -> float:
        step, sampling = self.progress.step, self.sampling
        generator = torch.Generator(self.ranks.device).manual_seed(hash((sampling.seed, step, sampling.rank)))
        hazed = finish(batch, generator, self.recipe.recolour, artefacts=sampling.view is None)
        loss = self.objective(hazed)
        loss.backward()

        limit = MAX_GRADIENT_NORM if self.recipe.optimiser == "muon" else math.inf
        norm = torch.nn.utils.clip_grad_norm_(self.objective.parameters(), limit, foreach=True)
        if not norm.isfinite():
            raise TrainingError(
                f"The loss stopped being finite at step {step}; {self.folder.best} holds the best weights "
                "so far. Try a lower --set learning_rate."
            )
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(self.recipe, step, self.fraction)
            optimiser.step()
            optimiser.zero_grad()
        return float(loss.detach())

    def _validate(self, loss: float | None) -> float | None:
        if not self.ranks.leads:
            return None
        progress = self.progress
        result = validate(self.state.model, self.pairs, self.ranks.device)
        improved = not progress.log or result.psnr > progress.best_psnr
        entry = {"step": progress.step, "samples": self.samples, "seconds": round(progress.seconds, 1)}
        progress.log.append({**entry, "loss": loss, "psnr": result.psnr, "psnr_by_kind": result.by_kind})
        paths = [self.folder.best, self.folder.last] if improved else [self.folder.last]
        save_checkpoint(self._described_model(), *paths)
        with suppress(PermissionError):  # Windows replaces no file that a viewer has open.
            write_report(self.folder, self.state, result.samples if improved else None)
        self._save()
        return result.psnr

    def _described_model(self) -> Model:
        """The model with a record of this run. It names folders but no paths, since weights get shared."""
        model, request = self.state.model, self.state.plan.request
        record = {
            **self.progress.log[-1],
            "data": [Path(folder).name for folder in (*request.data, request.hazy) if folder],
            "images": len(self.items),
            "hazes": sorted({item.haze or "real pairs" for item in self.items}),
            "recipe": asdict(self.recipe),
            "seed": request.seed,
            "device": self.ranks.device.type,
            "threads": torch.get_num_threads(),
            "version": __version__,
        }
        return replace(model, training=(*model.training, record))

    def _save(self) -> None:
        if self.ranks.leads:
            self.state.optimisers = [optimiser.state_dict() for optimiser in self.optimisers]
            self.folder.save(self.state)
