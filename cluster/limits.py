"""The cores and memory that Slurm, cgroups and CPU affinity leave to this process.

Ray reads only the root cgroup, which is a container's limit but not a Slurm job's or a systemd unit's.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MEBIBYTE = 2**20


def get_cpu_limit() -> int | None:
    """Return the number of usable cores, or None if Ray's own count is right."""
    limits = [len(os.sched_getaffinity(0))] if hasattr(os, "sched_getaffinity") else []
    if "SLURM_CPUS_ON_NODE" in os.environ:
        limits.append(int(os.environ["SLURM_CPUS_ON_NODE"]))
    return min((limit for limit in limits if limit < (os.cpu_count() or 1)), default=None)


def get_memory_limit(filesystem_root: Path = Path("/")) -> int | None:
    """Return the lowest memory limit in bytes, or None if there is none below the machine's memory."""
    limits = [*_iter_slurm_limits(), *_iter_cgroup_limits(filesystem_root)]
    return min((limit for limit in limits if 0 < limit < psutil.virtual_memory().total), default=None)


def _iter_slurm_limits() -> Iterator[int]:
    if "SLURM_MEM_PER_NODE" in os.environ:
        yield int(os.environ["SLURM_MEM_PER_NODE"]) * _MEBIBYTE
    if "SLURM_MEM_PER_CPU" in os.environ and "SLURM_CPUS_ON_NODE" in os.environ:
        yield int(os.environ["SLURM_MEM_PER_CPU"]) * int(os.environ["SLURM_CPUS_ON_NODE"]) * _MEBIBYTE


def _iter_cgroup_limits(filesystem_root: Path) -> Iterator[int]:
    """Yield the limit of this process's cgroup and of each ancestor, for cgroup versions 1 and 2."""
    membership_path = filesystem_root / "proc/self/cgroup"
    if not membership_path.exists():
        return
    for line in membership_path.read_text().splitlines():
        _, controllers, cgroup = line.split(":", maxsplit=2)
        if controllers == "":
            mount, file_name = "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, file_name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        relative_path = Path(cgroup.lstrip("/"))
        for directory in (relative_path, *relative_path.parents):
            limit_path = filesystem_root / mount / directory / file_name
            limit = limit_path.read_text().strip() if limit_path.exists() else "max"
            if limit != "max":
                yield int(limit)
