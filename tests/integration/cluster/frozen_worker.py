"""On a Ray node with one core, run a slow task, a task that freezes its worker, and one more task."""

import json
import os
import signal
import sys
import time
from contextlib import closing
from pathlib import Path

import ray

from cluster.executor import RayExecutor
from cluster.job import Job
from cluster.pool import WorkerPool
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.task import Task

HEARTBEAT_TIMEOUT_SECONDS = 5


def freeze_process():
    os.kill(os.getpid(), signal.SIGSTOP)


def main(directory):
    ray.init(
        "local",
        num_cpus=1,
        include_dashboard=False,
        object_store_memory=100 * 2**20,
        _temp_dir=str(directory),
    )
    options = ExecutionOptions(device="cpu")
    job = Job([], options, directory, 1, 1, directory)
    tasks = [Task("slow", time.sleep, (15,)), Task("frozen", freeze_process, ()), Task("next", os.getpid, ())]
    has_failed = {}
    with closing(WorkerPool(job, heartbeat_timeout=HEARTBEAT_TIMEOUT_SECONDS)) as pool:
        executor = RayExecutor(pool, options, directory, lambda _: None)
        for task in tasks:
            executor.submit(task)
            _, result = executor.wait()
            has_failed[task.name] = result.error is not None
    (directory / "has_failed.json").write_text(json.dumps(has_failed))
    ray.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
