"""What a figure was measured on. Another JPEG decoder alone can move a score by a decibel."""

import platform
from importlib import metadata
from typing import Any

import torch
from PIL import features

from dehaze_cli import __version__


def environment() -> dict[str, Any]:
    installed = (
        found for name in ("numpy", "openvino", "pillow") for found in metadata.distributions(name=name)
    )
    return {
        "cpu": torch.cpu.get_capabilities().get("cpu_name") or platform.machine(),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        "threads": torch.get_num_threads(),
        "system": platform.platform(),
        "versions": {
            "dehaze-cli": __version__,
            "python": platform.python_version(),
            "torch": torch.__version__,
            **{found.name: found.version for found in installed},
            "libjpeg-turbo": features.version("libjpeg_turbo"),
        },
    }
