"""Tensors from a file written by `torch.save`, without running anything that the file names."""

import pickle
import warnings
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from dehaze_cli.errors import CheckpointError

# What the MSBDN authors' model.pkl, a whole pickled module, names.
_MODULE_CLASSES = {
    "networks.MSBDN-DFF-v1-1": {"Net", "ConvLayer", "UpsampleConvLayer", "ResidualBlock"},
    "networks.base_networks": {"ConvBlock", "DeconvBlock", "Encoder_MDCBlock1", "Decoder_MDCBlock1"},
    "torch.nn.modules.conv": {"Conv2d", "ConvTranspose2d"},
    "torch.nn.modules.activation": {"PReLU"},
    "torch.nn.modules.padding": {"ReflectionPad2d"},
    "torch.nn.modules.container": {"Sequential", "ModuleList"},
    "torch.nn.backends.thnn": {"_get_thnn_function_backend"},
    "__builtin__": {"set"},
}
_BUILDERS = {
    ("collections", "OrderedDict"): OrderedDict,
    ("torch._utils", "_rebuild_tensor_v2"): torch._utils._rebuild_tensor_v2,
    ("torch._utils", "_rebuild_parameter"): torch._utils._rebuild_parameter,
}
_WRAPPERS = ("state_dict", "model", "params", "model_state_dict")


class _Sealed(type):
    def __setattr__(cls, name: str, value: object) -> None:
        raise pickle.UnpicklingError("it changes a class, which is not allowed")


class _StandIn(metaclass=_Sealed):
    """Takes the place of a class that the file names, and only holds its attributes."""

    dump_patches = False  # Otherwise torch writes the class's source, as the file has it, to disk.

    def __init__(self, *arguments: object) -> None:
        pass


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name in _MODULE_CLASSES.get(module, ()):
            return _StandIn
        if (module, name) in _BUILDERS:
            return _BUILDERS[module, name]
        raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed to run")


def read_pickled(path: Path) -> dict[str, Tensor]:
    """The tensors of a state dict, or of the authors' pickled module."""
    # The legacy reader takes its header records through `load`, so that is restricted too.
    restricted = SimpleNamespace(
        __name__=__name__,
        Unpickler=_Unpickler,
        load=lambda file, **options: _Unpickler(file, **options).load(),
    )
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            warnings.simplefilter("ignore")
            # torch's safe loader reads the zip format whole, but not a legacy file's modules.
            if file.peek(2)[:2] == b"PK":
                return dict(_tensors(torch.load(file, "cpu", weights_only=True)))
            return dict(_tensors(torch.load(file, "cpu", restricted, weights_only=False)))
    except Exception as error:  # Damaged pickles raise errors of every kind.
        reason = str(error) if "not allowed" in str(error) else "it is damaged, or holds more than tensors"
        raise CheckpointError(f"{path} is not a checkpoint that can be read: {reason}.") from error


def _tensors(stored: Any, prefix: str = "") -> Iterator[tuple[str, Tensor]]:
    if isinstance(stored, Tensor):
        yield prefix.rstrip("."), stored.detach()
    elif isinstance(stored, _StandIn):
        for part in ("_parameters", "_modules"):
            yield from _tensors(vars(stored)[part], prefix)
    elif isinstance(stored, Mapping):
        if wrapper := next((key for key in _WRAPPERS if key in stored), None):
            yield from _tensors(stored[wrapper], prefix)
        else:
            for name, value in stored.items():
                yield from _tensors(value, f"{prefix}{name}.")
