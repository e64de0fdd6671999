"""Run tasks on a Ray node with three logical GPUs, and record where each ran."""

import json
import os
import sys
import time
from contextlib import closing
from pathlib import Path

import ray

from cluster.executor import RayExecutor
from cluster.job import Job
from cluster.pool import WorkerPool
from cluster.worker import Worker
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.task import Task


class WorkerWithGpu(Worker):
    """Reports a usable GPU, since this machine's torch may have none."""

    def get_gpu_memory(self):
        return 80 * 2**30


def record_placement(directory, peer_count):
    """Write this process's placement, then wait until `peer_count` processes have."""
    directory.mkdir(exist_ok=True)
    placement = {
        "pid": os.getpid(),
        "visible_devices": os.environ["CUDA_VISIBLE_DEVICES"],
        "assigned_devices": list(map(str, ray.get_gpu_ids())),
        "token": os.environ.get("HF_TOKEN"),
    }
    (directory / f"{os.getpid()}.json").write_text(json.dumps(placement))
    while len(list(directory.iterdir())) < peer_count:
        time.sleep(0.05)


def fail_after_recording(directory):
    record_placement(directory, 1)
    raise RuntimeError("a CUDA error")


def run_tasks(executor, tasks):
    for task in tasks:
        executor.submit(task)
    for _ in tasks:
        executor.wait()


def main(directory):
    ray.init(
        "local",
        num_cpus=6,
        num_gpus=3,
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        _memory=64 * 2**30,
        _temp_dir=str(Path.home()),
    )
    os.environ["HF_TOKEN"] = "secret-token"  # Set after Ray starts, so that no worker inherits it.
    options = ExecutionOptions(workers_per_seed=3)
    with closing(WorkerPool(Job([], options, directory, 3, 3, Path.home()), WorkerWithGpu)) as pool:
        executor = RayExecutor(pool, options, directory, lambda _: None)
        executor.wait_for_workers(3)
        run_tasks(executor, [Task("shard", record_placement, (directory / "all_cores", 6))] * 6)
        run_tasks(executor, [Task("stack", record_placement, (directory / "spread", 3))] * 3)
        run_tasks(executor, [Task("failure", fail_after_recording, (directory / "failure",))])
        run_tasks(executor, [Task("group", record_placement, (directory / "group", 3), is_training=True)])
    ray.shutdown()


if __name__ == "__main__":
    import placement_probe  # Tasks are pickled by the name of their module, which must not be __main__.

    placement_probe.main(Path(sys.argv[1]))
