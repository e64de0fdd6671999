"""`refine`: learn from corrected sentences. This is the only place where annotation trains a model."""

import logging
import shutil
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from data_store.encoders.registry import PRECOMPUTED, release_encoders
from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from trainer.runs.archive import open_run
from trainer.runs.derived import check_derivable, create_derived_run, write_consensus
from trainer.runs.run import Derivation, Run
from trainer.runs.sources import iter_with_sources
from trainer.runs.tree_files import iter_consensus
from trainer.student.corrections import Correction, read_corrections, write_corrections
from trainer.student.cross_validation import CrossValidation, score_parses, write_cross_validation
from trainer.student.reading import read_treebank
from trainer.student.suggestions import write_suggestions
from treequorum.api.grammar import Grammar, ReadKeywords
from treequorum.api.inputs import File, Trees, load_trees
from treequorum.api.results import write_results

# These modules import torch, which checking the input does not need.
if TYPE_CHECKING:
    from trainer.student.corpus import RunCorpus
    from trainer.student.examples import Example
    from trainer.student.network import StudentNetwork
    from trainer.student.refinement import Refiner

logger = logging.getLogger(__name__)

_MAX_CONFIRMED_SENTENCES = 20


def refine(
    run: File,
    treebank: Trees,
    out: File,
    *,
    partial: bool = False,
    encoder: File | None = None,
    device: str | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Grammar:
    """Learn from the corrected sentences in `treebank`, and write a new run. `run` is not changed.

    The result's `cross_validation` has its scores. If `run` is itself refined, its corrections are kept,
    except those of sentences that `treebank` corrects again.

    Args:
        run: A finished run.
        treebank: Bracketed trees or CoNLL-U: a file, or a list of `Path`s or of trees.
        out: The new run's directory.
        partial: Whether every bracketed tree may lack phrases.
        encoder: See `load`.
        device: See `load`.
    """
    source = open_run(Path(run).absolute()).bind_encoder_path(encoder)
    out = Path(out).absolute()
    check_derivable(source, out)
    sentences = load_trees(treebank, ReadOptions(**read_options))
    corrections = _merge_corrections(read_corrections(source), sentences, partial)

    from data_store.devices import resolve_device
    from trainer.student.corpus import RunCorpus
    from trainer.student.model_io import save_network
    from trainer.student.refinement import SELF_TRAINING_WORDS, Refiner

    torch_device = resolve_device(device)
    release_encoders()  # A cached encoder may belong to an earlier run at the same path.
    corpus = RunCorpus(source, torch_device)
    unannotated = corpus.sample_examples(SELF_TRAINING_WORDS)
    examples = _create_examples(source, corpus, corrections, unannotated)
    derivation = Derivation(
        "refine",
        source=str(source.path),
        files=tuple(dict.fromkeys(sentence.path for sentence in sentences)),
        sentences=len(corrections),
        words=sum(len(correction.words) for correction in corrections),
    )
    refiner = Refiner(source, unannotated, torch_device)
    with create_derived_run(source, out, derivation, keep_store=True) as new_run:
        write_corrections(new_run, corrections)
        shutil.copyfile(source.induced_spans_path, new_run.induced_spans_path)
        _cross_validate(new_run, refiner, examples)
        logger.info("training on the corrections, and then on the corpus")
        network = refiner.self_train(refiner.train_on_corrections(examples), examples)
        save_network(new_run.refined_model_path, network)
        logger.info("parsing the corpus")
        write_consensus(new_run, _parse_corpus(source, corpus, network, corrections))

    refined_run = Run(out)
    with refined_run.lock():
        write_results(refined_run)
        (suggestions_path,) = write_suggestions(refined_run)
    logger.info("correct these sentences next: %s", suggestions_path)
    return Grammar(refined_run.bind_encoder_path(encoder), device)


def _merge_corrections(
    earlier_corrections: Sequence[Correction], sentences: Sequence[Sentence], is_partial: bool
) -> list[Correction]:
    new_corrections = read_treebank(sentences, earlier_corrections, is_partial=is_partial)
    annotations = [correction.annotation for correction in new_corrections]
    if not any(annotation.is_trainable for annotation in annotations):
        raise TreequorumError(f"{sentences[0].location}: no sentence has a bracket, a head or a tag")
    new_words = {correction.words for correction in new_corrections}
    kept = [correction for correction in earlier_corrections if correction.words not in new_words]
    logger.info("learning from %s new and %s earlier corrections", len(new_corrections), len(kept))
    return [*kept, *new_corrections]


def _create_examples(
    run: Run, corpus: "RunCorpus", corrections: Sequence[Correction], unannotated: Sequence["Example"]
) -> list["Example"]:
    """Return a training example for each correction that has something to learn from."""
    from trainer.student.examples import list_induced_categories
    from trainer.student.refinement import select_targets

    examples = corpus.find_examples([correction.words for correction in corrections])
    outside = {correction.words: correction for correction in corrections if correction.words not in examples}
    if outside:
        location = next(iter(outside.values())).location
        if run.manifest.encoder.kind == PRECOMPUTED:
            raise TreequorumError(f"{location}: is not in the corpus, so the run has no precomputed vectors")
        logger.info("%s corrected sentences are not in the corpus, the first at %s", len(outside), location)
        examples.update(zip(outside, corpus.create_examples(list(outside)), strict=True))
    _warn_about_drafts(run, corrections)
    categories = list_induced_categories([*unannotated, *examples.values()])
    targets = select_targets([correction.annotation for correction in corrections], categories)
    return [
        replace(examples[correction.words], annotation=target)
        for correction, target in zip(corrections, targets, strict=True)
        if target.is_trainable
    ]


def _warn_about_drafts(run: Run, corrections: Sequence[Correction]) -> None:
    """A whole draft with a few corrections in it would mostly teach the parser its own errors."""
    annotations = {correction.words: correction.annotation for correction in corrections}
    for correction in read_corrections(run):
        annotations.pop(correction.words, None)
    unchanged = set()
    for parse in iter_consensus(run):
        annotation = annotations.get(parse.tree.words)
        if annotation and (annotation.heads == parse.heads or annotation.phrases == parse.tree.constituents):
            unchanged.add(parse.tree.words)
    if len(unchanged) > max(_MAX_CONFIRMED_SENTENCES, len(annotations) / 2):
        logger.warning(
            "%s of the %s sentences have the structure that the run gave them, and count as correct; "
            "leave out any that nobody has checked",
            len(unchanged),
            len(annotations),
        )


def _cross_validate(run: Run, refiner: "Refiner", examples: Sequence["Example"]) -> None:
    from trainer.student.refinement import FOLD_COUNT

    fold_count = min(FOLD_COUNT, len({tuple(example.words) for example in examples}))
    if fold_count < 2:
        return
    logger.info("cross-validating in %s folds", fold_count)
    annotations = [example.annotation for example in examples]
    refined_scores = score_parses(annotations, refiner.parse_held_out(examples))
    induced_scores = score_parses(annotations, [example.induced for example in examples if example.induced])
    write_cross_validation(run, CrossValidation(len(examples), fold_count, refined_scores, induced_scores))


def _parse_corpus(
    run: Run, corpus: "RunCorpus", network: "StudentNetwork", corrections: Sequence[Correction]
) -> Iterator[Parse]:
    """Yield the new parses. The occurrences of a repeated sentence take its corrections in turn."""
    from trainer.student.loading import parse_refined_chunk

    pending: dict[tuple[str, ...], deque[Correction]] = defaultdict(deque)
    for correction in corrections:
        pending[correction.words].append(correction)
    corrected_lines: dict[int, str | None] = {}

    def annotate_example(index: int, example: "Example") -> "Example":
        queue = pending.get(tuple(example.words))
        if queue is None:
            return example
        correction = queue.popleft() if len(queue) > 1 else queue[0]
        corrected_lines[index] = correction.conllu
        return replace(example, annotation=correction.annotation)

    def iter_parses() -> Iterator[Parse]:
        indices = count()
        for examples in corpus.iter_chunks():
            annotated = [annotate_example(next(indices), example) for example in examples]
            yield from parse_refined_chunk(network, corpus.head_finder, annotated)

    for index, parse in enumerate(iter_with_sources(run, iter_parses())):
        conllu = corrected_lines.pop(index, None)
        yield replace(parse, source=Sentence(parse.tree.words, "", 0, conllu=conllu)) if conllu else parse
