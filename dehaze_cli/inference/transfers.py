"""Moves tensors to and from a GPU so that the copies overlap its work. On a CPU, nothing moves."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from queue import SimpleQueue

import torch
from torch import Tensor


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
