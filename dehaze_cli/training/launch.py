"""Starts or resumes a run: finds its data, guards its folder, and builds its trainer."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import MISSING, fields
from pathlib import Path

import torch

from dehaze_cli.datasets.discovery import REAL_HAZE, Subset, find_subsets, pair_folders
from dehaze_cli.errors import TrainingError
from dehaze_cli.training.plan import Request, make_plan
from dehaze_cli.training.ranks import joined
from dehaze_cli.training.run_folder import Progress, RunFolder, State
from dehaze_cli.training.split import Item, items_of, split_by_scene
from dehaze_cli.training.trainer import Trainer


@contextmanager
def launch(
    request: Request, path: Path, resume: bool, device: torch.device
) -> Iterator[tuple[Trainer, list[Subset], list[Subset]]]:
    """A trainer that owns the run folder, the data it uses, and the data it leaves out.

    With `resume`, a folder that holds no run yet starts one, so the same command serves before and
    after a kill.
    """
    folder = RunFolder(path)
    if resume and folder.started:
        state = folder.load()
        _require_same(request, state)
    else:
        folder.require_empty()
        state = State(*make_plan(request))

    request = state.plan.request
    subsets = [subset for root in request.data for subset in find_subsets(Path(root))]
    left_out = [subset for subset in subsets if subset.unfit]
    subsets = [subset for subset in subsets if not subset.unfit]
    if request.hazy and request.clear:
        subsets.append(pair_folders(Path(request.hazy), Path(request.clear)))
    if not subsets:
        cause = (
            f"{left_out[0].folder} is used only if named" if left_out else f"{path} holds no run to resume"
        )
        raise TrainingError(f"Name the folders to train on; {cause}.")
    for name in {choice.rpartition("=")[0] for choice in request.hazes} - {""}:
        if not any(subset.folder.resolve().name == name and not subset.paired for subset in subsets):
            raise TrainingError(f"--haze names {name}, but no folder of clear photos has that name.")

    training, held_out = _split(items_of(subsets, request.hazes), request, state.progress)
    with joined(device) as ranks, folder.locked() if ranks.leads else nullcontext():
        yield Trainer(state, folder, training, held_out, ranks), subsets, left_out


def _split(items: list[Item], request: Request, progress: Progress) -> tuple[list[Item], list[Item]]:
    """Training and validation items. A run keeps the latter, or its scores couldn't be compared."""
    if request.val:
        found = [subset for subset in find_subsets(Path(request.val)) if subset.unfit != REAL_HAZE]
        held_out = items_of(found, request.hazes)
    elif progress.held_out:
        held_out, kept = items, set(progress.held_out)
        items = [item for item in items if item.name not in kept]
    else:
        items, held_out = split_by_scene(items)
    by_name = {item.name: item for item in held_out}
    progress.held_out = progress.held_out or [item.name for item in held_out]
    if missing := [name for name in progress.held_out if name not in by_name]:
        raise TrainingError(
            f"This run validates on {missing[0]}, which is gone. Put it back, or start a new run with "
            "--weights set to its best.safetensors."
        )
    if not (items and held_out):
        raise TrainingError(f"No photos are left to {'validate' if items else 'train'} on.")
    return items, [by_name[name] for name in progress.held_out]


def _require_same(request: Request, state: State) -> None:
    """A resumed run keeps its plan. Arguments may repeat it or be left out, but not contradict it."""
    for field in fields(Request):
        given, stored = getattr(request, field.name), getattr(state.plan.request, field.name)
        stored = state.model.name if field.name == "model" else stored
        left_out = not given or (field.default is not MISSING and given == field.default)
        if not left_out and given != stored:
            raise TrainingError(
                f"This run was started with {field.name} {stored}, not {given}. To go on differently, "
                "start a new run with --weights set to its best.safetensors."
            )
