"""Everything that defines a training run, resolved once and stored with it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import torch

from dehaze_cli.checkpoints.format import Model
from dehaze_cli.checkpoints.loading import load_model
from dehaze_cli.errors import TrainingError
from dehaze_cli.files import real_path
from dehaze_cli.networks.registry import DEFAULT_MODEL, model_spec
from dehaze_cli.networks.scattering import HazeEstimator
from dehaze_cli.training.recipes import Recipe, choose_recipe, override

DEFAULT_MINUTES = 10.0


@dataclass(frozen=True)
class Request:
    """What the user asked for. In a `Plan`, `recipe` and `seed` are always set."""

    data: tuple[str, ...]
    model: str | None = None
    weights: str | None = None
    from_scratch: bool = False
    minutes: float | None = None
    val: str | None = None
    hazy: str | None = None
    clear: str | None = None
    hazes: tuple[str, ...] = ()
    recipe: str | None = None
    settings: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None


@dataclass(frozen=True)
class Plan:
    request: Request
    recipe: Recipe
    #: Active time; None runs for the recipe's epochs.
    minutes: float | None

    @property
    def seed(self) -> int:
        assert self.request.seed is not None
        return self.request.seed

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Plan":
        request = {key: tuple(v) if isinstance(v, list) else v for key, v in stored["request"].items()}
        return cls(Request(**request), Recipe(**stored["recipe"]), stored["minutes"])  # type: ignore[arg-type]


def absolute(path: str | Path | None) -> str | None:
    return None if path is None else str(real_path(path))


def make_plan(request: Request) -> tuple[Plan, Model]:
    """The plan for a new run, and the model it starts from."""
    recipe_name, seed = request.recipe or "default", request.seed or 0
    if request.from_scratch:
        spec = model_spec(request.model or DEFAULT_MODEL)
        torch.manual_seed(seed)
        settings = override(spec.build().settings, request.settings)
        model = Model(spec.name, spec.build(asdict(settings)))
    else:
        model = load_model(request.model, request.weights)
    if not list(model.network.parameters()):
        raise TrainingError(f"{model.name} has no weights to train.")

    recipe = choose_recipe(recipe_name, type(model.network).__name__, request.from_scratch)
    of_recipe, of_network = ([f.name for f in fields(s)] for s in (recipe, model.network.settings))
    if isinstance(model.network, HazeEstimator):
        of_recipe = [name for name in of_recipe if name not in ("crop", "min_scale", "max_scale")]
    for name in request.settings:
        if name in of_network and not request.from_scratch:
            raise TrainingError(f"--set {name} changes the network, so it needs --from-scratch.")
        if name not in of_recipe + of_network:
            raise TrainingError(
                f"--set {name}: no such setting; there are {', '.join(of_recipe + of_network)}."
            )
    recipe = override(recipe, request.settings)
    minutes = request.minutes or (None if recipe.epochs else DEFAULT_MINUTES)
    return Plan(replace(request, recipe=recipe_name, seed=seed), recipe, minutes), model
