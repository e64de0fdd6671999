"""Every path in a run directory, and the directory's lock. docs/formats.md describes the files.

A run may come from someone else. Treequorum creates only regular files and directories in a run, so
`lock` and `check_readable` refuse anything else, and no other code needs to test for symbolic links.
"""

import fcntl
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from data_store.errors import TreequorumError
from data_store.io.atomic import is_partial_file

_LOCK_TIMEOUT_SECONDS = 5  # The workers of a killed command hold the lock until they exit.
_SEED_DIRECTORY_PATTERN = re.compile(r"seed-\d+")


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @property
    def manifest_path(self) -> Path:
        return self.path / "run.json"

    @property
    def config_path(self) -> Path:
        return self.path / "config.yaml"

    @property
    def statistics_path(self) -> Path:
        return self.path / "corpus.json"

    @property
    def ensemble_metadata_path(self) -> Path:
        return self.path / "outcome.json"

    @property
    def clusters_path(self) -> Path:
        """The parameters that assign word and phrase categories, if the run clusters its vectors."""
        return self.path / "categories.safetensors"

    @property
    def treebank_path(self) -> Path:
        return self.path / "treebank.json"

    @property
    def sources_path(self) -> Path:
        return self.path / "sources.jsonl"

    @property
    def character_table_path(self) -> Path:
        return self.path / "characters.h5"

    @property
    def encoder_directory(self) -> Path:
        """The files that fit the encoder to the corpus. run.json lists them."""
        return self.path / "encoder"

    @property
    def student_model_path(self) -> Path:
        return self.path / "student.safetensors"

    @property
    def distillation_directory(self) -> Path:
        """The student whose span marginals are averaged with the seeds'."""
        return self.path / "distillation"

    @property
    def refinement_directory(self) -> Path:
        return self.path / "refinement"

    @property
    def refined_model_path(self) -> Path:
        return self.refinement_directory / "model.safetensors"

    @property
    def corrections_path(self) -> Path:
        return self.refinement_directory / "corrections.json"

    @property
    def cross_validation_path(self) -> Path:
        return self.refinement_directory / "cross_validation.json"

    @property
    def consensus_path(self) -> Path:
        return self.path / "consensus.trees"

    @property
    def spans_path(self) -> Path:
        return self.path / "consensus.jsonl"

    @property
    def pioc_path(self) -> Path:
        return self.path / "pioc.trees"

    @property
    def metrics_path(self) -> Path:
        return self.path / "metrics.json"

    @property
    def category_names_path(self) -> Path:
        return self.path / "category_names.txt"

    @property
    def report_path(self) -> Path:
        return self.path / "report.html"

    @property
    def log_path(self) -> Path:
        return self.path / "driver.log"

    @property
    def lock_path(self) -> Path:
        return self.path / ".lock"

    @property
    def stores_directory(self) -> Path:
        """The parent of the run's embedding stores, unless `--store` names another."""
        return self.path / "store"

    @property
    def parts_directory(self) -> Path:
        """Parses of single shards, kept until they are joined."""
        return self.path / ".parts"

    @property
    def rendezvous_directory(self) -> Path:
        """Files through which the ranks of a process group find each other."""
        return self.path / ".groups"

    @property
    def stages_directory(self) -> Path:
        return self.path / "stages"

    def get_stage_directory(self, name: str) -> Path:
        """Return the directory for the checkpoints and outputs of the pipeline stage `name`."""
        return self.stages_directory / name

    def get_stage_progress_path(self, name: str) -> Path:
        """Return the progress file of the stage `name`, if that trains a single network."""
        return self.get_stage_directory(name) / "progress.json"

    def get_seed_directory(self, seed: int) -> Path:
        return self.path / f"seed-{seed:02}"

    def get_model_path(self, seed: int) -> Path:
        return self.get_seed_directory(seed) / "model.safetensors"

    def get_parses_path(self, seed: int) -> Path:
        return self.get_seed_directory(seed) / "parses.trees"

    def get_progress_path(self, seed: int) -> Path:
        return self.get_seed_directory(seed) / "progress.json"

    def get_dependencies_path(self, seed: int | None = None) -> Path:
        """Return the CoNLL-U file of `seed`, or of the consensus if `seed` is None."""
        return (self.consensus_path if seed is None else self.get_parses_path(seed)).with_suffix(".conllu")

    def get_tensorboard_directory(self, seed: int | None = None) -> Path:
        """Return the event directory of `seed`, or of the consensus if `seed` is None."""
        return self.path / "tensorboard" / ("consensus" if seed is None else f"seed-{seed:02}")

    @property
    def exists(self) -> bool:
        return self.manifest_path.is_file()

    @property
    def has_trained(self) -> bool:
        """Whether any seed has a checkpoint or a model."""
        return any(self.path.glob("seed-*/*.safetensors"))

    @property
    def has_embedded(self) -> bool:
        """Whether the corpus has been embedded, after which the encoder must not change."""
        return self.statistics_path.exists() or self.has_trained

    def clear_cached_records(self) -> None:
        """Make a subclass read its cached properties from the disk again."""
        for name in vars(self).keys() - {"path"}:
            del vars(self)[name]

    def list_files(self) -> list[Path]:
        """Return the files that belong to the run, without other files that a user put in its directory."""
        return [path for path, mode in _walk_entries(self._list_reserved_paths()) if not stat.S_ISDIR(mode)]

    def is_reserved(self, path: Path) -> bool:
        """Return whether `path`, after resolving symbolic links, belongs to the run."""
        resolved_path = Path(os.path.realpath(path))
        run_path = self.path.resolve()
        return any(
            resolved_path.is_relative_to(run_path / entry.name) for entry in self._list_reserved_paths()
        )

    def check_readable(self, paths: Iterable[Path] | None = None) -> None:
        """Raise if reading could block on a special file or follow a symbolic link out of the run.

        Args:
            paths: The files and directories to check; by default, all that a read-only command opens.
        """
        for path, mode in _walk_entries(self._list_result_paths() if paths is None else paths):
            if not (stat.S_ISLNK(mode) and _is_hub_cache_link(path, self.path)):
                _check_file_type(path, mode)

    @contextmanager
    def lock(self) -> Iterator[IO[str]]:
        """Lock the run for writing, and delete the temporary files of killed writers.

        The lock lasts while any process has the yielded file open.

        Raises:
            TreequorumError: If the run contains a symbolic link or special file, or is already locked.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        for path, mode in _walk_entries(self.path.iterdir()):
            _check_file_type(path, mode)
        with self.lock_path.open("a") as lock_file:
            deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
            while not _try_lock(lock_file, fcntl.LOCK_EX):
                if time.monotonic() > deadline:
                    raise TreequorumError(f"{self.path}: another command is working on this run")
                time.sleep(0.1)
            for path, mode in _walk_entries(self.path.iterdir()):
                if stat.S_ISREG(mode) and is_partial_file(path):
                    path.unlink()
            yield lock_file

    @property
    def is_locked(self) -> bool:
        self.check_readable([self.lock_path])
        if not self.lock_path.exists():
            return False
        with self.lock_path.open() as lock_file:
            return not _try_lock(lock_file, fcntl.LOCK_SH)

    def _list_reserved_paths(self) -> list[Path]:
        """Return the top-level files and directories that belong to the run, existing or not."""
        return [
            *self._list_result_paths(),
            self.report_path,
            self.log_path,
            self.stores_directory,
            self.parts_directory,
            self.rendezvous_directory,
            self.stages_directory,
            self.get_tensorboard_directory().parent,
        ]

    def _list_result_paths(self) -> list[Path]:
        """Return the top-level files and directories that read-only commands open."""
        seed_directories = [
            path for path in self.path.glob("seed-*") if _SEED_DIRECTORY_PATTERN.fullmatch(path.name)
        ]
        return [
            self.manifest_path,
            self.config_path,
            self.statistics_path,
            self.ensemble_metadata_path,
            self.clusters_path,
            self.treebank_path,
            self.sources_path,
            self.character_table_path,
            self.encoder_directory,
            self.consensus_path,
            self.spans_path,
            self.get_dependencies_path(),
            self.pioc_path,
            self.metrics_path,
            self.student_model_path,
            self.distillation_directory,
            self.refinement_directory,
            self.category_names_path,
            self.lock_path,
            *seed_directories,
        ]


def _walk_entries(roots: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    """Yield each existing path in or below `roots` with its `st_mode`, without following symbolic links."""
    pending_paths = list(roots)
    while pending_paths:
        path = pending_paths.pop()
        try:
            mode = path.lstat().st_mode
        except FileNotFoundError:
            continue
        yield path, mode
        if stat.S_ISDIR(mode):
            with suppress(FileNotFoundError):  # A running command may delete the directory.
                pending_paths.extend(path.iterdir())


def _check_file_type(path: Path, mode: int) -> None:
    if stat.S_ISREG(mode) or stat.S_ISDIR(mode):
        return
    file_type = "symbolic link" if stat.S_ISLNK(mode) else "FIFO, socket or device"
    raise TreequorumError(
        f"{path}: is a {file_type}, which a run must not contain; "
        "delete it, or replace it with a regular file or directory"
    )


def _is_hub_cache_link(link: Path, run_path: Path) -> bool:
    """Return whether `link` leads from a snapshot in a Hugging Face cache to a blob of the same cache.

    The layout is CACHE/REPOSITORY/snapshots/REVISION/..., with blobs in CACHE/REPOSITORY/blobs or,
    when repositories share them, below CACHE/blobs.
    """
    target = Path(os.path.realpath(link))
    repositories = [parent.parent for parent in run_path.resolve().parents if parent.name == "snapshots"]
    return target.is_file() and any(
        target.is_relative_to(directory / "blobs")
        for repository in repositories
        for directory in (repository, repository.parent)
    )


def _try_lock(lock_file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(lock_file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
