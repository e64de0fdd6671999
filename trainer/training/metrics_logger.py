"""Training curves for TensorBoard, and throughput."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from torch.utils.tensorboard import SummaryWriter

from trainer.runs.progress import SeedProgress, write_progress_file
from trainer.training.state import TrainingState

_PROGRESS_INTERVAL_SECONDS = 1.0


class MetricsLogger:
    """Writes scalars to `tensorboard_directory`. The trainer calls it on rank 0 only."""

    def __init__(self, tensorboard_directory: Path) -> None:
        self._tensorboard_directory = tensorboard_directory

    def open(self, state: TrainingState) -> None:
        # Purging hides the points that a killed process wrote after its last checkpoint.
        self._writer = SummaryWriter(self._tensorboard_directory, purge_step=state.step + 1)
        self._first_step = state.step
        self._start_time = time.monotonic()
        self._last_report_time = self._start_time
        self._data_loading_seconds = 0.0
        self.report_progress(state)

    def add_data_loading_time(self, seconds: float) -> None:
        self._data_loading_seconds += seconds

    def log_scalar(self, name: str, value: float, state: TrainingState) -> None:
        self._writer.add_scalar(name, value, state.step)
        if time.monotonic() - self._last_report_time > _PROGRESS_INTERVAL_SECONDS:
            self._last_report_time = time.monotonic()
            self.report_progress(state)

    def report_progress(self, state: TrainingState) -> None:
        """A hook for subclasses, called at the start and then at most once per second."""

    def compute_seconds_per_step(self, state: TrainingState) -> float | None:
        """Return the mean time of a step since `open`, or None before the first one."""
        step_count = state.step - self._first_step
        return (time.monotonic() - self._start_time) / step_count if step_count else None

    def compute_data_loading_share(self) -> float:
        """Return the fraction of the time since `open` that the trainer spent waiting for batches."""
        elapsed_seconds = time.monotonic() - self._start_time
        return self._data_loading_seconds / elapsed_seconds if elapsed_seconds else 0.0

    def close(self) -> None:
        self._writer.close()


class ProgressLogger(MetricsLogger):
    """Also writes a progress file, which `treequorum status` and the progress display read."""

    def __init__(
        self, tensorboard_directory: Path, progress_path: Path, max_steps: int, hosts: Sequence[str] = ()
    ) -> None:
        super().__init__(tensorboard_directory)
        self._progress_path = progress_path
        self._max_steps = max_steps
        self._hosts = list(hosts)

    def report_progress(self, state: TrainingState, status: Literal["training", "done"] = "training") -> None:
        progress = SeedProgress(
            state=status,
            step=state.step,
            max_steps=self._max_steps,
            checks=state.validation_scores,
            losses=state.losses,
            seconds_per_step=self.compute_seconds_per_step(state),
            share_waiting_for_data=self.compute_data_loading_share(),
            hosts=self._hosts,
        )
        write_progress_file(self._progress_path, progress)
