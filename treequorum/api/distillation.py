"""`distill`: a small parser that needs no pretrained encoder, trained on a run's parses."""

import logging
import math
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Unpack

from data_store.errors import TreequorumError
from data_store.formats.options import ReadOptions
from data_store.trees import Sentence
from evaluation.consensus.parse import Parse
from trainer.runs.archive import open_run
from trainer.runs.derived import check_derivable, create_derived_run, write_consensus
from trainer.runs.run import Derivation, Run
from trainer.runs.sources import iter_with_sources
from trainer.runs.tree_files import get_sentence_count, iter_consensus
from treequorum.api.arguments import compare_with_defaults, reject_options
from treequorum.api.grammar import Grammar, ReadKeywords
from treequorum.api.inputs import File, Text, iter_sentences
from treequorum.api.results import write_results

logger = logging.getLogger(__name__)

MAX_SENTENCES = 100_000
"""The student learns from at most this many sentences of the corpus, and as many of the further text."""


def distill(
    run: File,
    sentences: Text | None = None,
    *,
    out: File,
    steps: int | None = None,
    encoder: File | None = None,
    device: str | None = None,
    **read_options: Unpack[ReadKeywords],
) -> Grammar:
    """Train a small, fast parser on the trees, labels and heads of `run`, and write it as a new run.

    Args:
        run: A finished run, which is not changed.
        sentences: More text, which `run` parses for the new parser to learn from as well.
        out: The new run's directory.
        steps: The number of training steps. By default it grows with the amount of text.
        encoder: See `load`.
        device: See `load`.
    """
    if steps is not None and steps < 1:
        raise TreequorumError(f"steps must be at least 1, not {steps}")
    source = open_run(Path(run).absolute())
    out = Path(out).absolute()
    check_derivable(source, out)
    if sentences is None:
        reject_options(compare_with_defaults(read_options), "without TEXT")
    text = [] if sentences is None else _read_text(sentences, ReadOptions(**read_options))

    # These modules import torch, which checking the input does not need.
    from data_store.devices import resolve_device
    from trainer.student.distillation import create_examples, distill_network, iter_student_parses
    from trainer.student.model_io import save_network

    torch_device = resolve_device(device)
    teacher = Grammar(source.bind_encoder_path(encoder), device, uses_names=False)
    parses = chain(_iter_corpus_parses(source, teacher), _iter_text_parses(text, teacher))
    examples = create_examples(parses, has_spans=_predicts_spans(source))
    if not examples:
        raise TreequorumError(f"{source.path}: no sentence is short enough to learn from; add TEXT")
    derivation = Derivation(
        "distill",
        source=str(source.path),
        files=tuple(dict.fromkeys(sentence.path for sentence in text)),
        sentences=len(examples),
        words=sum(len(example.words) for example in examples),
    )
    with create_derived_run(source, out, derivation, keep_store=False) as new_run:
        network = distill_network(source, examples, steps, torch_device)
        save_network(new_run.student_model_path, network)
        logger.info("parsing the corpus")
        student_parses = iter_student_parses(network, iter_consensus(source))
        write_consensus(new_run, iter_with_sources(source, student_parses))

    distilled_run = Run(out)
    with distilled_run.lock():
        write_results(distilled_run)
    return Grammar(distilled_run, device=device)


def _read_text(text: Text, options: ReadOptions) -> list[Sentence]:
    sentences = list(islice(iter_sentences(text, options), MAX_SENTENCES + 1))
    if len(sentences) > MAX_SENTENCES:
        raise TreequorumError(
            f"{sentences[-1].location}: distill takes at most {MAX_SENTENCES:,} sentences of text; "
            "pass a sample of it"
        )
    return sentences


def _iter_corpus_parses(run: Run, teacher: Grammar) -> Iterator[Parse]:
    """Yield the teacher's parses of evenly spaced sentences of its corpus."""
    stride = math.ceil(get_sentence_count(run) / MAX_SENTENCES)
    parses = islice(iter_consensus(run), 0, None, stride)
    first_parse = next(parses)
    parses_with_first = chain([first_parse], parses)
    if first_parse.heads is not None:
        return parses_with_first
    logger.info("parsing the corpus with %s again, because version 0.1.0 stored no heads", run.path)
    return teacher.parse_lazily(parse.tree.words for parse in parses_with_first)


def _iter_text_parses(text: Sequence[Sentence], teacher: Grammar) -> Iterator[Parse]:
    if text:
        logger.info("parsing the text with %s", teacher.path)
        yield from teacher.parse_lazily(sentence.words for sentence in text)


def _predicts_spans(run: Run) -> bool:
    """A run that was refined only on dependencies derives its phrases from its heads."""
    from trainer.student.model_io import load_network

    if not run.is_refined and not run.has_student:
        return True
    path = run.refined_model_path if run.is_refined else run.student_model_path
    config = load_network(path, run).config
    return config.has_spans or not config.has_arcs
