"""Detect a frozen worker. Ray notices a dead process or node, but not a process that has stopped running.

A heartbeat is a new modification time on a file in the job's shared directory. Only its changes count,
so the nodes' clocks need not agree.
"""

import os
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

_BEATS_PER_TIMEOUT = 10


class Heartbeat:
    """The worker calls `start_beating` on its copy, and the driver calls the other methods."""

    def __init__(self, directory: Path, timeout_seconds: float) -> None:
        self._path = directory / f".{uuid.uuid4().hex}.partial"
        self._path.touch()
        self._interval_seconds = timeout_seconds / _BEATS_PER_TIMEOUT
        self._check_time = time.monotonic()
        self._modification_time = 0
        self._missed_count = 0

    def start_beating(self) -> None:
        def touch_periodically() -> None:
            while True:
                with suppress(OSError):  # The driver deletes the file when it stops the worker.
                    os.utime(self._path)
                time.sleep(self._interval_seconds)

        threading.Thread(target=touch_periodically, daemon=True).start()

    def has_timed_out(self) -> bool:
        """Call this often. It counts checks instead of seconds, so suspending the whole job is harmless."""
        if time.monotonic() - self._check_time >= self._interval_seconds:
            self._check_time = time.monotonic()
            with suppress(OSError):
                modification_time = self._path.stat().st_mtime_ns
                has_changed = modification_time != self._modification_time
                self._missed_count = 0 if has_changed else self._missed_count + 1
                self._modification_time = modification_time
        return self._missed_count >= _BEATS_PER_TIMEOUT

    def delete_file(self) -> None:
        self._path.unlink(missing_ok=True)
