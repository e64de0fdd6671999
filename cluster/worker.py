"""The long-lived Ray actor that runs tasks. It imports torch only when a task or a GPU needs it."""

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import ray

from cluster.heartbeat import Heartbeat
from cluster.job import add_log_handler
from cluster.process_group import Rank, call_in_process_group
from trainer.pipeline.task import Task, TaskResult, call_task

LogRecords = list[tuple[int, str]]
"""The level and formatted message of each record."""


@dataclass(frozen=True)
class WorkerInfo:
    """What a worker reports when it starts.

    Attributes:
        visible_devices: Its CUDA_VISIBLE_DEVICES: one GPU, or empty.
        gpu_memory_bytes: The GPU's memory, or 0 if it has no GPU that torch can use.
        missing_paths: The required paths that it cannot access.
    """

    node_id: str
    address: str
    visible_devices: str
    gpu_memory_bytes: int
    missing_paths: list[Path]


class _RecordCollector(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.records: LogRecords = []

    def emit(self, record: logging.LogRecord) -> None:
        self.records.append((record.levelno, self.format(record)))


class Worker:
    def start(
        self,
        environment: Mapping[str, str],
        readable_paths: Sequence[Path],
        writable_paths: Sequence[Path],
        heartbeat: Heartbeat,
    ) -> WorkerInfo:
        """Set the environment and check the node.

        The variables arrive as an argument because Ray logs runtime environments, and one is a token.
        """
        os.environ.update(environment)
        heartbeat.start_beating()
        self._collector = _RecordCollector()
        add_log_handler(self._collector)
        missing_paths = [path for path in writable_paths if not os.access(path, os.W_OK)]
        missing_paths += [path for path in readable_paths if not os.access(path, os.R_OK)]
        visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")
        return WorkerInfo(
            ray.get_runtime_context().get_node_id(),
            ray.util.get_node_ip_address(),
            visible_devices,
            self.get_gpu_memory() if visible_devices else 0,
            missing_paths,
        )

    def get_gpu_memory(self) -> int:
        import torch

        return torch.cuda.get_device_properties(0).total_memory if torch.cuda.is_available() else 0

    def run_task(self, task: Task, rank: Rank | None, thread_count: int) -> tuple[TaskResult, LogRecords]:
        if rank is not None:
            task = replace(task, function=call_in_process_group, arguments=(rank, task))
        with _use_torch_threads(thread_count) if thread_count > 1 else nullcontext():
            result = call_task(task)
        records = self._collector.records
        self._collector.records = []
        return result, records

    def call(self, function: Callable[[], None]) -> None:
        function()

    def ping(self) -> None:
        """Return at once, which shows that the worker is alive."""


@contextmanager
def _use_torch_threads(thread_count: int) -> Iterator[None]:
    import torch

    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(1)
