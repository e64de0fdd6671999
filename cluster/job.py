"""The messages between a command and its Ray driver process."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.stage import Stage

PACKAGE_NAMES = ("treequorum", "cluster", "trainer", "evaluation", "data_store")


@dataclass(frozen=True)
class Job:
    """What the driver runs.

    Attributes:
        directory: The locked run directory that the stages write to. Every node must share it.
        worker_count: The fewest workers that the stages can run on.
        requested_worker_count: The number of workers to start with, and the most to ask an autoscaler for.
        home: The user's home directory, which holds the cache of encoders.
    """

    stages: list[Stage]
    options: ExecutionOptions
    directory: Path
    worker_count: int
    requested_worker_count: int
    home: Path


@dataclass(frozen=True)
class Event:
    """One JSON line of the driver's standard output. `text` is an activity, a message or an error."""

    kind: Literal["progress", "log", "error", "done"]
    text: str = ""
    completed: int = 0
    total: int = 0
    level: int = logging.INFO


def add_log_handler(handler: logging.Handler) -> None:
    """Send every record of our packages to `handler`, in a process that the user's code does not share."""
    for name in PACKAGE_NAMES:
        package_logger = logging.getLogger(name)
        package_logger.setLevel(logging.DEBUG)
        package_logger.propagate = False
        package_logger.addHandler(handler)
