"""Checkpoints: a `TrainingState` in one safetensors file."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import FiniteFloat, NonNegativeInt, PositiveInt
from torch import Tensor

from data_store.errors import CorruptFileError
from trainer.runs.tensor_files import parse_notes, read_tensors, write_tensors
from trainer.training.state import TrainingState

logger = logging.getLogger(__name__)

_RETAINED_CHECKPOINT_COUNT = 2  # The older one is the fallback if the newer one is damaged.
_STATE_FIELD_BY_PREFIX = {"parameters": "parameters", "moments": "optimizer_state", "best": "best_parameters"}
"""A tensor's name in the file is `PREFIX/NAME`."""


@dataclass(frozen=True)
class _CheckpointNotes:
    """The JSON part of a checkpoint. The field names are the file format's."""

    step: PositiveInt
    cursor: tuple[NonNegativeInt, ...]
    checks: list[tuple[PositiveInt, FiniteFloat]]
    losses: list[tuple[PositiveInt, FiniteFloat]]


class Checkpointer:
    """Keeps the last two checkpoints in `directory`, and writes them in a background thread."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._pending_write: tuple[ThreadPoolExecutor, Future[None]] | None = None

    def get_path(self, step: int) -> Path:
        return self.directory / f"checkpoint-{step:08}.safetensors"

    def load(self) -> TrainingState:
        """Return the newest intact checkpoint, or the initial state. A damaged one is logged and skipped."""
        for path in self._list_newest_first():
            try:
                return _read_checkpoint(path)
            except CorruptFileError as error:
                logger.warning("%s", error)
        return TrainingState()

    def save(self, state: TrainingState) -> None:
        """Start writing `state`. The caller may replace the state's tensors, but not modify them in place."""
        self.wait_for_write()
        tensors = {
            f"{prefix}/{name}": tensor
            for prefix, state_field in _STATE_FIELD_BY_PREFIX.items()
            for name, tensor in getattr(state, state_field).items()
        }
        notes = _CheckpointNotes(
            step=state.step,
            cursor=tuple(state.position),
            checks=list(state.validation_scores),
            losses=list(state.losses),
        )
        executor = ThreadPoolExecutor(max_workers=1)
        self._pending_write = (executor, executor.submit(self._write_and_prune, tensors, notes))

    def wait_for_write(self) -> None:
        """Block until the last `save` is on disk and its thread has ended. Raises the write's error."""
        if self._pending_write is not None:
            executor, future = self._pending_write
            self._pending_write = None
            executor.shutdown()
            future.result()

    def _write_and_prune(self, tensors: dict[str, Tensor], notes: _CheckpointNotes) -> None:
        new_path = self.get_path(notes.step)
        write_tensors(new_path, tensors, asdict(notes))
        # A file with a later step is a damaged one that `load` skipped, and must not count as retained.
        paths = [path for path in self._list_newest_first() if path <= new_path]
        for path in paths[_RETAINED_CHECKPOINT_COUNT:]:
            path.unlink(missing_ok=True)

    def _list_newest_first(self) -> list[Path]:
        return sorted(self.directory.glob("checkpoint-*.safetensors"), reverse=True)


def _read_checkpoint(path: Path) -> TrainingState:
    remedy = "training resumes from an earlier step"
    tensors, raw_notes = read_tensors(path, remedy)
    notes = parse_notes(path, raw_notes, _CheckpointNotes, remedy)
    state = TrainingState(
        step=notes.step, position=notes.cursor, losses=notes.losses, validation_scores=notes.checks
    )
    for stored_name, tensor in tensors.items():
        prefix, _, name = stored_name.partition("/")
        if prefix not in _STATE_FIELD_BY_PREFIX:
            raise CorruptFileError(f"{path}: is damaged (unexpected tensor {stored_name!r}); {remedy}")
        getattr(state, _STATE_FIELD_BY_PREFIX[prefix])[name] = tensor
    return state
