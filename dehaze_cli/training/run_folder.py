"""The files of a training run. Each is replaced atomically, so a kill at any moment leaves a whole run."""

import io
import json
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch

from dehaze_cli.checkpoints.format import Model, load_network
from dehaze_cli.errors import TrainingError
from dehaze_cli.files import PARTIAL_SUFFIX, exclusive, write_atomically
from dehaze_cli.training.plan import Plan

RUN_FORMAT_VERSION = 1
LOCK = ".lock"


@dataclass
class Progress:
    """How far a run has come. `log` has one entry per validation; the first is of the starting weights."""

    step: int = 0
    seconds: float = 0.0
    finished: bool = False
    log: list[dict[str, Any]] = field(default_factory=list)
    #: The names of the items that those validations draw on.
    held_out: list[str] = field(default_factory=list)

    @property
    def start_psnr(self) -> float:
        return float(self.log[0]["psnr"])

    @property
    def best_psnr(self) -> float:
        return float(max(entry["psnr"] for entry in self.log))


@dataclass
class State:
    plan: Plan
    model: Model
    progress: Progress = field(default_factory=Progress)
    optimisers: list[Mapping[str, Any]] = field(default_factory=list)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.best, self.last = path / "best.safetensors", path / "last.safetensors"
        self._state = path / "state.pt"

    @property
    def started(self) -> bool:
        return self._state.exists()

    def require_empty(self) -> None:
        if self.started:
            raise TrainingError(f"{self.path} already holds a run; add --resume, or choose another folder.")
        if self.path.exists() and any(
            child.name != LOCK and child.suffix != PARTIAL_SUFFIX for child in self.path.iterdir()
        ):
            raise TrainingError(f"{self.path} is not empty; choose a new folder for the run.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with exclusive(self.path / LOCK, f"Another process is training in {self.path}."):
            yield

    def save(self, state: State) -> None:
        buffer, network = io.BytesIO(), state.model.network
        description = {
            "format_version": RUN_FORMAT_VERSION,
            "plan": state.plan.to_json(),
            "model": state.model.name,
            "settings": asdict(network.settings),
            "training": state.model.training,
            "progress": asdict(state.progress),
        }
        contents = {"weights": network.state_dict(), "optimisers": state.optimisers}
        torch.save({"description": json.dumps(description), **contents}, buffer)
        write_atomically(self._state, buffer.getvalue())

    def load(self) -> State:
        try:
            stored = torch.load(self._state, "cpu", weights_only=True)
            described = json.loads(stored["description"])
            if described["format_version"] != RUN_FORMAT_VERSION:
                raise TrainingError(f"{self.path} was written by a newer release; upgrade dehaze-cli.")
            network = load_network(described["model"], described["settings"], stored["weights"], self._state)
            model = Model(described["model"], network, tuple(described["training"]))
            progress = Progress(**described["progress"])
            return State(Plan.from_json(described["plan"]), model, progress, stored["optimisers"])
        except (EOFError, KeyError, OSError, RuntimeError, ValueError, pickle.UnpicklingError) as error:
            raise TrainingError(
                f"{self._state} is damaged; start a new run with --weights {self.best}."
            ) from error
