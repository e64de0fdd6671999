"""The interface through which stages run tasks, and its in-process implementation."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from trainer.pipeline.task import Task, TaskResult, call_task


class Executor(ABC):
    @abstractmethod
    def submit(self, task: Task) -> None:
        """Queue a task. Tasks start in the order of submission."""

    @abstractmethod
    def wait(self) -> tuple[Task, TaskResult]:
        """Block until one submitted task has succeeded or failed, and return it with its result."""

    @abstractmethod
    def broadcast(self, function: Callable[[], None]) -> None:
        """Call `function` in every worker process before its next task."""

    @abstractmethod
    def count_gpus(self) -> int:
        """Return the number of GPUs that tasks are spread over, or 0 if they run on CPUs."""


class LocalExecutor(Executor):
    """Runs tasks one at a time in this process, without a process group."""

    def __init__(self) -> None:
        self._queue: deque[Task] = deque()

    def submit(self, task: Task) -> None:
        self._queue.append(task)

    def wait(self) -> tuple[Task, TaskResult]:
        task = self._queue.popleft()
        return task, call_task(task)

    def broadcast(self, function: Callable[[], None]) -> None:
        function()

    def count_gpus(self) -> int:
        from data_store.devices import get_default_device

        return int(get_default_device().type == "cuda")
