"""Start, check and stop the worker actors of one job.

A CPU worker holds one core. A primary GPU worker holds one core and one whole GPU. Auxiliary workers
hold further cores of its node and use its GPU, so that host-side work does not leave the GPU idle.
Actors that do not fit stay pending, which is the demand that Ray's autoscaler acts on.
"""

import logging
import os
import time
import uuid
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import ray
from ray.exceptions import ActorDiedError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from cluster.heartbeat import Heartbeat
from cluster.job import Job
from cluster.worker import Worker, WorkerInfo
from data_store.errors import TreequorumError

logger = logging.getLogger(__name__)

_FORWARDED_VARIABLES = ("HF_TOKEN", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_ENDPOINT")
_WORKER_MEMORY_BYTES = 2 * 2**30  # Enough for an encoder of XLM-R base's size.
_WORKER_GPU_MEMORY_BYTES = 6 * 2**30
_MAX_WORKERS_PER_GPU = 12
_IDLE_TIMEOUT_SECONDS = 120
_HEARTBEAT_TIMEOUT_SECONDS = 300
_MAX_CONSECUTIVE_START_FAILURES = 100


class WorkerState(Enum):
    STARTING = auto()
    IDLE = auto()
    BUSY = auto()


@dataclass(eq=False)
class WorkerHandle:
    """The driver's record of a worker.

    Attributes:
        readiness: The call that must return before a starting worker is idle.
        primary: For an auxiliary worker, the worker whose GPU it uses.
        auxiliary_limit: For a primary worker, the most auxiliary workers that its GPU can serve.
        memory_bytes: The host memory that it requested.
    """

    actor: Any
    readiness: ray.ObjectRef
    has_gpu: bool
    memory_bytes: int
    heartbeat: Heartbeat
    primary: "WorkerHandle | None" = None
    auxiliary_limit: int = 0
    info: WorkerInfo | None = None
    state: WorkerState = WorkerState.STARTING
    idle_since: float = field(default_factory=time.monotonic)


class WorkerPool:
    def __init__(
        self,
        job: Job,
        worker_class: type[Worker] = Worker,
        heartbeat_timeout: float = _HEARTBEAT_TIMEOUT_SECONDS,
    ) -> None:
        self._job = job
        self._heartbeat_timeout = heartbeat_timeout
        self._actor_class: Any = ray.remote(worker_class)
        self._workers: list[WorkerHandle] = []
        self._nodes: list[dict[str, Any]] = []
        self._device = job.options.device
        self._max_workers_per_gpu = _MAX_WORKERS_PER_GPU
        self._start_failure_count = 0
        self._marker_path = job.directory / f".{uuid.uuid4().hex}.partial"
        self._marker_path.touch()
        inputs = {path for stage in job.stages for path in stage.list_inputs()}
        self._input_paths = sorted(path for path in inputs if path.exists())
        self.refresh_nodes()

    def close(self) -> None:
        for worker in list(self._workers):
            self.stop_worker(worker)
        self._marker_path.unlink(missing_ok=True)

    def refresh_nodes(self) -> None:
        self._nodes = [node for node in ray.nodes() if node["Alive"]]

    @property
    def uses_gpus(self) -> bool:
        """Without `--device`, the first GPU to appear decides: the job stays on GPUs if torch can use it."""
        if self._device is None:
            return any(node["Resources"].get("GPU") and node["Resources"].get("CPU") for node in self._nodes)
        return self._device == "cuda"

    def count_capacity(self) -> int:
        """Return the number of CPU workers, or of primary GPU workers, that the live nodes can hold."""
        capacity = 0
        for node in self._nodes:
            resources = node["Resources"]
            limits = [resources.get("CPU", 0), resources.get("memory", 0) // self._get_memory_request()]
            if self.uses_gpus:
                limits.append(resources.get("GPU", 0))
            capacity += int(min(limits))
        return capacity

    def count_cores(self) -> int:
        return int(sum(node["Resources"].get("CPU", 0) for node in self._nodes))

    def list_idle_workers(self, needs_whole_gpu: bool) -> list[WorkerHandle]:
        """Return the idle workers, those on the least busy GPUs first."""
        idle_workers = [
            worker
            for worker in self._workers
            if worker.state is WorkerState.IDLE
            and self._is_usable(worker)
            and not (needs_whole_gpu and worker.primary)
        ]
        return sorted(idle_workers, key=self._count_busy_workers_on_gpu)

    def list_readiness_calls(self) -> list[ray.ObjectRef]:
        return [worker.readiness for worker in self._workers if worker.state is WorkerState.STARTING]

    def scale(self, slot_count: int, needs_whole_gpus: bool) -> None:
        """Start and stop workers so that `slot_count` calls can run at once, as far as nodes allow."""
        for worker in list(self._workers):
            # A request made before any node had joined may be too large for the nodes that did.
            is_unschedulable = worker.info is None and worker.memory_bytes > self._get_memory_request()
            if is_unschedulable or (worker.state is not WorkerState.BUSY and not self._is_usable(worker)):
                self.stop_worker(worker)
        primary_limit = self.count_capacity()
        if self._job.options.address is not None:
            primary_limit = max(primary_limit, self._job.requested_worker_count)
        primary_target = min(slot_count, primary_limit)
        primaries = [worker for worker in self._workers if self._is_usable(worker) and not worker.primary]
        for _ in range(primary_target - len(primaries)):
            self._start_worker()
        self._stop_surplus_workers(primaries, len(primaries) - primary_target)
        if self.uses_gpus and not needs_whole_gpus:
            self._start_auxiliary_workers(slot_count)

    def handle_readiness(self, call: ray.ObjectRef) -> None:
        """Make a starting worker idle, or discard it, once its readiness call has ended."""
        worker = next((worker for worker in self._workers if worker.readiness == call), None)
        if worker is None:
            return
        try:
            info = ray.get(call)
        except RayError as error:
            self._handle_start_failure(worker, error)
            return
        self._start_failure_count = 0
        self.release_worker(worker)
        if worker.info is None:
            worker.info = info
            self._check_worker(worker, info)

    def release_worker(self, worker: WorkerHandle) -> None:
        worker.state = WorkerState.IDLE
        worker.idle_since = time.monotonic()

    def stop_worker(self, worker: WorkerHandle) -> None:
        if worker in self._workers:
            self._workers.remove(worker)
            ray.kill(worker.actor)
            worker.heartbeat.delete_file()

    def stop_frozen_workers(self) -> None:
        """Stop each started worker whose heartbeat has timed out. Its task then fails as if it had died."""
        for worker in list(self._workers):
            if worker.info is not None and worker.heartbeat.has_timed_out():
                logger.warning(
                    "a worker on %s has not run for %g s; stopping it",
                    worker.info.address,
                    self._heartbeat_timeout,
                )
                self.stop_worker(worker)

    def reduce_gpu_sharing(self) -> None:
        """Halve the number of workers on each GPU, after one ran out of memory."""
        self._max_workers_per_gpu = max(1, self._max_workers_per_gpu // 2)
        for primary in self._workers:
            primary.auxiliary_limit = min(primary.auxiliary_limit // 2, self._max_workers_per_gpu - 1)

    def verify_idle_workers(self) -> None:
        """After one worker is lost, others may be too, and must not cost a task its attempts."""
        for worker in self._workers:
            if worker.state is WorkerState.IDLE:
                worker.state = WorkerState.STARTING
                worker.readiness = worker.actor.ping.remote()

    def broadcast(self, function: Any) -> None:
        for worker in self._workers:
            if worker.info is not None:
                worker.actor.call.remote(function)

    def _is_usable(self, worker: WorkerHandle) -> bool:
        """An auxiliary worker may use a GPU only while its primary holds it, and within that one's limit."""
        if worker.primary is None:
            return worker.has_gpu == self.uses_gpus
        auxiliaries = [other for other in self._workers if other.primary is worker.primary]
        return worker.primary in self._workers and worker in auxiliaries[: worker.primary.auxiliary_limit]

    def _count_busy_workers_on_gpu(self, worker: WorkerHandle) -> int:
        if not worker.has_gpu:
            return 0
        primary = worker.primary or worker
        return sum(
            other.state is WorkerState.BUSY and primary in (other, other.primary) for other in self._workers
        )

    def _get_memory_request(self) -> int:
        """Requesting memory keeps a node with many cores from loading more encoders than it can hold."""
        node_memories = [
            node["Resources"].get("memory", 0) for node in self._nodes if node["Resources"].get("CPU")
        ]
        return int(min(_WORKER_MEMORY_BYTES, max(node_memories, default=0) or _WORKER_MEMORY_BYTES))

    def _start_worker(self, primary: WorkerHandle | None = None) -> None:
        environment = {name: os.environ[name] for name in _FORWARDED_VARIABLES if name in os.environ}
        options: dict[str, Any] = {"num_cpus": 1, "memory": self._get_memory_request()}
        if primary is not None and primary.info is not None:
            environment["CUDA_VISIBLE_DEVICES"] = primary.info.visible_devices
            options["scheduling_strategy"] = NodeAffinitySchedulingStrategy(primary.info.node_id, soft=False)
        elif self.uses_gpus:
            options["num_gpus"] = 1
        else:
            environment["CUDA_VISIBLE_DEVICES"] = ""
        actor = self._actor_class.options(**options).remote()
        heartbeat = Heartbeat(self._job.directory, self._heartbeat_timeout)
        readiness = actor.start.remote(environment, self._input_paths, [self._marker_path], heartbeat)
        self._workers.append(
            WorkerHandle(actor, readiness, self.uses_gpus, options["memory"], heartbeat, primary)
        )

    def _start_auxiliary_workers(self, slot_count: int) -> None:
        missing_count = slot_count - sum(bool(worker.info or worker.primary) for worker in self._workers)
        if missing_count <= 0:
            return
        free_slots = []
        for primary in self._workers:
            auxiliary_count = sum(worker.primary is primary for worker in self._workers)
            free_slots += [(index, primary) for index in range(auxiliary_count, primary.auxiliary_limit)]
        free_slots.sort(key=lambda slot: slot[0])  # Fill the GPUs evenly.
        for _, primary in free_slots[:missing_count]:
            self._start_worker(primary)

    def _stop_surplus_workers(self, primaries: list[WorkerHandle], surplus_count: int) -> None:
        """Withdraw demand that no task needs, and return long-idle workers' resources to the cluster."""
        pending_count = len(primaries) - self.count_capacity()
        for worker in reversed(primaries):
            if surplus_count <= 0:
                return
            is_pending = worker.info is None and pending_count > 0
            has_timed_out = (
                worker.state is WorkerState.IDLE
                and time.monotonic() - worker.idle_since > _IDLE_TIMEOUT_SECONDS
                and not self._count_busy_workers_on_gpu(worker)
            )
            if is_pending or has_timed_out:
                self.stop_worker(worker)
                surplus_count -= 1
                pending_count -= 1

    def _handle_start_failure(self, worker: WorkerHandle, error: RayError) -> None:
        """A worker whose node died is replaced. One whose code failed would fail again."""
        logger.debug("a worker was lost before it was ready: %s", error)
        self.stop_worker(worker)
        self._start_failure_count += 1
        has_raised = isinstance(error, RayTaskError) or (
            isinstance(error, ActorDiedError) and error.actor_init_failed
        )
        if has_raised or self._start_failure_count > _MAX_CONSECUTIVE_START_FAILURES:
            cause = error.cause if isinstance(error, RayTaskError) else str(error).strip().splitlines()[-1]
            raise TreequorumError(f"a node cannot run treequorum: {cause}".splitlines()[0]) from error

    def _check_worker(self, worker: WorkerHandle, info: WorkerInfo) -> None:
        logger.debug("a worker started on %s with GPU %r", info.address, info.visible_devices)
        if self._marker_path in info.missing_paths:
            raise TreequorumError(
                f"{self._job.directory}: node {info.address} cannot write to it; use a shared file system"
            )
        # A stage that fits the encoder replaces the store, perhaps before this worker started.
        unreadable_paths = [path for path in info.missing_paths if path.exists()]
        if unreadable_paths:
            raise TreequorumError(
                f"{unreadable_paths[0]}: node {info.address} cannot read it; use a shared file system"
            )
        if not worker.has_gpu or worker.primary:
            return
        if info.gpu_memory_bytes:
            self._device = "cuda"
            worker.auxiliary_limit = self._count_workers_per_gpu(info) - 1
        elif self._device == "cuda":
            raise TreequorumError(f"torch cannot use the GPU of node {info.address}; use --device cpu")
        elif self._device is None:
            logger.info("torch cannot use the GPU of node %s; using the CPU cores", info.address)
            self._device = "cpu"

    def _count_workers_per_gpu(self, info: WorkerInfo) -> int:
        """Leave each of the node's other GPUs an equal share of its cores and memory."""
        self.refresh_nodes()
        resources: dict[str, float] = next(
            (node["Resources"] for node in self._nodes if node["NodeID"] == info.node_id), {}
        )
        node_limit = min(resources.get("CPU", 1), resources.get("memory", 0) // self._get_memory_request())
        gpu_limit = info.gpu_memory_bytes // _WORKER_GPU_MEMORY_BYTES
        return max(1, int(min(node_limit // resources.get("GPU", 1), gpu_limit, self._max_workers_per_gpu)))
