"""The output of one system for the sentences of a treebank: a file's, a run's, or a run's for new text."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from data_store.formats.options import ReadOptions
from data_store.trees import Sentence
from evaluation.treebank.alignment import MissingSentenceError, has_same_letters
from evaluation.treebank.gold import GoldTreebank
from treequorum.api.inputs import File, Trees
from treequorum.api.tree_sources import find_run, list_seed_files, load_source, read_run_file

if TYPE_CHECKING:
    from evaluation.consensus.parse import Parse
    from trainer.runs.run import Run

logger = logging.getLogger(__name__)


class SystemOutput(NamedTuple):
    """A system's parses, which `GoldTreebank.match_sentences` pairs with the gold sentences.

    Attributes:
        trees: The constituency trees.
        dependencies: The parses whose heads, if they have any, are scored.
        seed_trees: The trees of each seed, if the system is a run. It may be iterated only once.
    """

    trees: Sequence[Sentence]
    dependencies: Sequence[Sentence]
    seed_trees: Iterable[Sequence[Sentence]] = ()


def load_system(
    source: Trees, gold: GoldTreebank, options: ReadOptions, encoder: File | None, device: str | None
) -> SystemOutput:
    """Return the stored trees of `source`. A run that lacks a sentence of `gold` parses them all."""
    run = _open_run_or_bundle(source)
    if run is None:
        trees = load_source(source, options)
        return SystemOutput(trees, trees)
    _warn_about_corrected_sentences(run, gold)
    is_bundle = not run.spans_path.exists() and not run.consensus_path.exists()
    if not is_bundle:
        trees = read_run_file(run, run.consensus_path)
        if _covers_treebank(trees, gold):
            seed_trees = (read_run_file(run, path) for path in list_seed_files(run))
            return SystemOutput(trees, _read_dependencies(run, trees, gold), seed_trees)
    return _parse_treebank(run, gold, encoder, device)


def _open_run_or_bundle(source: Trees) -> Run | None:
    """The suffix is tested first, so that scoring plain files does not import `trainer.runs`."""
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".zip":
        from trainer.runs.archive import open_run

        return open_run(source)
    return find_run(source)


def _covers_treebank(trees: Sequence[Sentence], gold: GoldTreebank) -> bool:
    """Equal sentence counts are not enough, although `gold` then pairs the sentences by position."""
    try:
        return all(map(has_same_letters, gold.sentences, gold.match_sentences(trees)))
    except MissingSentenceError:
        return False


def _read_dependencies(run: Run, trees: Sequence[Sentence], gold: GoldTreebank) -> Sequence[Sentence]:
    """Read consensus.jsonl, because consensus.conllu keeps any gold tags that the corpus had."""
    from trainer.runs.category_names import iter_named_consensus

    if not any(sentence.heads for sentence in gold.sentences):
        return trees
    return list(map(_convert_parse, iter_named_consensus(run), trees))


def _warn_about_corrected_sentences(run: Run, gold: GoldTreebank) -> None:
    if not run.is_refined:
        return
    from trainer.student.corrections import read_corrections

    corrected_words = {correction.words for correction in read_corrections(run)}
    overlap_count = sum(sentence.words in corrected_words for sentence in gold.sentences)
    if overlap_count:
        logger.warning(
            "%s: was refined on %d of the %d gold sentences, so these scores are not held-out scores",
            run.path,
            overlap_count,
            len(gold.sentences),
        )


def _parse_treebank(run: Run, gold: GoldTreebank, encoder: File | None, device: str | None) -> SystemOutput:
    """Parse the words of every gold sentence. The parser receives no annotation."""
    from treequorum.api.grammar import Grammar

    sentences = [sentence.words for sentence in gold.all_sentences if sentence.words]
    logger.info("%s: parsing the treebank's %s sentences", run.path, f"{len(sentences):,}")
    grammar = Grammar(run.bind_encoder_path(encoder), device)
    parses, *seed_parses = zip(*grammar.parse_with_seeds(sentences), strict=True)
    trees = _convert_parses(parses, gold)
    return SystemOutput(trees, trees, (_convert_parses(parses, gold) for parses in seed_parses))


def _convert_parses(parses: Iterable[Parse], gold: GoldTreebank) -> list[Sentence]:
    """Return one sentence for each of `gold.all_sentences`; `parses` lacks the empty ones."""
    remaining_parses = iter(parses)
    return [
        _convert_parse(next(remaining_parses), sentence) if sentence.words else sentence
        for sentence in gold.all_sentences
    ]


def _convert_parse(parse: Parse, location: Sentence) -> Sentence:
    """Return `parse` as a sentence that has only the path and the line of `location`."""
    conllu = parse.to_conllu() if parse.relations else None
    return Sentence(
        parse.tree.words, location.path, location.line, parse.tree, heads=parse.heads, conllu=conllu
    )
