"""A node with a logical GPU joins a job that started on CPUs. Run through `run_in_namespaces`."""

import json
import os
import secrets
import sys
from contextlib import closing
from pathlib import Path

from command import wait_until
from namespaces import GATEWAY_ADDRESS, boot_host, prepare_namespaces, run_shell

ADDRESS = f"{GATEWAY_ADDRESS}:6379"
NODE_OPTIONS = "--num-cpus 2 --object-store-memory 100000000 --memory 8000000000"


def main(directory):
    os.environ.update(
        RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32), RAY_USAGE_STATS_ENABLED="0"
    )
    # Ray reads those variables when it is imported.
    import ray
    from placement_probe import WorkerWithGpu, record_placement, run_tasks

    from cluster.executor import RayExecutor
    from cluster.job import Job
    from cluster.pool import WorkerPool
    from trainer.pipeline.options import ExecutionOptions
    from trainer.pipeline.task import Task

    prepare_namespaces()
    run_shell(
        f"ray start --head --node-ip-address {GATEWAY_ADDRESS} --include-dashboard false {NODE_OPTIONS}"
    )
    ray.init(ADDRESS)
    options = ExecutionOptions(ADDRESS, worker_timeout=120)
    # The job requests more workers than fit, so pending CPU workers compete for the new node's cores.
    with closing(WorkerPool(Job([], options, directory, 1, 10, directory), WorkerWithGpu)) as pool:
        executor = RayExecutor(pool, options, directory, lambda _: None)
        run_tasks(executor, [Task("early", record_placement, (directory / "early", 2))] * 2)
        pool.scale(10, needs_whole_gpus=False)
        boot_host("gpu", "10.77.0.2", f"ray start --address {ADDRESS} --num-gpus 1 --block {NODE_OPTIONS}")
        wait_until(lambda: "GPU" in ray.cluster_resources())
        run_tasks(executor, [Task("late", record_placement, (directory / "late", 2))] * 2)
    results = {
        name: [json.loads(path.read_text())["visible_devices"] for path in (directory / name).iterdir()]
        for name in ("early", "late")
    }
    (directory / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
