"""progress.json: each seed's training state, which `status` reads while the run is in progress."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from data_store.io.json_files import read_record, write_json
from trainer.runs.run import FORMAT_VERSION, Run


@dataclass(frozen=True)
class SeedProgress:
    """The content of progress.json. The field names are its keys."""

    state: Literal["waiting", "training", "done", "failed"] = "waiting"
    step: NonNegativeInt = 0
    max_steps: PositiveInt | None = None
    """The last step of the seed's schedule, if known. With `training.epochs` it may be below `steps`."""
    checks: list[tuple[int, float]] = field(default_factory=list)
    """The step and the log likelihood per word of each validation."""
    losses: list[tuple[int, float]] = field(default_factory=list)
    """The step and the training loss of each point of the learning curve."""
    seconds_per_step: float | None = None
    share_waiting_for_data: float = 0.0
    """The fraction of the training time that was spent loading batches."""
    hosts: list[str] = field(default_factory=list)
    error: str = ""


def write_progress(run: Run, seed: int, progress: SeedProgress) -> None:
    write_progress_file(run.get_progress_path(seed), progress)


def write_progress_file(path: Path, progress: SeedProgress) -> None:
    write_json(path, FORMAT_VERSION, vars(progress), indent=None)


def read_progress(run: Run, seed: int) -> SeedProgress:
    """Return the seed's validated progress. If it has no progress.json, infer the state from its model."""
    progress = read_progress_file(run.get_progress_path(seed))
    return progress or SeedProgress("done" if run.get_model_path(seed).exists() else "waiting")


def read_progress_file(path: Path) -> SeedProgress | None:
    # On NFS, a read fails with a stale handle if a worker replaces the file at the same time.
    with suppress(OSError):
        if path.exists():
            remedy = "delete it, which loses only the learning curve"
            return read_record(path, SeedProgress, FORMAT_VERSION, remedy=remedy)
    return None
