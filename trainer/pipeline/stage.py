"""The base class of pipeline stages. docs/architecture.md shows how to add one."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

from data_store.errors import TreequorumError
from trainer.pipeline.executor import Executor
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.task import Task, TaskError
from trainer.runs.run import Run

logger = logging.getLogger(__name__)

MAX_ATTEMPTS = 4


@dataclass(frozen=True)
class Progress:
    """`completed` of `total` tasks of an activity are done. A total of 0 means that there is no count."""

    activity: str
    completed: int = 0
    total: int = 0


class Stage(ABC):
    """One step of a pipeline, which turns input files into output files through independent tasks.

    A stage runs in the driver process and must not import torch; its tasks may. Any task may be
    killed and repeated, so it writes files atomically and skips work that is already on disk.
    """

    activity: ClassVar[str]
    """The stage's name in progress messages, such as "embedding"."""

    def __init__(self, run: Run, options: ExecutionOptions) -> None:
        self.run = run
        self.options = options

    def list_inputs(self) -> list[Path]:
        """Return the paths that must exist, on every node, before the stage starts."""
        return []

    @abstractmethod
    def list_outputs(self) -> list[Path]:
        """Return the files that the stage writes."""

    def is_complete(self) -> bool:
        return all(path.exists() for path in self.list_outputs())

    @abstractmethod
    def create_tasks(self, executor: Executor) -> list[Task]:
        """Return the remaining tasks. Work that they depend on may be run here, with `run_task`."""

    def finalize(self) -> None:  # noqa: B027
        """Combine the tasks' outputs, once all have ended."""

    def handle_failure(self, task: Task, error: TreequorumError | TaskError) -> list[Task]:
        """Return the tasks that replace a failed one, or raise to end the pipeline.

        A `TreequorumError` is deterministic, so it is not retried.
        """
        if isinstance(error, TreequorumError):
            raise error
        if task.attempt == MAX_ATTEMPTS:
            raise TreequorumError(str(error))
        logger.warning("%s was interrupted and resumes (%s)", task.name, error)
        return [replace(task, attempt=task.attempt + 1)]

    def execute(self, executor: Executor, report_progress: Callable[[Progress], None]) -> None:
        for path in self.list_inputs():
            if not path.exists():
                raise TreequorumError(f"{path}: does not exist, and {self.activity} needs it")
        report_progress(Progress(self.activity))
        tasks = self.create_tasks(executor)
        logger.debug("%s has %d tasks", self.activity, len(tasks))
        report_progress(Progress(self.activity, 0, len(tasks)))
        for completed, _ in enumerate(self._run_tasks(executor, tasks), start=1):
            report_progress(Progress(self.activity, min(completed, len(tasks)), len(tasks)))
        self.finalize()

    def run_task(self, executor: Executor, task: Task) -> Any:
        """Run one task, with retries, and return its value."""
        (value,) = self._run_tasks(executor, [task])
        return value

    def _run_tasks(self, executor: Executor, tasks: Sequence[Task]) -> Iterator[Any]:
        """Yield the value of each task that succeeds, in order of completion."""
        for task in tasks:
            executor.submit(task)
        pending_count = len(tasks)
        while pending_count:
            task, result = executor.wait()
            pending_count -= 1
            if result.error is None:
                yield result.value
                continue
            for replacement in self.handle_failure(task, result.error):
                executor.submit(replacement)
                pending_count += 1
