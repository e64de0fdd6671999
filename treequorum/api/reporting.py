"""`report`: write the report of a finished run, of newly parsed text, or of a tree file."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from data_store.errors import TreequorumError
from data_store.formats.corpus import read_trees
from data_store.formats.options import ReadOptions
from data_store.io.lines import strip_compression_suffix
from data_store.output import STANDARD_STREAM, check_output_path, write_lines
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from evaluation.metrics.agreement import compute_agreement
from evaluation.report.corpus_summary import summarize_corpus
from evaluation.report.page import ParserDetails, render_report
from evaluation.treebank.attachment import compute_attachment_scores
from evaluation.treebank.gold import GoldTreebank
from evaluation.treebank.scorecard import build_scorecard
from trainer.runs.archive import open_run
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.run import Run
from treequorum.api.arguments import (
    check_sentence_files,
    compare_with_defaults,
    list_run_inputs,
    reject_options,
)
from treequorum.api.grammar import ReadKeywords, load
from treequorum.api.inputs import File, Text
from treequorum.api.parse_sources import iter_parses, list_source_paths
from treequorum.api.results import describe_parser, evaluate_parses, write_results
from treequorum.api.stored_treebank import RunTreebank

_HTML_SUFFIXES = (".html", ".htm")


def report(
    run: File,
    gold: File | Iterable[File] = (),
    *,
    sentences: Text | None = None,
    out: File | None = None,
    gold_format: str | None = None,
    encoder: File | None = None,
    device: str | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Path:
    """Write an HTML report, and return its path. For a run alone, write its metrics.json again too.

    Args:
        run: A run, or a file of trees, such as the output of `parse`.
        gold: The files of a treebank for some of the sentences. A run keeps it for later reports.
        sentences: New text for `run` to parse, which the report then covers instead of the run's corpus.
        out: The `.html` file for the report of `sentences` or of a file; by default beside that file.
        gold_format: The format of `gold`, if it differs from `format`.
        encoder: See `load`.
        device: See `load`.
    """
    path = Path(run)
    gold_paths = [Path(gold)] if isinstance(gold, str | os.PathLike) else list(map(Path, gold))
    options = ReadOptions(**read_options)
    if not gold_paths:
        reject_options({"gold_format": gold_format is not None}, "without --gold")
    if sentences is None:
        reject_options({"encoder": encoder is not None, "device": device is not None}, "without TEXT")
        gold_options = replace(options, format=gold_format or options.format)
    else:
        gold_options = ReadOptions(options.encoding, gold_format)

    if sentences is None and path.is_dir():
        reject_options({"out": out is not None}, "on a run without TEXT; the report is in the run")
        if not gold_paths:
            reject_options(compare_with_defaults(read_options), "without --gold")
        finished_run = Run(path)
        read_ensemble_metadata(finished_run)  # Refuses any other directory before it gets a lock file.
        treebank = _read_treebank(gold_paths, gold_options)
        with finished_run.lock():
            write_results(finished_run, treebank)
        return finished_run.report_path

    input_paths = [path] if sentences is None else list_source_paths(sentences)
    out = _resolve_output_path(out, input_paths)
    check_output_path(out, [path, *input_paths, *gold_paths])
    treebank = _read_treebank(gold_paths, gold_options)
    if sentences is None:
        parses = iter_parses(path, options)
        details = ParserDetails(f"those in {path.name}", tree_caption="Input", has_seen_gold=True)
    else:
        check_output_path(out, list_run_inputs(path, encoder))
        grammar = load(path, encoder=encoder, device=device)
        parses = grammar.parse_lazily(check_sentence_files(sentences, out), **read_options)
        details = describe_parser(open_run(path))
    source_path = input_paths[0] if input_paths else out
    write_lines([_render_parses(parses, source_path, treebank, details)], out)
    return out


def _read_treebank(paths: Sequence[Path], options: ReadOptions) -> list[Sentence]:
    if not paths:
        return []
    treebank = read_trees(paths, options)
    GoldTreebank(treebank)  # Refuses a treebank with nothing to score.
    return treebank


def _resolve_output_path(out: File | None, input_paths: Sequence[Path]) -> Path:
    if out is None:
        if not input_paths or str(input_paths[0]) == STANDARD_STREAM:
            raise TreequorumError("a report of text that is not in a file needs --out FILE.html")
        return strip_compression_suffix(input_paths[0].absolute()).with_suffix(".report.html")
    if Path(out).suffix.lower() not in _HTML_SUFFIXES:
        raise TreequorumError(f"--out {out}: this command writes only .html files")
    return Path(out)


def _render_parses(
    parses: Iterable[Parse], path: Path, treebank: Sequence[Sentence], details: ParserDetails
) -> str:
    """Return the report of `parses`. They are streamed unless there is a treebank to compare them with."""
    parses = list(parses) if treebank else parses
    summary = summarize_corpus(parses)
    metrics: dict[str, Any] = {"agreement": compute_agreement(summary.support_counts)}
    evaluation = None
    if treebank:
        evaluation = evaluate_parses(parses, path, summary.sentence_count, RunTreebank(treebank))
    if evaluation:
        metrics |= build_scorecard(evaluation.gold, evaluation.gold.score(evaluation.consensus))
        metrics |= compute_attachment_scores(evaluation.gold, evaluation.consensus)
    return render_report(path.name, metrics, summary, evaluation, details)
