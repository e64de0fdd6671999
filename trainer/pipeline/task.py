"""The unit of work that a stage gives to an executor."""

import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from data_store.errors import TreequorumError, format_error

logger = logging.getLogger(__name__)


class TaskError(Exception):
    """A failure that may not recur, such as a lost worker. Its message is one line."""


class DeviceMemoryError(TaskError):
    """A task ran out of GPU memory."""


@dataclass(frozen=True)
class Task:
    """A call that may run in another process, and more than once. Its data travels through files.

    Attributes:
        name: Identifies the task in messages, such as "seed 3".
        function: A module-level function.
        arguments: Small, picklable values.
        is_training: Whether the call runs on each of `workers_per_seed` ranks of a process group.
        is_exclusive: Whether no other task runs meanwhile, so that torch may use every core of the machine.
        attempt: Counts from 1.
    """

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    is_training: bool = False
    is_exclusive: bool = False
    attempt: int = 1


@dataclass(frozen=True)
class TaskResult:
    value: Any = None
    error: TreequorumError | TaskError | None = None


def call_task(task: Task) -> TaskResult:
    """Call the task in this process. Its exception is converted to one that unpickles without torch."""
    try:
        return TaskResult(task.function(*task.arguments))
    except Exception as error:
        logger.debug("%s raised an exception", task.name, exc_info=True)
        if isinstance(error, TreequorumError):
            return TaskResult(error=error)
        torch = sys.modules.get("torch")
        is_out_of_memory = torch is not None and isinstance(error, torch.OutOfMemoryError)
        error_type = DeviceMemoryError if is_out_of_memory else TaskError
        return TaskResult(error=error_type(format_error(error)))
