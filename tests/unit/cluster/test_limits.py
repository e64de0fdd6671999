import os

import pytest

from cluster.limits import get_cpu_limit, get_memory_limit

MEBIBYTE = 2**20


@pytest.fixture(autouse=True)
def without_slurm(monkeypatch):
    for name in ("SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_CPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)


def write_files(root, contents):
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{content}\n")


def test_a_limit_on_an_ancestor_cgroup_applies(tmp_path):
    files = {
        "proc/self/cgroup": "0::/slurm/job_7/step_0",
        "sys/fs/cgroup/slurm/memory.max": 900 * MEBIBYTE,
        "sys/fs/cgroup/slurm/job_7/memory.max": 300 * MEBIBYTE,
        "sys/fs/cgroup/slurm/job_7/step_0/memory.max": "max",
    }
    write_files(tmp_path, files)
    assert get_memory_limit(tmp_path) == 300 * MEBIBYTE


@pytest.mark.parametrize(("limit", "expected"), [(MEBIBYTE, MEBIBYTE), (2**63 - 4096, None)])
def test_cgroup_version_1(tmp_path, limit, expected):
    files = {
        "proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/job",
        "sys/fs/cgroup/memory/job/memory.limit_in_bytes": limit,
    }
    write_files(tmp_path, files)
    assert get_memory_limit(tmp_path) == expected


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"SLURM_MEM_PER_NODE": "500"}, 500 * MEBIBYTE),
        ({"SLURM_MEM_PER_NODE": "0"}, None),
        ({"SLURM_MEM_PER_CPU": "100", "SLURM_CPUS_ON_NODE": "4"}, 400 * MEBIBYTE),
    ],
)
def test_slurm_memory_limits(tmp_path, monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert get_memory_limit(tmp_path) == expected


def test_the_lower_of_slurms_core_count_and_the_affinity_applies(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    assert get_cpu_limit() == 8
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "3")
    assert get_cpu_limit() == 3
