"""One update of the weights, computed afresh or replayed on a GPU."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from dehaze_cli.datasets.synthesis import Hazed

#: Steps taken before one is recorded, in which cuDNN chooses its kernels and optimisers make their state.
REHEARSALS = 3


class Step:
    def __init__(
        self, objective: nn.Module, optimisers: Sequence[torch.optim.Optimizer], max_norm: float
    ) -> None:
        self._objective, self._optimisers, self._max_norm = objective, optimisers, max_norm
        # A tensor, because a recorded step would keep a number as it was.
        self._rate = torch.zeros((), device=next(objective.parameters()).device)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group.update(lr=self._rate, capturable=False)

    def __call__(self, batch: Hazed, rate: float) -> list[float]:
        """Learn from `batch`. Returns the loss and the norm of its gradient."""
        self._rate.fill_(rate)
        return self._update(batch).tolist()

    def _update(self, batch: Hazed) -> Tensor:
        loss = self._objective(batch)
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self._objective.parameters(), self._max_norm, foreach=True)
        for optimiser in self._optimisers:
            optimiser.step()
            optimiser.zero_grad()
        return torch.stack([loss.detach(), norm])


class ReplayedStep(Step):
    """A step as a CUDA graph, for batches of one shape. Launching its kernels takes longer than they run."""

    def __init__(
        self, objective: nn.Module, optimisers: Sequence[torch.optim.Optimizer], max_norm: float
    ) -> None:
        super().__init__(objective, optimisers, max_norm)
        self._stream, self._graph = torch.cuda.Stream(self._rate.device), torch.cuda.CUDAGraph()
        self._rehearsed = 0
        self._recorded: tuple[Hazed, Tensor] | None = None

    def _update(self, batch: Hazed) -> Tensor:
        self._stream.wait_stream(torch.cuda.current_stream(self._rate.device))
        with torch.cuda.stream(self._stream), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            if self._rehearsed < REHEARSALS:
                self._rehearsed += 1
                return super()._update(batch).cpu()
            inputs, outputs = self._recorded = self._recorded or self._record(batch)
            for place, values in zip(inputs, batch, strict=True):
                place.copy_(values)
            self._graph.replay()
            return outputs.cpu()

    def _record(self, batch: Hazed) -> tuple[Hazed, Tensor]:
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["capturable"] = True
        inputs = Hazed(*(part.clone() for part in batch))
        # The data loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
            return inputs, super()._update(inputs)
