"""Engines run a network's learned part: `estimate` of a haze estimator, `forward` of the others."""

import copy
from importlib.util import find_spec
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from dehaze_cli.checkpoints.format import Model
from dehaze_cli.errors import DeviceError
from dehaze_cli.inference.device import has_int8, precision_name, resolve_precision, synchronize
from dehaze_cli.networks.base import Network
from dehaze_cli.networks.scattering import HazeEstimator


class Engine(Protocol):
    """Takes a float32 batch on the engine's device and returns what the network's method would."""

    name: str
    precision: str

    def __call__(self, batch: Tensor) -> Any: ...


class TorchEngine:
    """PyTorch: as written (`eager`), or in channels-last layout and mixed precision (`tuned`)."""

    def __init__(self, network: Network, device: torch.device, dtype: torch.dtype, tuned: bool) -> None:
        self._dtype, self.precision = dtype, precision_name(dtype)
        self.name = f"torch {'channels-last' if tuned else 'eager'} {self.precision}"
        self._layout = torch.channels_last if tuned else torch.contiguous_format
        network = copy.deepcopy(network).eval().requires_grad_(False)
        network.to(device, memory_format=self._layout)  # type: ignore[call-overload]
        # Autocast would cast these again on every call. Heads may ask to stay in float32.
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear) and "head" not in name:
                layer.to(dtype)
        self._run = network.core
        if tuned and device.type == "cuda" and dtype == torch.float32:
            torch.backends.cudnn.allow_tf32 = False  # TF32 has no finer steps than float16.
        synchronize(device)  # Any stream may use the weights from here on.

    def __call__(self, batch: Tensor) -> Any:
        with torch.autocast(batch.device.type, self._dtype, enabled=self._dtype != torch.float32):
            return self._run(batch.contiguous(memory_format=self._layout))


def make_engine(model: Model, kind: str, device: torch.device, precision: str) -> Engine:
    """`eager` is the plain baseline, `torch` the fastest that needs no compiling, `auto` the fastest."""
    if kind not in ("auto", "torch", "eager"):
        raise DeviceError(f"Unknown engine {kind!r}; use auto, torch or eager.")
    if kind != "eager":
        # Freeing one large block makes glibc keep freed memory for reuse (the dynamic threshold of
        # mallopt(3)). Otherwise page faults on fresh tensors take a third of a small photo's time.
        torch.empty(30 << 20, dtype=torch.uint8)
    network = model.network
    if next(network.parameters(), None) is None:
        kind = "eager"  # A prior has no convolutions to tune.
    dtype = resolve_precision("float32" if (kind, precision) == ("eager", "auto") else precision, device)
    if (
        kind == "auto"
        and device.type == "cpu"
        and not isinstance(network, HazeEstimator)
        and find_spec("openvino")
    ):
        from dehaze_cli.inference.openvino_engine import OpenVINOEngine

        return OpenVINOEngine(model, dtype, int8=precision == "auto" and has_int8())
    return TorchEngine(network, device, dtype, tuned=kind != "eager")
