"""The processes that train together: those that `torchrun` started, or this one alone."""

import datetime
import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as dist

PATIENCE = datetime.timedelta(days=7)  # the others wait while the first tokenises a corpus or audits a model


@dataclass(frozen=True)
class Ranks:
    device: torch.device
    rank: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        return self.rank == 0

    def total(self, *numbers: float) -> list[float]:
        """Each number summed over the processes, all of which wait here."""
        sums = torch.tensor(numbers, dtype=torch.float64)
        if self.count > 1:
            dist.all_reduce(sums)
        return sums.tolist()

    def wait(self) -> None:
        self.total(0)

    def release(self) -> None:
        """Wait until every process has given back the memory of models that are done with. FSDP's lie in cycles."""
        if self.device.type == "cuda" or self.count > 1:
            gc.collect()
            torch.cuda.empty_cache()
        self.wait()


@contextmanager
def joined(device: str | None = None) -> Iterator[Ranks]:
    """Each process trains on its own GPU, if there are any."""
    count, chosen = int(os.environ.get("WORLD_SIZE", "1")), torch.device("cpu")
    if torch.cuda.is_available() and device != "cpu":
        named = device and count == 1 and device.startswith("cuda:")
        chosen = torch.device(device if named and device else f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
        torch.cuda.set_device(chosen)
    ours = count > 1 and not dist.is_initialized()
    if ours:
        dist.init_process_group("cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield Ranks(chosen, dist.get_rank() if count > 1 else 0, count)
    finally:
        if ours:
            dist.destroy_process_group()
