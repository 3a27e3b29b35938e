"""Where a network runs, at what precision, and on how many threads."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from queue import SimpleQueue

import torch
from torch import Tensor

from dehaze_cli.errors import DeviceError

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
    index = int(name.partition(":")[2] or int(os.environ.get("LOCAL_RANK", 0)) % count)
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


def resolve_precision(name: str, device: torch.device) -> torch.dtype:
    """The type to compute in; `auto` is the fastest that the device has."""
    if name == "auto":
        if device.type == "cuda":
            return torch.float16
        return torch.bfloat16 if has_bfloat16(device) else torch.float32
    if name not in PRECISIONS:
        raise DeviceError(f"Unknown precision {name!r}; use auto, {', '.join(PRECISIONS)}.")
    if name == "float16" and device.type == "cpu":
        raise DeviceError("float16 needs a GPU; on a CPU use bfloat16 or float32.")
    if name == "bfloat16" and not has_bfloat16(device):
        raise DeviceError(f"This {device.type.upper()} has no bfloat16; use --precision auto or float32.")
    return PRECISIONS[name]


def precision_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def set_threads(count: int | None = None, quota_file: Path = Path("/sys/fs/cgroup/cpu.max")) -> int:
    """Use `count` CPU threads, or torch's choice cut down to this process's affinity and container quota."""
    if count is None:
        count = torch.get_num_threads()
        if hasattr(os, "sched_getaffinity"):
            count = min(count, len(os.sched_getaffinity(0)))
        if quota_file.exists():
            quota, period = quota_file.read_text().split()
            if quota != "max":
                count = min(count, math.ceil(int(quota) / int(period)))
    torch.set_num_threads(count)
    return count


def rank_and_count() -> tuple[int, int]:
    """This process's place among those that torchrun started; (0, 1) without it."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return 0, 1
    return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])


@contextmanager
def within_memory(device: torch.device, advice: str) -> Iterator[None]:
    """Turns a failed allocation into one line. On a CPU, torch and OpenVINO raise a plain RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if not re.search("out of memory|DefaultCPUAllocator|bad.alloc|Failed to allocate", str(error)):
            raise
        raise DeviceError(f"{device} ran out of memory; {advice}.") from error


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """A CPU tensor on `device`. A GPU fetches it from pinned memory, while the caller goes on."""
    if device.type == "cpu":
        return tensor
    return _pinned_like(tensor).copy_(tensor).to(device, non_blocking=True)


def download(tensor: Tensor) -> Tensor:
    """`tensor` on the CPU. From a GPU it comes through pinned memory, so other streams needn't wait."""
    return _pinned_like(tensor).copy_(tensor) if tensor.is_cuda else tensor


def _pinned_like(tensor: Tensor) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=True)


class Turns:
    """Lets `count` threads use a device at once. On a GPU each has a stream, so copies overlap work."""

    def __init__(self, device: torch.device, count: int) -> None:
        self._free: SimpleQueue[torch.cuda.Stream | None] = SimpleQueue()
        for _ in range(count):
            self._free.put(torch.cuda.Stream(device) if device.type == "cuda" else None)

    @contextmanager
    def take(self) -> Iterator[None]:
        stream = self._free.get()
        try:
            with torch.cuda.stream(stream) if stream is not None else nullcontext():
                yield
        finally:
            self._free.put(stream)


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)
