"""The processes that train together under torchrun, or the only one."""

import atexit
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from fourierop.errors import InputError


class Team:
    """The leader, rank 0, writes files, shows progress and makes every decision that depends on a clock."""

    def __init__(self, device: str | torch.device | None) -> None:
        try:
            self.device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        except RuntimeError as error:
            raise InputError(f"Unknown device {device!r}. Use cpu, cuda or cuda:N.") from error
        if self.device.type not in ("cpu", "cuda") or (self.device.type == "cuda" and not torch.cuda.is_available()):
            raise InputError(f"Training cannot use the device {str(self.device)!r} here. Use cpu.")
        if self.device.type == "cuda" and self.device.index is None:
            self.device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", torch.cuda.current_device())))
        if self.device.type == "cuda" and self.device.index >= torch.cuda.device_count():
            raise InputError(f"There is no {self.device}: this machine has {torch.cuda.device_count()} CUDA devices.")
        launched = int(os.environ.get("WORLD_SIZE", 1)) > 1 and "MASTER_ADDR" in os.environ
        if launched and not distributed.is_initialized():
            distributed.init_process_group("gloo" if self.device.type == "cpu" else "cpu:gloo,cuda:nccl")
            atexit.register(_leave)
        together = distributed.is_available() and distributed.is_initialized()
        self.rank, self.size = (distributed.get_rank(), distributed.get_world_size()) if together else (0, 1)
        self.leads = self.rank == 0

    @contextmanager
    def on_device(self) -> Iterator[None]:
        """Set aside the caller's autocast, and its current device: CUDA graphs and NCCL work on that one."""
        current = torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext()
        with current, torch.autocast(self.device.type, enabled=False):
            yield

    def share(self, numbers: np.ndarray) -> np.ndarray:
        return numbers[self.rank :: self.size]

    def parallel(self, module: nn.Module) -> Callable[..., Any]:
        """The module, with the leader's weights, and gradients averaged over the team."""
        if self.size == 1:
            return module
        # Buffers never change, so once is enough. torch 2.13 renamed the option that says so.
        known = inspect.signature(DistributedDataParallel).parameters
        once: dict[str, Any] = {
            "forward_sync_buffers" if "forward_sync_buffers" in known else "broadcast_buffers": False
        }
        parallel = DistributedDataParallel(module, **once)
        for buffer in module.buffers():
            if buffer.numel():
                distributed.broadcast(buffer, 0)
        return parallel

    def total(self, values: Sequence[float]) -> list[float]:
        """Each value summed over the team."""
        if self.size == 1:
            return list(values)
        # The CPU spares waiting for the device. A group started without a backend has no name, only this list.
        device = "cpu" if "cpu:" in distributed.get_backend_config() else self.device
        sums = torch.tensor(values, dtype=torch.float64, device=device)
        distributed.all_reduce(sums)
        return sums.tolist()


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
