"""Bundles: copies of a run that hold only what parsing needs."""

import filecmp
import os
import shutil
import tempfile
from pathlib import Path

from data_store.encoders.fitted import list_fitted_paths
from data_store.errors import TreequorumError
from data_store.io.atomic import check_writable
from data_store.output import check_outside_run
from trainer.runs.archive import ARCHIVE_SUFFIX, write_archive
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.run import Run


def write_bundle(run: Run, out: Path) -> None:
    """Copy the settings and the weights atomically to a new `.zip` file, or to a new or empty directory.

    If `out` already holds the same bundle, nothing changes.
    """
    run.check_readable()
    check_outside_run(out, run)
    relative_paths = [path.relative_to(run.path) for path in _list_bundle_files(run)]
    if out.suffix.lower() == ARCHIVE_SUFFIX and not out.is_dir():
        write_archive(run, relative_paths, out)
    else:
        _write_directory(run, relative_paths, out)


def _write_directory(run: Run, relative_paths: list[Path], output_directory: Path) -> None:
    destination = Path(os.path.realpath(output_directory))
    if destination.exists() and (not destination.is_dir() or any(destination.iterdir())):
        matches, _, _ = filecmp.cmpfiles(run.path, destination, relative_paths, shallow=False)
        if len(matches) == len(relative_paths) and not destination.samefile(run.path):
            return
        raise TreequorumError(f"{output_directory}: already exists; choose another --out")
    check_writable(destination)
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".") as temporary_directory:
        staging_directory = Path(temporary_directory, "bundle")
        for relative_path in relative_paths:
            (staging_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(run.path / relative_path, staging_directory / relative_path)
        if destination.exists():
            shutil.copymode(destination, staging_directory)
        staging_directory.replace(destination)


def _list_bundle_files(run: Run) -> list[Path]:
    """The bundle of a distilled run has only the student: neither the seeds nor an encoder's files."""
    seeds = read_ensemble_metadata(run).seeds
    paths = [run.manifest_path, run.statistics_path, run.ensemble_metadata_path, *run.list_parser_paths()]
    paths += filter(Path.exists, (run.config_path, run.category_names_path, run.metrics_path))
    if [derivation.command for derivation in run.manifest.derivations[-1:]] == ["distill"]:
        return paths
    paths += filter(Path.exists, (run.character_table_path, run.clusters_path))
    return [*paths, *list_fitted_paths(run.manifest.encoder, run), *map(run.get_model_path, seeds)]
