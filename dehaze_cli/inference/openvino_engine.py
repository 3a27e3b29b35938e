"""The CPU engine for full-resolution networks: the torch module, traced and compiled by OpenVINO."""

import hashlib
import io
import os
import threading
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import Tensor

from dehaze_cli import __version__
from dehaze_cli.checkpoints.format import Model
from dehaze_cli.files import write_atomically
from dehaze_cli.inference.device import precision_name
from dehaze_cli.inference.int8 import quantised
from dehaze_cli.networks.base import Network

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"  # It reports home on import otherwise.
import openvino

CACHED_MODELS = 12
_CHECKSUM_BYTES = 32
#: Marks the output of a model that has 8-bit layers, so that a cached one can tell.
_INT8 = "int8"


class OpenVINOEngine:
    """Compiled once, for every image size."""

    def __init__(self, model: Model, dtype: torch.dtype, int8: bool) -> None:
        compiled = _compile(model, dtype, int8)
        self.precision = precision_name(dtype) + ("+int8" if _INT8 in compiled.output().names else "")
        self.name = f"OpenVINO {self.precision}"
        self._request = compiled.create_infer_request()
        self._lock = threading.Lock()

    def __call__(self, batch: Tensor) -> Tensor:
        with self._lock:
            return torch.from_numpy(self._request.infer(batch.contiguous().numpy(), share_inputs=True)[0])


def cache_folder() -> Path:
    return Path(os.environ.get("DEHAZE_CLI_CACHE") or user_cache_path("dehaze-cli", appauthor=False))


def _compile(model: Model, dtype: torch.dtype, int8: bool) -> Any:
    core = openvino.Core()
    config = {
        "INFERENCE_PRECISION_HINT": "bf16" if dtype == torch.bfloat16 else "f32",
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
        # Kernels are kept for each image size. This holds a few sizes' worth, not hundreds of megabytes.
        "CPU_RUNTIME_CACHE_CAPACITY": 256,
    }
    processor = [core.get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = repr((model.digest(), config, int8, processor, openvino.__version__, __version__))
    path = cache_folder() / f"dehaze-{hashlib.sha256(key.encode()).hexdigest()[:32]}.blob"

    # A cache that is missing, damaged or read-only costs a compile, and nothing else.
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(blob := stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
            return core.import_model(io.BytesIO(blob), "CPU", config)
    compiled = core.compile_model(_convert(model.network, int8), "CPU", config)
    with suppress(OSError):
        blob = compiled.export_model().getvalue()
        write_atomically(path, hashlib.sha256(blob).digest() + blob)
        for old in sorted(path.parent.glob("dehaze-*.blob"), key=os.path.getmtime)[:-CACHED_MODELS]:
            old.unlink()
    return compiled


def _convert(network: Network, int8: bool) -> Any:
    with warnings.catch_warnings(), torch.inference_mode(False), torch.no_grad():
        warnings.simplefilter("ignore")
        example = torch.zeros(1, 3, 2 * network.min_side, 2 * network.min_side)
        rounded = quantised(network) if int8 else None
        traced = torch.jit.trace(rounded or network, example, check_trace=False)
        converted = openvino.convert_model(traced, example_input=example, input=[(-1, 3, -1, -1)])
    if rounded:
        converted.output().add_names({_INT8})
    return converted
