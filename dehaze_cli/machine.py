"""What this process may use of the machine, and has used. Containers and glibc are known only on Linux."""

import ctypes
import math
import os
import platform
import re
from pathlib import Path

CGROUP = Path("/sys/fs/cgroup")


def allowed_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = _numbers(CGROUP / "cpu.max", r"^(\d+) (\d+)")
    return min(cores, math.ceil(limit[0] / limit[1])) if limit else cores


def allowed_memory() -> int:
    """In bytes; 8 GiB where the system doesn't tell."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30
    return min([total, *_numbers(CGROUP / "memory.max", r"^(\d+)")])


def peak_memory_mb() -> float | None:
    """Of this process alone. `getrusage` would count the process that spawned it."""
    peak = _numbers(Path("/proc/self/status"), r"VmHWM:\s*(\d+)")
    return peak[0] / 1024 if peak else None


def keep_freed_memory() -> None:
    """Stop glibc from unmapping every large tensor, which costs a third of a training step in page faults."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)


def _numbers(path: Path, pattern: str) -> list[int]:
    found = re.search(pattern, path.read_text("latin-1")) if path.exists() else None
    return [int(number) for number in found.groups()] if found else []
