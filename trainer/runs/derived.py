"""Derived runs, which `refine` and `distill` write: a copy of a run with another parser and its trees."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from data_store.errors import TreequorumError
from data_store.io.atomic import check_writable, write_atomically
from evaluation.consensus.parse import Parse
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.run import Derivation, Run
from trainer.runs.tree_files import check_tree_file

_LINKED_SUFFIXES = (".h5", ".safetensors")  # Large, and never modified in place.


def check_derivable(source: Run, out: Path) -> None:
    """Raise `TreequorumError` unless `source` is a finished run with trees, and `out` is new or empty."""
    read_ensemble_metadata(source)
    check_tree_file(source, source.spans_path)
    if out.resolve().is_relative_to(source.path.resolve()):
        raise TreequorumError(
            f"{out}: is inside the run {source.path}, which is an input; choose another --out"
        )
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise TreequorumError(f"{out}: already exists; choose another --out")
    check_writable(out)


@contextmanager
def create_derived_run(source: Run, out: Path, derivation: Derivation, *, keep_store: bool) -> Iterator[Run]:
    """Yield a copy of `source` in a hidden directory, which becomes `out` if the block succeeds.

    The copy has neither the source's refinement nor its report and metrics. The caller adds the new
    parser and calls `write_consensus`, and after the block writes the report.

    Args:
        keep_store: Whether the copy gets the corpus's vectors, as hard links where possible.
    """
    check_derivable(source, out)
    destination = out.resolve()
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".") as temporary_directory:
        run = Run(Path(temporary_directory, destination.name))
        for path in _list_inherited_files(source):
            _copy_file(path, run.path / path.relative_to(source.path))
        store = ""
        if keep_store and source.manifest.store and source.store_path.is_dir():
            store_path = run.stores_directory / source.store_path.resolve().name
            for shard in source.store.shards:
                if shard.path.is_file():
                    _copy_file(shard.path, store_path / shard.path.name)
            for path in (source.store.text_path, source.store_path / "manifest.json"):
                _copy_file(path, store_path / path.name)
            store = str(store_path.relative_to(run.path))
        derivations = (*source.manifest.derivations, derivation)
        yield run.write_manifest(replace(source.manifest, store=store, derivations=derivations))
        run.path.replace(destination)


def write_consensus(run: Run, parses: Iterable[Parse]) -> None:
    """Replace the run's consensus files with `parses`, one for each sentence of its corpus."""
    with ExitStack() as stack:
        files = {}
        for path in (run.consensus_path, run.spans_path, run.get_dependencies_path()):
            temporary_path = stack.enter_context(write_atomically(path))
            files[path] = stack.enter_context(temporary_path.open("w", encoding="utf-8"))
        has_heads = True
        for number, parse in enumerate(parses, start=1):
            parse = replace(parse, identifier=parse.identifier or str(number))
            print(parse, file=files[run.consensus_path])
            print(parse.to_json(), file=files[run.spans_path])
            has_heads = has_heads and parse.heads is not None
            if has_heads:
                print(parse.to_conllu(), file=files[run.get_dependencies_path()])
    if not has_heads:
        run.get_dependencies_path().unlink()


def _list_inherited_files(source: Run) -> list[Path]:
    excluded_paths = [
        source.lock_path,
        source.log_path,
        source.report_path,
        source.metrics_path,
        source.stores_directory,
        source.parts_directory,
        source.rendezvous_directory,
        source.stages_directory,
        source.refinement_directory,
        source.get_tensorboard_directory().parent,
    ]
    return [
        path
        for path in source.list_files()
        if not path.name.startswith("checkpoint-") and not any(map(path.is_relative_to, excluded_paths))
    ]


def _copy_file(path: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix in _LINKED_SUFFIXES:
        try:
            os.link(path.resolve(), destination)
            return
        except OSError:
            pass  # The paths are on different file systems, or on one without hard links.
    shutil.copyfile(path, destination)
