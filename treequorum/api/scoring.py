"""Score trees against a treebank, and merge parsers' trees. On files, neither needs torch or Ray."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from data_store.errors import TreequorumError
from data_store.formats.options import DEFAULT_READ_OPTIONS, ReadOptions
from data_store.io.garbage_collection import disable_gc
from data_store.output import check_output_path
from data_store.trees import Sentence, Tree
from data_store.trees.projection import complete_tree
from evaluation.metrics.brackets import BracketCounts
from evaluation.treebank.attachment import compute_attachment_scores
from evaluation.treebank.gold import GoldTreebank
from evaluation.treebank.scorecard import build_scorecard
from treequorum.api.inputs import File, Trees
from treequorum.api.systems import SystemOutput, load_system
from treequorum.api.table_output import select_table_format, write_table
from treequorum.api.tree_sources import (
    find_run,
    list_seed_files,
    load_source,
    read_run_file,
    warn_if_options_unused,
)

METHODS = ("pioc", "tree-average", "posterior-average")


@disable_gc()
def evaluate(
    predicted: Trees | Mapping[str, Trees],
    gold: Trees,
    *,
    convention: str = "jin",
    max_length: int | None = None,
    against: Trees | None = None,
    encoding: str = "utf-8",
    format: str | None = None,
    gold_format: str | None = None,
    encoder: File | None = None,
    device: str | None = None,
    out: File | None = None,
    table: str | None = None,
    by_label: bool = False,
) -> dict[str, Any]:
    """Score parses against a treebank, beside the branching baselines.

    Args:
        predicted: A tree file, a list of trees, or a run or bundle, whose seeds are then scored too. A run
            parses the words of `gold` unless its corpus has them. A dictionary names several systems.
        gold: The treebank: a file of trees or dependencies, or a list of `Path`s or trees.
        convention: Which words and spans count: `jin`, `kim` or `evalb`.
        max_length: Score only sentences up to this length. By default 40 for dependencies, else any.
        against: A second parser's trees, for a paired comparison.
        encoding: The encoding of the files, except a run's own.
        format: The format of the files, except a run's own. Detected by default.
        gold_format: The format of `gold`, if it differs from `format`.
        encoder: The current path of a run's vector file or model directory, if it has moved.
        device: `cpu` or `cuda`, for a run that parses.
        out: Also write a table with a row for each system to this file, or to `-` for standard output.
        table: `markdown`, `csv`, `tsv` or `latex`. By default the suffix of `out` decides.
        by_label: Whether the table's columns are the recall of each gold label.

    Returns:
        Recall, precision, F1 and more, in percent. docs/scoring.md lists the keys. For a dictionary
        of systems, those scores under each system's name.
    """
    if isinstance(predicted, Mapping):
        systems = dict(predicted)
    else:
        systems = {
            os.fspath(predicted) if isinstance(predicted, str | os.PathLike) else "predicted": predicted
        }
    if not systems:
        raise TreequorumError("no trees were given")
    if out is None and (table or by_label):
        raise TreequorumError("table and by_label need out, which may be - for standard output")
    if out is not None:
        table = select_table_format(Path(out), table)
        check_output_path(Path(out), _list_paths([*systems.values(), gold, against]))
    options = ReadOptions(encoding=encoding, format=format)
    gold_sentences = load_source(gold, replace(options, format=gold_format or format))
    treebank = GoldTreebank(gold_sentences, convention, max_length)

    load = partial(load_system, gold=treebank, options=options, encoder=encoder, device=device)
    rival_counts = None if against is None else treebank.score(load(against).trees)
    scorecards = {
        name: score_system(treebank, load(source), rival_counts) for name, source in systems.items()
    }
    if out is not None and table is not None:
        write_table(scorecards, Path(out), table, by_label)
    return scorecards if isinstance(predicted, Mapping) else next(iter(scorecards.values()))


def score_system(
    treebank: GoldTreebank, output: SystemOutput, rival_counts: BracketCounts | None = None
) -> dict[str, Any]:
    """Return the scorecard of one system."""
    counts = treebank.score(output.trees)
    scorecard = build_scorecard(treebank, counts, list(map(treebank.score, output.seed_trees)), rival_counts)
    return scorecard | compute_attachment_scores(treebank, output.dependencies)


def _list_paths(sources: list[Trees | None]) -> list[Path]:
    """Return the files and directories that `sources` name, without consuming an iterator."""
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    lists = [source for source in sources if isinstance(source, list | tuple)]
    return paths + [Path(item) for items in lists for item in items if isinstance(item, os.PathLike)]


@disable_gc()
def aggregate(
    members: Iterable[Trees],
    *,
    method: str | None = None,
    flatten: bool = False,
    encoding: str = "utf-8",
    format: str | None = None,
) -> list[Tree]:
    """Merge several parses of the same sentences into one tree for each sentence.

    Args:
        members: Tree files, lists of trees, or runs' directories. A run stands for all its seeds.
        method: One of `METHODS`. By default `pioc`, but a single run gives its stored consensus.
        flatten: Whether `pioc` leaves ambiguous spans of three or four words flat.
        encoding: The encoding of the files, except a run's own.
        format: The format of the files, except a run's own. Detected by default.
    """
    from evaluation.consensus.tree_files import merge_parses, merge_scanned_files

    if method not in (None, *METHODS):
        raise TreequorumError(f"unknown method {method!r}; choose from {', '.join(METHODS)}")
    if flatten and method not in (None, "pioc"):
        raise TreequorumError(f"--flatten applies only to --method pioc, not to {method}")
    sources: list[Trees] = [members] if isinstance(members, str | os.PathLike) else list(members)
    if not sources:
        raise TreequorumError("no trees were given")
    options = ReadOptions(encoding=encoding, format=format)
    if all(map(find_run, sources)):
        warn_if_options_unused(options)

    if len(sources) == 1 and not flatten:
        stored_trees = _read_stored_consensus(sources[0], method)
        if stored_trees is not None:
            return stored_trees
    if method == "posterior-average":
        raise TreequorumError(
            "posterior-average needs one run that was made with it; trees carry no posteriors"
        )
    if options == DEFAULT_READ_OPTIONS and all(isinstance(member, str | os.PathLike) for member in sources):
        paths = [path for member in sources for path in _list_member_files(member)]
        trees = merge_scanned_files(paths, method or "pioc", flatten)
        if trees is not None:
            return trees
    parses = [sentences for member in sources for sentences in _load_member(member, options)]
    return merge_parses(parses, method or "pioc", flatten)


def _read_stored_consensus(member: Trees, method: str | None) -> list[Tree] | None:
    """Return the trees that a run has already merged by `method`, or None if there are none."""
    run = find_run(member)
    if run is None:
        return None
    if method in (None, run.manifest.settings.parsing.consensus):
        path = run.consensus_path
    elif method == "pioc":
        path = run.pioc_path
    else:
        return None
    return [sentence.require_tree() for sentence in read_run_file(run, path)]


def _list_member_files(member: Any) -> list[Path]:
    run = find_run(member)
    return [Path(member)] if run is None else list_seed_files(run)


def _load_member(member: Trees, options: ReadOptions) -> list[list[Sentence]]:
    """Return the parses of each seed of a run, or those of one parser."""
    run = find_run(member)
    if run is not None:
        return [read_run_file(run, path) for path in list_seed_files(run)]
    if isinstance(member, str | os.PathLike) and Path(member).is_dir():
        raise TreequorumError(f"{member}: is not a run (it has no run.json); name the tree files to merge")
    parses = load_source(member, options)
    return [[replace(parse, tree=complete_tree(parse)) if parse.heads else parse for parse in parses]]
