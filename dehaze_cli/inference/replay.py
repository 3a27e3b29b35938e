"""Replays an engine's work as a CUDA graph. On a small image, launching kernels takes longer than they do."""

import threading
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from dehaze_cli.inference.tiling import WHOLE_PIXELS

if TYPE_CHECKING:
    from dehaze_cli.inference.engines import Engine

#: Recording costs a few calls' time, so a shape must first come this many times in a row.
REPEATS = 3
#: A process can record only one graph at a time.
_RECORDING = threading.Lock()


class Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Tensor
    output: Any


class ReplayingEngine:
    """Keeps one recording: that of the last small shape that repeated."""

    def __init__(self, engine: "Engine") -> None:
        self._engine, self.name, self.precision = engine, f"{engine.name}+graph", engine.precision
        self._lock = threading.Lock()
        self._shape, self._repeats = torch.Size(), 0
        self._recording: Recording | None = None

    def __call__(self, batch: Tensor) -> Any:
        with self._lock, torch.cuda.device(batch.device):
            self._repeats = self._repeats + 1 if batch.shape == self._shape else 1
            self._shape = batch.shape
            if self._recording and self._recording.batch.shape == batch.shape:
                return _replay(self._recording, batch)
            if self._repeats >= REPEATS and batch.numel() <= 3 * WHOLE_PIXELS:
                self._recording = self._record(batch)
                return _replay(self._recording, batch)
        return self._engine(batch)

    def _record(self, batch: Tensor) -> Recording:
        graph, batch = torch.cuda.CUDAGraph(), batch.clone()
        self._engine(batch)  # A thread's first call sets up cuDNN, which can't be recorded.
        # torch hands out its few ordinary streams again and again, so another thread may hold any of them.
        stream = torch.cuda.Stream(priority=-1)
        with _RECORDING, torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            return Recording(graph, batch, self._engine(batch))


def _replay(recording: Recording, batch: Tensor) -> Any:
    graph, place, output = recording
    place.copy_(batch)
    graph.replay()
    result = output.clone() if isinstance(output, Tensor) else output._make(part.clone() for part in output)
    torch.cuda.current_stream().synchronize()  # The next caller may be on another stream.
    return result
