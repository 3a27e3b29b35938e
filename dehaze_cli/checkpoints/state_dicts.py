"""Recognises the network behind tensors that come without our metadata."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from dehaze_cli.checkpoints.format import Model, load_network
from dehaze_cli.errors import CheckpointError
from dehaze_cli.networks.registry import MODELS


def model_from_tensors(tensors: Mapping[str, Tensor], path: Path) -> Model:
    """The registered model whose tensors have these names and shapes, in our naming or MSBDN's authors'."""
    tensors = {re.sub(r"^(module\.|_orig_mod\.)+", "", name): tensor for name, tensor in tensors.items()}
    settings = {}
    if "conv_input.conv2d.weight" in tensors:
        levels = 1 + sum(bool(re.fullmatch(r"conv\d+x\.conv2d\.weight", name)) for name in tensors)
        tensors = {_from_authors(name, levels): tensor for name, tensor in tensors.items()}
        settings = {"centre": 0.0}

    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    for spec in MODELS.values():
        with torch.device("meta"):
            expected = {name: tensor.shape for name, tensor in spec.build().state_dict().items()}
        if shapes and shapes == expected:
            return Model(spec.name, load_network(spec.name, settings, tensors, path))
    raise CheckpointError(f"{path} holds {len(shapes)} tensors that fit none of the models.")


def _from_authors(name: str, levels: int) -> str:
    """Our name for a tensor of the released MSBDN-DFF."""
    top, _, rest = name.partition(".")
    kind, digits = re.sub(r"\d+", "#", top), re.sub(r"\D", "", top)
    number = int(digits or 0)
    from_scale = number.bit_length() - 1  # conv8x is the third step down
    ours = {
        "conv_input": "stem",
        "dense#": f"encoder.{number}.group",
        "conv#x": f"encoder.{from_scale - 1}.down",
        "fusion#": f"encoder.{number - 1}.fusion",
        "dehaze": "bottleneck",
        "convd#x": f"decoder.{levels - 1 - from_scale}.up",
        "dense_#": f"decoder.{levels - 1 - number}.group",
        "fusion_#": f"decoder.{levels - 1 - number}.fusion",
        "conv_output": "head",
    }.get(kind, top)
    if kind.startswith("fusion"):
        # An encoder's memories are finer than its own level, and a decoder's coarser.
        away, back = ("up_convs", "down_convs") if kind == "fusion#" else ("down_convs", "up_convs")
        rest = re.sub(
            r"\.(de)?conv\.", ".0.", rest.replace(away, "away").replace(back, "back").replace(".act.", ".1.")
        )
    return f"{ours}.{rest.removeprefix('res').replace('conv2d.', '').replace('relu.', 'act.')}"
