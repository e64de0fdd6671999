"""Train a parser that reads only spelling to reproduce a teacher's parses."""

import itertools
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

import torch

from evaluation.consensus.parse import Parse
from trainer.runs.run import Run
from trainer.student.annotation import Annotation
from trainer.student.config import StudentConfig
from trainer.student.cross_validation import score_parses
from trainer.student.decoding import parse_examples
from trainer.student.examples import Example, build_config
from trainer.student.network import StudentNetwork, create_network
from trainer.student.training import TrainingConfig, train_network

logger = logging.getLogger(__name__)

_NETWORK = StudentConfig(representation="characters", input_dropout=0.0, dropout=0.2, word_dropout=0.05)
_MAX_HASH_BUCKETS = 1 << 16  # 32 MiB of weights.
_BUCKETS_PER_WORD_TYPE = 2
_LEARNING_RATE = 6e-3
_BATCH_WORDS = 400
_EPOCHS = 6
_MIN_STEPS = 500
_MAX_STEPS = 10_000
_MAX_TRAINING_WORDS = 100  # A step's time grows with the cube of the sentence length.
_HELD_OUT_STRIDE = 25
_MAX_HELD_OUT_SENTENCES = 400
_SPAN_THRESHOLDS = (0.0, 0.01, 0.05, 0.15, 0.3, 0.5)
_PROGRESS_REPORT_COUNT = 10
_SENTENCES_PER_BLOCK = 500


def create_examples(parses: Iterable[Parse], has_spans: bool) -> list[Example]:
    """Return a training example for each of the teacher's `parses` that is short enough.

    Args:
        has_spans: False if the teacher's phrases only follow from its heads, as the student's then do.
    """
    examples = []
    for parse in parses:
        if len(parse.tree.words) <= _MAX_TRAINING_WORDS:
            annotation = Annotation.from_parse(parse)
            if not has_spans:
                annotation = replace(annotation, phrases=(), has_all_phrases=False)
            examples.append(Example(parse.tree.words, annotation))
    return examples


def distill_network(
    run: Run, examples: Sequence[Example], steps: int | None, device: torch.device
) -> StudentNetwork:
    """Return the trained student, and log its agreement with the teacher on held-out sentences.

    Args:
        steps: The number of training steps. By default it grows with the number of words.
    """
    stride = max(_HELD_OUT_STRIDE, len(examples) // _MAX_HELD_OUT_SENTENCES)
    held_out = examples[stride - 1 :: stride]
    held_out_words = {example.words for example in held_out}
    training_examples = [example for example in examples if example.words not in held_out_words]
    if 2 * len(training_examples) < len(examples):  # The corpus repeats a few sentences.
        held_out = []
        training_examples = list(examples)

    word_count = sum(len(example.words) for example in training_examples)
    steps = steps or min(max(_EPOCHS * word_count // _BATCH_WORDS, _MIN_STEPS), _MAX_STEPS)
    network = create_network(_build_network_config(training_examples), run).to(device)
    logger.info("training for %s steps on %s words", f"{steps:,}", f"{word_count:,}")
    with _log_progress(network, steps):
        train_network(network, training_examples, TrainingConfig(steps, _BATCH_WORDS, _LEARNING_RATE))
    if network.config.has_spans:
        _select_span_threshold(network, held_out or training_examples)
    if held_out:
        _log_agreement(network, held_out)
    return network


def iter_student_parses(network: StudentNetwork, teacher_parses: Iterable[Parse]) -> Iterator[Parse]:
    """Parse the sentences of `teacher_parses` again, in constant memory."""
    examples = (Example(parse.tree.words) for parse in teacher_parses)
    while block := list(itertools.islice(examples, _SENTENCES_PER_BLOCK)):
        yield from parse_examples(network, block)


def _build_network_config(examples: Sequence[Example]) -> StudentConfig:
    type_count = len({word for example in examples for word in example.words})
    bucket_count = min(1024 + _BUCKETS_PER_WORD_TYPE * type_count, _MAX_HASH_BUCKETS)
    return build_config(examples, replace(_NETWORK, hash_buckets=bucket_count))


def _log_progress(network: StudentNetwork, steps: int) -> torch.utils.hooks.RemovableHandle:
    """Count the calls of `network`, one a step, until the returned context manager exits."""
    start_time = time.monotonic()
    counter = itertools.count(1)
    interval = max(1, steps // _PROGRESS_REPORT_COUNT)

    def log_step(*_: object) -> None:
        step = next(counter)
        if step % interval == 0 and step < steps:
            seconds = round((time.monotonic() - start_time) * (steps - step) / step)
            logger.info("step %s of %s, %s left", f"{step:,}", f"{steps:,}", timedelta(seconds=seconds))

    return network.register_forward_hook(log_step)


def _parse_unconstrained(network: StudentNetwork, examples: Sequence[Example]) -> list[Parse]:
    return parse_examples(network, [Example(example.words) for example in examples])


def _select_span_threshold(network: StudentNetwork, examples: Sequence[Example]) -> None:
    """Make the student's trees as flat as the teacher's."""
    examples = examples[:_MAX_HELD_OUT_SENTENCES]
    teacher_count = sum(len(example.annotation.phrases) for example in examples)
    differences = {}
    for threshold in _SPAN_THRESHOLDS:
        network.config = replace(network.config, span_threshold=threshold)
        student_count = sum(len(parse.tree.constituents) for parse in _parse_unconstrained(network, examples))
        differences[threshold] = abs(student_count - teacher_count)
    network.config = replace(network.config, span_threshold=min(differences, key=differences.__getitem__))


def _log_agreement(network: StudentNetwork, held_out: Sequence[Example]) -> None:
    annotations = [example.annotation for example in held_out]
    scores = score_parses(annotations, _parse_unconstrained(network, held_out))
    summary = ", ".join(f"{name} {score:.1f}" for name, score in scores.items())
    logger.info("agreement with the teacher on %s held-out sentences: %s", len(held_out), summary)
