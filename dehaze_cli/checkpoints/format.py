"""Our checkpoints: safetensors whose metadata is enough to rebuild the network."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from dehaze_cli.errors import CheckpointError
from dehaze_cli.files import write_atomically
from dehaze_cli.networks.base import Network
from dehaze_cli.networks.registry import model_spec

FORMAT = "dehaze-cli"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Model:
    """A network under its registry name. `training` has one record per stage that made its weights."""

    name: str
    network: Network
    training: tuple[Mapping[str, Any], ...] = ()

    def digest(self) -> str:
        """Names what the model computes: its settings and the content of its weights."""
        digest = hashlib.sha256(f"{self.name} {json.dumps(asdict(self.network.settings))}".encode())
        for tensor in self.network.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()[:32]


def save_checkpoint(model: Model, *paths: Path, half: bool = False) -> None:
    tensors = {
        name: (tensor.half() if half and tensor.is_floating_point() else tensor).cpu().contiguous()
        for name, tensor in model.network.state_dict().items()
    }
    metadata = {
        "format": FORMAT,
        "format_version": str(FORMAT_VERSION),
        "model": model.name,
        "architecture": type(model.network).__name__,
        "settings": json.dumps(asdict(model.network.settings)),
        "training": json.dumps(model.training),
    }
    data = save(tensors, metadata)
    for path in paths:
        write_atomically(path, data)


def read_safetensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError as error:
        raise CheckpointError(f"{path} is damaged or not a safetensors checkpoint ({error}).") from error


def model_from_metadata(tensors: Mapping[str, Tensor], metadata: Mapping[str, str], path: Path) -> Model:
    version = metadata.get("format_version")
    if version != str(FORMAT_VERSION):
        raise CheckpointError(
            f"{path} has format version {version}, not {FORMAT_VERSION}; upgrade dehaze-cli."
        )
    try:
        name, settings = metadata["model"], json.loads(metadata["settings"])
        training = tuple(map(dict, json.loads(metadata["training"])))
    except (KeyError, TypeError, ValueError) as error:
        raise CheckpointError(f"{path} has damaged metadata ({error}).") from error
    return Model(name, load_network(name, settings, tensors, path), training)


def load_network(
    name: str, settings: Mapping[str, object], tensors: Mapping[str, Tensor], path: Path
) -> Network:
    """The network holding exactly `tensors`, in float32 and evaluation mode."""
    try:
        # On the meta device nothing is allocated, whatever size the file's settings claim.
        with torch.device("meta"):
            network = model_spec(name).build(settings)
        # Copies, or the file would stay mapped, and Windows would let no training run replace it.
        floats = {
            key: value.to(torch.float32 if value.is_floating_point() else value.dtype, copy=True)
            for key, value in tensors.items()
        }
        network.load_state_dict(floats, assign=True)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        reason = " ".join(str(error).split())[:160]
        raise CheckpointError(f"{path} doesn't fit the {name} network ({reason}).") from error
    if not all(tensor.sum().isfinite() for tensor in floats.values()):
        raise CheckpointError(f"{path} holds weights that are not finite numbers.")
    return network.eval()
