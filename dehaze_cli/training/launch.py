"""Starts or resumes a run: finds its data, guards its folder, and builds its trainer."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import fields
from pathlib import Path

import torch

from dehaze_cli.datasets.discovery import Subset, find_references, find_subsets, pair_folders
from dehaze_cli.errors import TrainingError
from dehaze_cli.training.plan import Request, make_plan
from dehaze_cli.training.ranks import joined
from dehaze_cli.training.run_folder import RunFolder, State
from dehaze_cli.training.split import items_of, require_named_folders, split_for_run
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

    items = items_of(subsets, request.hazes)
    given = items_of(find_references(Path(request.val)), request.hazes) if request.val else None
    require_named_folders(request.hazes, subsets)
    training, held_out = split_for_run(items, given, state.progress.held_out)
    state.progress.held_out = [item.name for item in held_out]
    with joined(device) as ranks, folder.locked() if ranks.leads else nullcontext():
        yield Trainer(state, folder, training, held_out, ranks), subsets, left_out


def _require_same(request: Request, state: State) -> None:
    """A resumed run keeps its plan. Arguments may repeat it or be left out, but not contradict it."""
    for field in fields(Request):
        given, stored = getattr(request, field.name), getattr(state.plan.request, field.name)
        stored = {"model": state.model.name, "minutes": state.plan.minutes}.get(field.name, stored)
        left_out = given is None or given is False or given in ((), {})
        if not left_out and given != stored:
            raise TrainingError(
                f"This run was started with {field.name} {stored}, not {given}. To go on differently, "
                "start a new run with --weights set to its best.safetensors."
            )
