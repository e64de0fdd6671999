"""Write the metrics and the report of a finished run. No earlier stage sees gold trees.

Memory grows with the treebank, but not with the corpus: the run's tree files are streamed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from data_store.errors import CorruptFileError
from data_store.formats.brackets import read_labeled_brackets
from data_store.io.atomic import write_text
from data_store.io.garbage_collection import disable_gc
from data_store.io.json_files import write_json
from data_store.io.lines import read_lines
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from evaluation.metrics.agreement import compute_agreement
from evaluation.report.comparison import TreebankEvaluation, compare_with_treebank
from evaluation.report.corpus_summary import CorpusSummary, summarize_corpus
from evaluation.report.page import LearningCurve, ParserDetails, render_report
from evaluation.report.tensorboard_summary import write_tensorboard_summary
from evaluation.treebank.alignment import find_sentences
from evaluation.treebank.attachment import compute_attachment_scores
from evaluation.treebank.gold import GoldTreebank, NothingToScoreError
from evaluation.treebank.scorecard import build_scorecard
from trainer.config.loader import format_yaml
from trainer.runs.category_names import (
    CategoryNames,
    back_up_stale_names,
    iter_named_consensus,
    read_category_names,
    write_category_names,
)
from trainer.runs.ensemble_metadata import read_ensemble_metadata
from trainer.runs.progress import read_progress
from trainer.runs.run import FORMAT_VERSION, Run
from trainer.runs.tree_files import check_tree_file
from trainer.student.corrections import read_corrections
from trainer.student.cross_validation import read_cross_validation
from trainer.student.suggestions import write_suggestions
from treequorum.api.stored_treebank import RunTreebank, read_stored_treebank, write_stored_treebank
from treequorum.display.cross_validation import iter_score_lines
from treequorum.display.derivation import describe_derivation

Item = TypeVar("Item")


@disable_gc()
def write_results(
    run: Run, treebank: Sequence[Sentence] = (), corpus_indices: Sequence[int] | None = None
) -> None:
    """Write metrics.json, report.html and the TensorBoard summary, and any missing user-edited file.

    Args:
        run: A finished run. The caller holds its lock, which refuses a run with symbolic links.
        treebank: Annotated sentences to score against, which the run then keeps. If none of them has
            a tree, the run's stored treebank is used, if any.
        corpus_indices: The 0-based position of each `treebank` sentence in the corpus, if the
            annotation came with the corpus. The other sentences are counted as left out.
    """
    settings = run.manifest.settings
    seeds = read_ensemble_metadata(run).seeds
    back_up_stale_names(run)
    summary = summarize_corpus(iter_named_consensus(run))
    metrics: dict[str, Any] = {
        "seeds_asked_for": run.manifest.seeds,
        "seeds_in_consensus": seeds,
        "consensus": settings.parsing.consensus,
        "agreement": compute_agreement(summary.support_counts),
    }

    is_new_treebank = any(sentence.tree for sentence in treebank)
    run_treebank = (
        RunTreebank(treebank, corpus_indices)
        if is_new_treebank
        else read_stored_treebank(run, summary.sentence_count)
    )
    evaluation = None
    if run_treebank:
        parses = iter_named_consensus(run)
        held_out = _remove_corrected_sentences(run, run_treebank)
        evaluation = evaluate_parses(parses, run.consensus_path, summary.sentence_count, held_out)
    if run_treebank and evaluation:
        metrics |= _compute_scores(run, seeds, evaluation)
        if run_treebank.corpus_indices is not None:
            metrics["left_out"]["without_tree"] += summary.sentence_count - len(run_treebank.sentences)
        if run.is_refined:
            metrics["left_out"]["corrected"] = len(run_treebank.sentences) - len(held_out.sentences)
        if is_new_treebank:
            write_stored_treebank(run, run_treebank)
    write_json(run.metrics_path, FORMAT_VERSION, metrics)

    curves = [_read_learning_curve(run, seed) for seed in seeds]
    if not run.category_names_path.exists():
        _write_unnamed_categories(run, summary)
    suggestion_files = [path.name for path in write_suggestions(run)]
    details = replace(describe_parser(run), curves=curves, suggestion_files=suggestion_files)
    write_text(run.report_path, render_report(run.path.resolve().name, metrics, summary, evaluation, details))
    confusion_matrix = evaluation.comparison.phrases if evaluation else None
    write_tensorboard_summary(run.get_tensorboard_directory(), summary.first_parses, confusion_matrix)


def describe_parser(run: Run) -> ParserDetails:
    """Return what a report says about the parser of `run`."""
    seed_count = len(read_ensemble_metadata(run).seeds)
    cross_validation = read_cross_validation(run)
    return ParserDetails(
        description=describe_derivation(run)
        or f"the consensus of {seed_count} of {run.manifest.seeds} seeds",
        seed_count=None if run.is_refined or run.has_student else seed_count,
        has_seen_gold=any(derivation.command == "refine" for derivation in run.manifest.derivations),
        cross_validation="\n".join(iter_score_lines(cross_validation)) if cross_validation else "",
        settings_yaml=format_yaml(run.manifest.settings),
        named_categories=set(read_category_names(run).names.values()),
    )


def _remove_corrected_sentences(run: Run, treebank: RunTreebank) -> RunTreebank:
    """Return `treebank` without the sentences whose annotation a refined run has learned from."""
    corrected_words = {correction.words for correction in read_corrections(run)}
    kept = [
        index for index, sentence in enumerate(treebank.sentences) if sentence.words not in corrected_words
    ]
    indices = treebank.corpus_indices
    return RunTreebank(
        [treebank.sentences[index] for index in kept],
        None if indices is None else [indices[index] for index in kept],
    )


def _write_unnamed_categories(run: Run, summary: CorpusSummary) -> None:
    categories = sorted(summary.categories, key=lambda category: (category[:1], len(category), category))
    typical_words = {
        category: " | ".join(summary.categories[category].list_typical_words()) for category in categories
    }
    write_category_names(run, CategoryNames(typical_words=typical_words))


def evaluate_parses(
    parses: Iterable[Parse], path: Path, sentence_count: int, treebank: RunTreebank
) -> TreebankEvaluation | None:
    """Compare `treebank` with the `sentence_count` parses in `path`. Returns None if none can be scored."""
    if not treebank.sentences:
        return None
    try:
        gold = GoldTreebank(treebank.sentences)
    except NothingToScoreError:
        return None
    sentences = (
        Sentence(
            parse.tree.words,
            str(path),
            number,
            parse.tree,
            heads=parse.heads,
            conllu=parse.to_conllu() if parse.relations else None,
        )
        for number, parse in enumerate(parses, start=1)
    )
    if treebank.corpus_indices is not None:
        consensus = _select_items(sentences, treebank.corpus_indices)
    elif sentence_count <= len(treebank.sentences):
        consensus = list(sentences)  # `gold` matches these by position if the counts are equal.
    else:
        consensus = find_sentences(gold.sentences, sentences)
    return TreebankEvaluation(gold, consensus, compare_with_treebank(treebank.sentences, consensus))


def _compute_scores(run: Run, seeds: Sequence[int], evaluation: TreebankEvaluation) -> dict[str, Any]:
    """Score the consensus, the PIoC trees and each seed's trees against the treebank."""
    gold = evaluation.gold
    indices = [sentence.line - 1 for sentence in evaluation.consensus]
    pioc_counts = gold.score(_read_trees_at(run, run.pioc_path, indices))
    seed_counts = [gold.score(_read_trees_at(run, run.get_parses_path(seed), indices)) for seed in seeds]
    return {
        **build_scorecard(gold, gold.score(evaluation.consensus), seed_counts),
        **compute_attachment_scores(gold, evaluation.consensus),
        "pioc": pioc_counts.compute_metrics(),
        "word_categories": {
            "many_to_one": evaluation.comparison.many_to_one,
            "v_measure": evaluation.comparison.tag_v_measure,
        },
    }


def _read_trees_at(run: Run, path: Path, indices: Sequence[int]) -> list[Sentence]:
    """Parse only the trees at the 0-based `indices` in one of the run's tree files."""
    check_tree_file(run, path)
    lines = _select_items(read_lines(path), indices)
    sentences = list(read_labeled_brackets(lines, f"{path} (among the scored lines)"))
    if len(sentences) != len(indices):
        raise CorruptFileError(f"{path}: is damaged (it does not have one tree per line)")
    return [
        Sentence(sentence.words, str(path), index + 1, sentence.tree)
        for sentence, index in zip(sentences, indices, strict=True)
    ]


def _select_items(items: Iterable[Item], indices: Sequence[int]) -> list[Item]:
    """Return the item at each of `indices`, without storing the other items."""
    index_set = set(indices)
    indexed_items = enumerate(islice(items, max(indices) + 1))
    selected_items = {index: item for index, item in indexed_items if index in index_set}
    return [selected_items[index] for index in indices]


def _read_learning_curve(run: Run, seed: int) -> LearningCurve:
    progress = read_progress(run, seed)
    model_name = run.manifest.settings.get_seed_settings(seed).model
    return LearningCurve(f"seed {seed}, {model_name}", progress.losses)
