"""`sweep`: a run for each combination of settings, on one Ray cluster, and a table of their scores."""

import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from itertools import product
from pathlib import Path
from typing import IO, Any
from urllib.parse import quote

from cluster.job import Job
from cluster.launch import launch_job
from data_store.embeddings.spool import compute_digest
from data_store.errors import TreequorumError
from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.io.atomic import write_text
from data_store.run_directory import RunDirectory
from data_store.trees import Sentence
from evaluation.treebank.gold import GoldTreebank
from trainer.config.loader import resolve_settings
from trainer.config.schema import Settings
from trainer.config.sources import expand_keys
from trainer.pipeline.options import ExecutionOptions
from trainer.pipeline.sweep import create_sweep_stages
from trainer.runs.run import Run
from treequorum.api.induction import RunRequest, open_prepared_run
from treequorum.api.inputs import File, Text, Trees, iter_sentences
from treequorum.api.scoring import score_system
from treequorum.api.systems import load_system
from treequorum.api.table_output import write_table
from treequorum.api.tree_sources import load_source
from treequorum.display.progress import ProgressDisplay

MAX_RUN_COUNT = 200  # Each run keeps its lock and a temporary file open.
_MAX_DIRECTORY_NAME_LENGTH = 100


def sweep(
    sentences: Text,
    out: File,
    vary: Mapping[str, Sequence[Any]],
    *,
    gold: Trees | None = None,
    convention: str = "jin",
    seeds: int | None = None,
    dev: Text | None = None,
    config: File | None = None,
    store: File | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    gold_format: str | None = None,
    text_column: str | None = None,
    tokenize: bool = False,
    raw: bool = False,
    address: str | None = None,
    device: str | None = None,
    worker_timeout: float | None = None,
    **settings: Any,
) -> dict[str, dict[str, Any]]:
    """Induce a run in `out` for each combination of the values in `vary`, and score them all.

    The other keywords are those of `induce` and `evaluate`. Repeating a call resumes it.

    Args:
        sentences: The corpus, which the runs embed once for each encoder.
        out: The directory for the runs, results.json and results.csv.
        vary: The values of each setting, such as `{"categories": [15, 30]}`.
        gold: The treebank to score against. By default, the annotation of `sentences`.

    Returns:
        What `evaluate` returns for each run, under a name such as `categories=15`.
    """
    settings_by_name = _resolve_combinations(vary, config, settings)
    options = ExecutionOptions(address, device=device, worker_timeout=worker_timeout)
    read_options = ReadOptions(encoding, format, text_column, tokenize, raw)
    directory = RunDirectory(Path(out).absolute())
    _check_sweep_directory(directory)
    corpus = list(iter_sentences(sentences, read_options))
    held_out = list(iter_sentences(dev, read_options)) if dev else []
    treebank = GoldTreebank(_read_gold(gold, corpus, ReadOptions(encoding, gold_format)), convention)

    request = RunRequest(config, settings, seeds, store or directory.stores_directory, options)
    with directory.lock() as lock_file:
        runs = {}
        with ExitStack() as stack:
            for name, run_settings in settings_by_name.items():
                path = directory.path / _format_directory_name(name)
                runs[name], _ = stack.enter_context(
                    open_prepared_run(path, corpus, held_out, run_settings, request)
                )
            _launch_runs(list(runs.values()), options, directory.path, lock_file)
        scorecards = {
            name: score_system(treebank, load_system(run.path, treebank, DEFAULT_READ_OPTIONS, None, device))
            for name, run in runs.items()
        }
        write_text(directory.path / "results.json", json.dumps(scorecards, indent=1) + "\n")
        write_table(scorecards, directory.path / "results.csv", "csv")
    return scorecards


def _resolve_combinations(
    vary: Mapping[str, Sequence[Any]], config: File | None, changes: Mapping[str, Any]
) -> dict[str, Settings]:
    """Validate the settings of every combination before any work starts."""
    if not vary:
        raise TreequorumError("--vary: give at least one setting, as in --vary categories=15,30")
    fixed_values = expand_keys(changes)
    given_keys = set(fixed_values)
    for key, values in vary.items():
        if isinstance(values, str) or not isinstance(values, Sequence) or not values:
            raise TreequorumError(f"--vary {key}: expected a list of values, not {values!r}")
        (full_key,) = expand_keys({key: None})
        if full_key in given_keys:
            raise TreequorumError(f"--vary {key}: setting {full_key} is given twice")
        given_keys.add(full_key)
    run_count = math.prod(map(len, vary.values()))
    if run_count > MAX_RUN_COUNT:
        raise TreequorumError(f"--vary: gives {run_count:,} combinations, and the limit is {MAX_RUN_COUNT}")

    settings_by_name = {}
    for values in product(*vary.values()):
        combination = dict(zip(vary, values, strict=True))
        name = " ".join(f"{key}={_format_value(value)}" for key, value in combination.items())
        settings_by_name[name] = resolve_settings(config, fixed_values | expand_keys(combination))
    return settings_by_name


def _format_value(value: Any) -> str:
    return os.fspath(value) if isinstance(value, str | os.PathLike) else json.dumps(value)


def _format_directory_name(name: str) -> str:
    """Percent-encode `name`, so that a value that is a path stays one component."""
    encoded_name = quote(name.replace(" ", ","), safe="=,")
    if len(encoded_name) <= _MAX_DIRECTORY_NAME_LENGTH:
        return encoded_name
    return f"{encoded_name[:_MAX_DIRECTORY_NAME_LENGTH]}-{compute_digest(name.encode())}"


def _check_sweep_directory(directory: RunDirectory) -> None:
    is_occupied = directory.path.exists() and (not directory.path.is_dir() or any(directory.path.iterdir()))
    if directory.exists or (is_occupied and not directory.lock_path.exists()):
        raise TreequorumError(f"{directory.path}: holds other files and is not a sweep; choose another --out")


def _read_gold(gold: Trees | None, corpus: list[Sentence], options: ReadOptions) -> list[Sentence]:
    if gold is not None:
        return load_source(gold, options)
    if not any(sentence.tree for sentence in corpus):
        raise TreequorumError("the corpus has no trees to score against; name a treebank with --gold")
    return corpus


def _launch_runs(runs: Sequence[Run], options: ExecutionOptions, directory: Path, lock_file: IO[str]) -> None:
    job = Job(
        stages=create_sweep_stages(runs, options),
        options=options,
        directory=directory,
        worker_count=1,
        requested_worker_count=sum(run.manifest.seeds for run in runs),
        home=Path.home(),
    )
    with ProgressDisplay(runs[0]) as display:
        launch_job(job, lock_file, display.update)
