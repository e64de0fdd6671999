"""The Ray driver process. It writes events to standard output, and exits when standard input closes."""

import json
import logging
import os
import pickle
import shutil
import sys
import threading
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TextIO

import ray

from cluster.executor import RayExecutor
from cluster.job import Event, Job, add_log_handler
from cluster.limits import get_cpu_limit, get_memory_limit
from cluster.pool import WorkerPool
from cluster.processes import kill_session
from data_store.errors import TreequorumError, format_error
from trainer.pipeline.registry import run_pipeline
from trainer.pipeline.stage import Progress

logger = logging.getLogger("cluster.driver")

# Each worker has one core, so further threads would only contend for it.
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
}
_OBJECT_STORE_BYTES = 100 * 2**20  # Data travels through files, and tasks pass only paths.


class EventWriter(logging.Handler):
    """Sends progress and log records to the command."""

    def __init__(self, stream: TextIO) -> None:
        super().__init__()
        self._stream = stream

    def send(self, event: Event) -> None:
        self._stream.write(json.dumps(asdict(event)) + "\n")

    def send_progress(self, progress: Progress) -> None:
        self.send(Event("progress", progress.activity, progress.completed, progress.total))

    def emit(self, record: logging.LogRecord) -> None:
        self.send(Event("log", self.format(record), level=record.levelno))


def main(job_path: Path) -> None:
    # Ray's processes inherit the standard streams, so the pipes to the command move to other descriptors.
    events = EventWriter(os.fdopen(os.dup(sys.stdout.fileno()), "w", buffering=1))
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    parent_pipe = os.dup(sys.stdin.fileno())
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    threading.Thread(target=_exit_with_parent, args=(parent_pipe, Path.cwd()), daemon=True).start()

    log_file_handler = logging.StreamHandler(sys.stderr)
    log_file_handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    add_log_handler(log_file_handler)
    add_log_handler(events)
    try:
        run_job(pickle.loads(job_path.read_bytes()), events)
        events.send(Event("done"))
    except BaseException as error:  # Ray turns SIGTERM into SystemExit.
        logger.debug("the job failed", exc_info=True)
        events.send(Event("error", format_error(error)))
    finally:
        threading.Event().wait()  # The command, or `_exit_with_parent`, kills the whole session.


def run_job(job: Job, events: EventWriter) -> None:
    logger.debug("starting a job with %s", job.options)
    if job.options.address is None:
        _start_private_ray(job)
    else:
        _join_cluster(job.options.address)
    with closing(WorkerPool(job)) as pool:
        executor = RayExecutor(pool, job.options, job.directory, events.send_progress)
        executor.wait_for_workers(job.worker_count, job.requested_worker_count)
        run_pipeline(job.stages, executor, executor.report_progress)
    if job.options.address is not None:
        ray.shutdown()


def _start_private_ray(job: Job) -> None:
    ray.init(
        "local",
        num_cpus=get_cpu_limit(),
        num_gpus=0 if job.options.device == "cpu" else None,
        include_dashboard=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        runtime_env={"env_vars": _WORKER_ENVIRONMENT | {"HOME": str(job.home)}},
        logging_level=logging.WARNING,
        _memory=get_memory_limit(),
        _temp_dir=str(Path.cwd()),
    )


def _join_cluster(address: str) -> None:
    if address.startswith("ray://"):
        raise TreequorumError(f"{address}: run the command on the cluster, or through `ray job submit`")
    try:
        ray.init(address, runtime_env={"env_vars": _WORKER_ENVIRONMENT}, logging_level=logging.WARNING)
    except Exception as error:
        raise TreequorumError(f"cannot join Ray at {address}: {format_error(error)}") from error


def _exit_with_parent(parent_pipe: int, temporary_directory: Path) -> None:
    os.read(parent_pipe, 1)
    kill_session(os.getpid())
    shutil.rmtree(temporary_directory, ignore_errors=True)
    os._exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
