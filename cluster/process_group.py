"""Join the ranks of a training task in a torch.distributed process group."""

import logging
import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import psutil
import ray

from trainer.pipeline.task import Task

logger = logging.getLogger(__name__)

_COLLECTIVE_TIMEOUT = timedelta(minutes=10)


@dataclass(frozen=True)
class Rank:
    """The rendezvous is a file in the run, because torch's TCP store listens on every interface."""

    index: int
    world_size: int
    rendezvous_path: Path


def call_in_process_group(rank: Rank, task: Task) -> Any:
    """Call the task over NCCL on GPUs or gloo on CPUs. After an exception the worker must be discarded."""
    from torch import distributed

    from data_store.devices import get_default_device

    # By default gloo uses the host name, which often resolves to loopback, and NCCL may pick a bridge.
    interface = _find_interface(ray.util.get_node_ip_address())
    os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    os.environ.setdefault("NCCL_SOCKET_IFNAME", f"={interface}")
    # DeepSpeed reads these. Each worker sees one GPU, so its local rank is 0.
    os.environ.update(RANK=str(rank.index), WORLD_SIZE=str(rank.world_size), LOCAL_RANK="0")
    device = get_default_device()
    backend = "nccl" if device.type == "cuda" else "gloo"
    logger.debug("%s: rank %d of %d joins over %s", task.name, rank.index, rank.world_size, backend)
    distributed.init_process_group(
        backend,
        store=distributed.FileStore(str(rank.rendezvous_path), rank.world_size),
        rank=rank.index,
        world_size=rank.world_size,
        timeout=_COLLECTIVE_TIMEOUT,
        device_id=device if device.type == "cuda" else None,
    )
    value = task.function(*task.arguments)
    distributed.barrier()
    distributed.destroy_process_group()
    return value


def _find_interface(address: str) -> str:
    for name, entries in psutil.net_if_addrs().items():
        if any(entry.address == address for entry in entries):
            return name
    raise OSError(f"no network interface has this node's address {address}")
