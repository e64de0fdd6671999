"""Load the trees that `evaluate` and `aggregate` are given: a run, a run's own file, or any other trees."""

from __future__ import annotations

import logging
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from data_store.formats.brackets import read_labeled_brackets
from data_store.formats.dependencies import read_dependencies
from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.io.lines import read_lines
from data_store.run_directory import RunDirectory
from data_store.trees import Sentence
from treequorum.api.inputs import Trees, load_trees

if TYPE_CHECKING:
    from trainer.runs.run import Run

logger = logging.getLogger(__name__)

# trainer.runs is imported inside functions, so that scoring plain files does not load pydantic and h5py.


def find_run(trees: Trees) -> Run | None:
    """Return the finished run whose directory `trees` names, or None if it does not name a run."""
    if not isinstance(trees, str | os.PathLike) or not RunDirectory(Path(trees)).exists:
        return None
    from trainer.runs.ensemble_metadata import read_ensemble_metadata
    from trainer.runs.run import Run

    run = Run(Path(trees))
    read_ensemble_metadata(run)  # Refuses an unfinished run.
    return run


def load_source(trees: Trees, options: ReadOptions) -> list[Sentence]:
    """Return a run's consensus, or else the given trees. `options` never apply to a run's own files."""
    items = [Path(trees)] if isinstance(trees, str | os.PathLike) else trees
    if isinstance(items, list | tuple) and all(isinstance(item, Path) for item in items):
        run_files = {path: _find_run_file(path) for path in items}
        if any(run_files.values()):
            sentences = []
            for path in items:
                run_file = run_files[path]
                sentences += read_run_file(*run_file) if run_file else load_trees(path, options)
            return sentences
    return load_trees(items, options)


def read_run_file(run: Run, path: Path) -> list[Sentence]:
    """Read a tree or CoNLL-U file that `run` wrote, with any category names. A damaged file is refused."""
    from trainer.runs.category_names import read_category_names
    from trainer.runs.tree_files import check_tree_file

    check_tree_file(run, path)
    reader = read_dependencies if path.suffix == ".conllu" else read_labeled_brackets
    sentences = list(reader(read_lines(path), str(path)))
    if path not in (run.consensus_path, run.pioc_path):
        return sentences
    names = read_category_names(run)
    return [replace(sentence, tree=names.rename_tree(sentence.require_tree())) for sentence in sentences]


def list_seed_files(run: Run) -> list[Path]:
    """Return the tree file of each seed in the consensus of `run`."""
    from trainer.runs.ensemble_metadata import read_ensemble_metadata

    return [run.get_parses_path(seed) for seed in read_ensemble_metadata(run).seeds]


def warn_if_options_unused(options: ReadOptions) -> None:
    """Report `--encoding` and `--format` on a command that reads nothing but runs."""
    if options != DEFAULT_READ_OPTIONS:
        logger.warning("--encoding and --format have no effect: a run's files are always UTF-8 trees")


def _find_run_file(path: Path) -> tuple[Run, Path] | None:
    """Return the finished run and its file that `path` names; a run's directory names its consensus."""
    run = find_run(path)
    if run is not None:
        return run, run.consensus_path
    for parent in path.absolute().parents[:2]:
        directory = RunDirectory(parent)
        is_finished_run = directory.exists and directory.ensemble_metadata_path.exists()
        run = find_run(parent) if is_finished_run else None
        if run is not None and path.absolute() in _list_tree_files(run):
            return run, path.absolute()
    return None


def _list_tree_files(run: Run) -> list[Path]:
    from trainer.runs.ensemble_metadata import read_ensemble_metadata

    dependency_files = map(run.get_dependencies_path, [None, *read_ensemble_metadata(run).seeds])
    return [run.consensus_path, run.pioc_path, *list_seed_files(run), *dependency_files]
