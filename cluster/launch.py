"""Run a job in a driver process of its own.

This keeps Ray's environment, signal handlers and import path out of the user's program, and lets
either process clean up after the other is killed.
"""

import json
import logging
import os
import pickle
import selectors
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from cluster.job import Event, Job
from cluster.private_ray import create_private_environment
from cluster.processes import kill_session
from data_store.errors import TreequorumError
from data_store.run_directory import RunDirectory
from trainer.pipeline.stage import Progress

logger = logging.getLogger(__name__)

_REFRESH_INTERVAL_SECONDS = 0.25
_MAX_TEMPORARY_ROOT_LENGTH = 24  # Ray's sockets go under it, and a socket path has at most 107 bytes.


def launch_job(job: Job, lock_file: IO[str], report_progress: Callable[[Progress], None]) -> None:
    """Run `job` to its end. Every process that it started has exited when this returns or raises.

    Args:
        lock_file: The lock of `job.directory`, which the driver inherits.
        report_progress: Called with the latest progress several times a second.
    """
    log_path = RunDirectory(job.directory).log_path
    with ExitStack() as stack:
        is_root_short = len(tempfile.gettempdir()) <= _MAX_TEMPORARY_ROOT_LENGTH
        temporary_directory = Path(tempfile.mkdtemp(prefix="tq-", dir=None if is_root_short else "/tmp"))
        stack.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
        job_path = temporary_directory / "job.pickle"
        job_path.write_bytes(pickle.dumps(job))
        environment = dict(os.environ)
        if job.options.address is None:
            environment |= create_private_environment(temporary_directory)
        driver = subprocess.Popen(
            [sys.executable, "-P", "-m", "cluster.driver", job_path],
            cwd=temporary_directory,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stack.enter_context(log_path.open("a")),
            bufsize=0,
            pass_fds=[lock_file.fileno()],
            start_new_session=True,
        )
        stack.enter_context(driver)
        stack.callback(kill_session, driver.pid)
        assert driver.stdout is not None
        _relay_events(driver.stdout, log_path, report_progress)


def _relay_events(events: IO[bytes], log_path: Path, report_progress: Callable[[Progress], None]) -> None:
    progress = Progress("starting Ray")
    with selectors.DefaultSelector() as selector:
        selector.register(events, selectors.EVENT_READ)
        while True:
            report_progress(progress)
            if not selector.select(_REFRESH_INTERVAL_SECONDS):
                continue
            line = events.readline()
            if not line.endswith(b"\n"):
                raise TreequorumError(f"the Ray driver stopped (see {log_path}); the same command resumes")
            event = Event(**json.loads(line))
            match event.kind:
                case "progress":
                    progress = Progress(event.text, event.completed, event.total)
                case "log":
                    logger.log(event.level, "%s", event.text)
                case "error":
                    raise TreequorumError(event.text)
                case "done":
                    return
