"""Every model by name. Importing this module doesn't import torch, so `--help` can use it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Literal

from dehaze_cli.errors import CheckpointError

if TYPE_CHECKING:
    from dehaze_cli.networks.base import Network


@dataclass(frozen=True)
class ModelSpec:
    """A named configuration of an architecture, and where its weights come from."""

    name: str
    architecture: str
    weights: Literal["bundled", "external", "none"]
    summary: str
    preset: Mapping[str, object] = field(default_factory=dict)

    def build(self, settings: Mapping[str, object] | None = None) -> Network:
        """An untrained network; `settings` override the preset."""
        network: type[Network] = resolve_name(f"dehaze_cli.networks.{self.architecture}")
        return network(network.Settings(**{**self.preset, **(settings or {})}))


MODELS = {
    spec.name: spec
    for spec in (
        ModelSpec("guided", "guided:Guided", "bundled", "Judges haze from a small view; the default"),
        ModelSpec("cae", "cae:CAE", "bundled", "Chen & Lai's dense autoencoder"),
        ModelSpec(
            "msbdn",
            "msbdn:MSBDN",
            "bundled",
            "MSBDN-DFF with L=4, B=8",
            {"levels": 4, "blocks": 8, "centre": 0.5},
        ),
        ModelSpec("msbdn-large", "msbdn:MSBDN", "external", "MSBDN-DFF as released: L=5, B=18"),
        ModelSpec("dcp", "dcp:DarkChannelPrior", "none", "Dark channel prior with a guided filter"),
    )
}
DEFAULT_MODEL = "guided"
TRAINABLE_MODELS = tuple(name for name, spec in MODELS.items() if spec.weights != "none")


def model_spec(name: str) -> ModelSpec:
    if name not in MODELS:
        raise CheckpointError(f"There is no model named {name!r}; choose from {', '.join(MODELS)}.")
    return MODELS[name]
