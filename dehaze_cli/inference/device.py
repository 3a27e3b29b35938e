"""Where a network runs, at what precision, and on how many threads."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dehaze_cli.errors import DeviceError
from dehaze_cli.machine import allowed_cores

PRECISIONS = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def resolve_device(name: str | torch.device = "auto") -> torch.device:
    """`auto` prefers CUDA (under torchrun, this rank's GPU). A named device is that device or an error."""
    name = str(name)
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]{1,3})?", name):
        raise DeviceError(f"Unknown device {name!r}; use auto, cpu, cuda or cuda:N.")
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "no GPU was found" if torch.version.cuda else f"torch {torch.__version__} is a CPU-only build"
        raise DeviceError(f"Device {name} is not available: {cause}.")
    count = torch.cuda.device_count()
    index = int(name.partition(":")[2] or _from_torchrun("LOCAL_RANK", 0) % count)
    if index >= count:
        raise DeviceError(f"Device {name} is not available: this machine has {count} GPU(s), counted from 0.")
    return torch.device("cuda", index)


def available_devices() -> list[torch.device]:
    return [torch.device("cpu"), *(torch.device("cuda", i) for i in range(torch.cuda.device_count()))]


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return bool(torch.cpu._is_avx512_bf16_supported())


def has_int8() -> bool:
    """Whether the CPU has VNNI. Without it, sums of 8-bit products are slow and can overflow."""
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))


def has_precision(name: str, device: torch.device) -> bool:
    return {"float16": device.type == "cuda", "bfloat16": has_bfloat16(device)}.get(name, True)


def resolve_precision(name: str, device: torch.device) -> torch.dtype:
    """The type to compute in; `auto` is the fastest that the device has."""
    if name == "auto":
        if device.type == "cuda":
            return torch.float16
        return torch.bfloat16 if has_bfloat16(device) else torch.float32
    if name not in PRECISIONS:
        raise DeviceError(f"Unknown precision {name!r}; use auto, {', '.join(PRECISIONS)}.")
    if not has_precision(name, device):
        raise DeviceError(f"This {device.type.upper()} has no {name}; use --precision auto or float32.")
    return PRECISIONS[name]


def precision_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def set_threads(count: int | None = None) -> int:
    """Use `count` CPU threads, or torch's choice cut down to this process's affinity and container quota."""
    if count is None:
        # torchrun would leave each rank a single thread, however many cores there are.
        ranks, cores = _from_torchrun("LOCAL_WORLD_SIZE", 1), allowed_cores()
        count = max(1, cores // ranks) if ranks > 1 else min(cores, torch.get_num_threads())
    torch.set_num_threads(count)
    return count


def rank_and_count() -> tuple[int, int]:
    """This process's place among those that torchrun started; (0, 1) without it."""
    return _from_torchrun("RANK", 0), _from_torchrun("WORLD_SIZE", 1)


def _from_torchrun(name: str, default: int) -> int:
    """Other programs set variables of these names too."""
    return int(os.environ.get(name, default)) if "TORCHELASTIC_RUN_ID" in os.environ else default


@contextmanager
def within_memory(device: torch.device, advice: str) -> Iterator[None]:
    """Turns a failed allocation into one line. On a CPU, torch and OpenVINO raise a plain RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if not re.search("out of memory|DefaultCPUAllocator|bad.alloc|Failed to allocate", str(error)):
            raise
        raise DeviceError(f"{device} ran out of memory; {advice}.") from error


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
