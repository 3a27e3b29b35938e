"""From what a user names (`-m`, `--weights`) to a trained network."""

import os
from importlib import resources
from pathlib import Path

from dehaze_cli.checkpoints.format import FORMAT, Model, model_from_metadata, read_safetensors
from dehaze_cli.checkpoints.hub import HUB_PREFIX, download
from dehaze_cli.checkpoints.pickled import read_pickled
from dehaze_cli.checkpoints.state_dicts import model_from_tensors
from dehaze_cli.errors import CheckpointError
from dehaze_cli.networks.registry import DEFAULT_MODEL, model_spec


def bundled_path(name: str) -> Path:
    return Path(str(resources.files("dehaze_cli.weights") / f"{name}.safetensors"))


def load_model(name: str | None = None, weights: str | os.PathLike[str] | None = None) -> Model:
    """The model called `name`, the one that `weights` holds, or the default. Never random weights."""
    if weights is None:
        spec = model_spec(name or DEFAULT_MODEL)
        if spec.weights == "none":
            return Model(spec.name, spec.build().eval())
        if spec.weights == "external":
            raise CheckpointError(
                f"{spec.name} has no bundled weights: run `dehaze-cli convert` on its authors' model.pkl, "
                f"or make some with `dehaze-cli train -m {spec.name} --from-scratch`, then pass --weights."
            )
        weights = bundled_path(spec.name)

    model = _read(download(str(weights)) if str(weights).startswith(HUB_PREFIX) else Path(weights))
    if name is not None and model_spec(name).name != model.name:
        raise CheckpointError(
            f"{weights} holds {model.name} weights, not {name}; leave out -m or correct it."
        )
    return model


def _read(path: Path) -> Model:
    if not path.is_file():
        hint = "; did you mean its best.safetensors?" if (path / "best.safetensors").exists() else "."
        raise CheckpointError(f"{path} is not a weights file{hint}")
    with path.open("rb") as file:
        is_safetensors = file.read(9)[8:] == b"{"  # after the length of its JSON header
    tensors, metadata = read_safetensors(path) if is_safetensors else (read_pickled(path), {})
    if metadata.get("format") == FORMAT:
        return model_from_metadata(tensors, metadata, path)
    return model_from_tensors(tensors, path)
