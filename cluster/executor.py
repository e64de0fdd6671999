"""The executor that runs tasks on a pool of Ray workers."""

import logging
import shutil
import time
import uuid
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import ray
from ray.exceptions import RayError

from cluster.pool import WorkerHandle, WorkerPool, WorkerState
from cluster.process_group import Rank
from data_store.errors import TreequorumError
from data_store.run_directory import RunDirectory
from trainer.pipeline.executor import Executor
from trainer.pipeline.options import DEFAULT_WORKER_TIMEOUT_SECONDS, ExecutionOptions
from trainer.pipeline.stage import Progress
from trainer.pipeline.task import DeviceMemoryError, Task, TaskError, TaskResult

logger = logging.getLogger(__name__)

_MAX_WORKER_COUNT = 2_000
_POLL_INTERVAL_SECONDS = 1.0
_SILENT_WAIT_SECONDS = 5.0  # A worker that has a core usually starts within this time.


@dataclass(eq=False)
class _RunningTask:
    task: Task
    workers: list[WorkerHandle]
    pending_calls: list[ray.ObjectRef] = field(default_factory=list)
    """One call for each rank that has not returned."""


class RayExecutor(Executor):
    """Assigns each task to idle workers. A training task takes `workers_per_seed` of them at once."""

    def __init__(
        self,
        pool: WorkerPool,
        options: ExecutionOptions,
        directory: Path,
        progress_callback: Callable[[Progress], None],
    ) -> None:
        self._pool = pool
        self._options = options
        self._rendezvous_directory = RunDirectory(directory).rendezvous_directory
        self._progress_callback = progress_callback
        self._progress = Progress("starting workers")
        self._queue: deque[Task] = deque()
        self._running: list[_RunningTask] = []
        self._refresh_time = time.monotonic()

    def submit(self, task: Task) -> None:
        self._queue.append(task)

    def wait(self) -> tuple[Task, TaskResult]:
        while True:
            self._start_queued_tasks()
            if not self._running:
                self.wait_for_workers(self._count_ranks(self._queue[0]))
                continue
            call = self._poll()
            if call is not None and (completion := self._handle_return(call)):
                self._start_queued_tasks()
                return completion

    def broadcast(self, function: Callable[[], None]) -> None:
        self._pool.broadcast(function)

    def count_gpus(self) -> int:
        return max(1, self._pool.count_capacity()) if self._pool.uses_gpus else 0

    def report_progress(self, progress: Progress) -> None:
        """Report a stage's progress, which a wait for workers interrupts and then restores."""
        self._progress = progress
        self._progress_callback(progress)

    def wait_for_workers(self, worker_count: int, requested_count: int = 0) -> None:
        """Block until `worker_count` workers are idle, for at most the worker timeout.

        Args:
            requested_count: The number of workers to start meanwhile, if that is larger.
        """
        timeout = self._options.worker_timeout or DEFAULT_WORKER_TIMEOUT_SECONDS
        start_time = time.monotonic()
        while True:
            self._scale_pool(max(worker_count, requested_count))
            idle_count = len(self._pool.list_idle_workers(needs_whole_gpu=worker_count > 1))
            if idle_count >= worker_count:
                break
            waited_seconds = time.monotonic() - start_time
            resources = "a GPU, a core and 2 GiB" if self._pool.uses_gpus else "a core and 2 GiB"
            requirement = f"a task needs {worker_count} worker(s), each with {resources} of memory"
            capacity = self._pool.count_capacity()
            if self._options.address is None and capacity < worker_count:
                advice = "lower --workers-per-seed" if capacity else "use --device cpu"
                raise TreequorumError(f"{requirement}, and this machine can run {capacity}; {advice}")
            if waited_seconds > timeout:
                advice = "add nodes or raise --worker-timeout" if self._options.address else "see driver.log"
                raise TreequorumError(
                    f"{requirement}, and {idle_count} were free after {timeout:g} s; "
                    f"{advice}, and the same command resumes"
                )
            if waited_seconds > _SILENT_WAIT_SECONDS:
                self._progress_callback(Progress("waiting for workers", idle_count, worker_count))
            self._poll()
        self._progress_callback(self._progress)

    def _uses_process_group(self, task: Task) -> bool:
        return task.is_training and self._options.is_distributed

    def _count_ranks(self, task: Task) -> int:
        return self._options.workers_per_seed if task.is_training else 1

    def _count_threads(self, task: Task) -> int:
        """A worker holds one core. On a shared cluster, the other cores of its node may be another job's."""
        if not task.is_exclusive or self._options.address is not None:
            return 1
        return max(1, self._pool.count_cores() // self._count_ranks(task))

    def _scale_pool(self, min_slot_count: int = 0) -> None:
        if time.monotonic() - self._refresh_time > _POLL_INTERVAL_SECONDS:
            self._pool.refresh_nodes()
            self._pool.stop_frozen_workers()
            self._refresh_time = time.monotonic()
        tasks = [*islice(self._queue, _MAX_WORKER_COUNT), *(running.task for running in self._running)]
        slot_count = max(min_slot_count, sum(map(self._count_ranks, tasks)))
        needs_whole_gpus = not tasks or self._uses_process_group(tasks[0])
        self._pool.scale(slot_count, needs_whole_gpus)

    def _start_queued_tasks(self) -> None:
        self._scale_pool()
        while self._queue:
            task = self._queue[0]
            rank_count = self._count_ranks(task)
            # NCCL refuses two ranks on one GPU.
            workers = self._pool.list_idle_workers(needs_whole_gpu=rank_count > 1)[:rank_count]
            if len(workers) < rank_count:
                return
            self._start_task(self._queue.popleft(), workers)

    def _start_task(self, task: Task, workers: list[WorkerHandle]) -> None:
        running = _RunningTask(task, workers)
        rendezvous_path = self._rendezvous_directory / uuid.uuid4().hex
        for index, worker in enumerate(workers):
            rank = None
            if self._uses_process_group(task):
                self._rendezvous_directory.mkdir(exist_ok=True)
                rank = Rank(index, len(workers), rendezvous_path)
            worker.state = WorkerState.BUSY
            running.pending_calls.append(worker.actor.run_task.remote(task, rank, self._count_threads(task)))
        self._running.append(running)

    def _poll(self) -> ray.ObjectRef | None:
        """Wait briefly for any call to end. Return it if it is a task's, and not a worker's start."""
        readiness_calls = self._pool.list_readiness_calls()
        task_calls = [call for running in self._running for call in running.pending_calls]
        if not readiness_calls and not task_calls:
            time.sleep(_POLL_INTERVAL_SECONDS)
            return None
        ended_calls, _ = ray.wait(readiness_calls + task_calls, timeout=_POLL_INTERVAL_SECONDS)
        for call in ended_calls:
            if call in task_calls:
                return call
            self._pool.handle_readiness(call)
        return None

    def _handle_return(self, call: ray.ObjectRef) -> tuple[Task, TaskResult] | None:
        """Record one rank's result. A task ends at its first failure, or when its last rank returns."""
        running = next(running for running in self._running if call in running.pending_calls)
        running.pending_calls.remove(call)
        is_worker_lost = False
        try:
            result, log_records = ray.get(call)
        except RayError as error:
            logger.debug("%s lost its worker: %s", running.task.name, error)
            is_worker_lost = True
            result = TaskResult(error=TaskError(f"its worker was lost: {type(error).__name__}"))
            log_records = []
        for level, message in log_records:
            logger.log(level, "%s", message)
        if result.error is None and running.pending_calls:
            return None

        self._running.remove(running)
        uses_process_group = self._uses_process_group(running.task)
        for worker in running.workers:
            # A failure can break a CUDA context, and leaves the other ranks blocked in a collective.
            if result.error and (is_worker_lost or worker.has_gpu or uses_process_group):
                self._pool.stop_worker(worker)
            else:
                self._pool.release_worker(worker)
        if isinstance(result.error, DeviceMemoryError):
            self._pool.reduce_gpu_sharing()
        if result.error:
            self._pool.verify_idle_workers()
        if uses_process_group and not self._running:
            shutil.rmtree(self._rendezvous_directory, ignore_errors=True)
        return running.task, result
