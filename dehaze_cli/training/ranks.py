"""This process's place among those that torchrun started. Alone, every operation here does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from dehaze_cli.inference.device import rank_and_count


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader validates and writes."""
        return self.rank == 0

    def wrap(self, module: nn.Module) -> nn.Module:
        # Some of MSBDN's variants leave layers unused.
        return DistributedDataParallel(module, find_unused_parameters=True) if self.count > 1 else module

    def mean(self, *values: float) -> list[float]:
        """The mean of each value over all ranks, so that all take the same decisions."""
        if self.count == 1:
            return list(values)
        total = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(total)
        return (total / self.count).tolist()


@contextmanager
def joined(device: torch.device) -> Iterator[Ranks]:
    rank, count = rank_and_count()
    if count == 1:
        yield Ranks(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    distributed.init_process_group(distributed.get_default_backend_for_device(device))
    try:
        yield Ranks(device, rank, count)
    finally:
        distributed.destroy_process_group()
