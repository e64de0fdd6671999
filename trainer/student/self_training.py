"""Train the student of the distillation stage on its own run's consensus, and test it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from data_store.devices import get_default_device
from data_store.embeddings.chunks import get_modelled_words
from data_store.embeddings.shards import read_shard
from data_store.embeddings.store import Shard
from data_store.trees import NO_LABEL
from evaluation.consensus.best_bracketing import find_best_bracketing
from trainer.runs.distillation import get_student_path
from trainer.runs.run import Run
from trainer.student.annotation import Annotation
from trainer.student.config import StudentConfig
from trainer.student.distilled_ensemble import predict_span_marginals
from trainer.student.examples import Example
from trainer.student.model_io import load_network, save_parameters
from trainer.student.network import create_network
from trainer.student.training import TrainingConfig, train_parameters
from trainer.training.metrics_logger import ProgressLogger
from trainer.training.strategies.base import Strategy

_HELD_OUT_INTERVAL = 20
_MAX_HELD_OUT_SENTENCES = 200
_MAX_TRAINING_LENGTH = 60
_ENCODER_LEARNING_RATE = 1e-3
_CHECKPOINT_INTERVAL = 100

TeacherSpans = Sequence[tuple[int, Sequence[tuple[int, int]]]]
"""The index of each sentence in its shard, with the `(start, end)` spans of its modelled words."""


def split_examples(
    run: Run, spans_by_shard: Mapping[Shard, TeacherSpans]
) -> tuple[list[Example], list[Example]]:
    """Return the training and the held-out examples."""
    examples = []
    for shard, teacher_spans in spans_by_shard.items():
        chunk = read_shard(shard.path)
        sentences = shard.read_sentences()
        for index, spans in teacher_spans:
            words = get_modelled_words(sentences[index].words, run.manifest.settings.encoder.drop_punctuation)
            phrases = tuple((start, end, NO_LABEL) for start, end in spans if end - start > 1)
            annotation = Annotation(phrases, has_all_phrases=True)
            if len(words) <= _MAX_TRAINING_LENGTH:
                examples.append(Example(words, annotation, chunk=chunk, index=index))
    held_out_indices = range(1, len(examples), _HELD_OUT_INTERVAL)[:_MAX_HELD_OUT_SENTENCES]
    training = [example for index, example in enumerate(examples) if index not in held_out_indices]
    return training, [examples[index] for index in held_out_indices]


def fit_student(
    run: Run, examples: Sequence[Example], strategy: Strategy, checkpoint_directory: Path
) -> None:
    """Train from the last checkpoint, and write the model file. Every rank calls this."""
    settings = run.manifest.settings.parsing
    assert settings.student != "none"
    config = StudentConfig(representation=settings.student, has_spans=True, span_threshold=0)
    training = TrainingConfig(
        steps=settings.student_steps,
        representation_learning_rate=_ENCODER_LEARNING_RATE,
        validation_interval=_CHECKPOINT_INTERVAL,
    )
    network = create_network(config, run).to(get_default_device())
    metrics_logger = ProgressLogger(
        run.get_tensorboard_directory().with_name("student"),
        run.get_stage_progress_path("distill"),
        training.steps,
    )
    parameters = train_parameters(
        network,
        examples,
        training,
        strategy=strategy,
        checkpoint_directory=checkpoint_directory,
        metrics_logger=metrics_logger,
    )
    if strategy.rank == 0:
        save_parameters(get_student_path(run), parameters, config)


def measure_agreement(run: Run, examples: Sequence[Example]) -> float:
    """Return the fraction of the phrases of `examples`, roots aside, that are in the student's trees."""
    network = load_network(get_student_path(run), run).to(get_default_device())
    match_count = 0
    phrase_count = 0
    for example, marginals in zip(examples, predict_span_marginals(network, examples), strict=True):
        phrases = example.annotation.chains.keys() - {(0, len(example.words))}
        match_count += len(phrases & set(map(tuple, find_best_bracketing(marginals).tolist())))
        phrase_count += len(phrases)
    return match_count / max(1, phrase_count)
