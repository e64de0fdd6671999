"""Train a parser on corrected sentences, and then on its own parses of the unannotated corpus."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import torch

from data_store.trees import NO_LABEL, PUNCTUATION_TAG
from evaluation.consensus.parse import Parse
from trainer.runs.run import Run
from trainer.student.annotation import (
    NO_ANNOTATION,
    ROOT_RELATION,
    UNKNOWN_LABEL,
    UNSPECIFIED_RELATION,
    Annotation,
)
from trainer.student.config import StudentConfig
from trainer.student.decoding import parse_examples
from trainer.student.examples import Example, build_config
from trainer.student.network import StudentNetwork, create_network
from trainer.student.training import TrainingConfig, train_network

SELF_TRAINING_WORDS = 20_000
"""The size of the sample of the corpus that self-training reads."""

FOLD_COUNT = 3

_FEW_EXAMPLES_CONFIG = StudentConfig(
    input_dropout=0.4, dropout=0.4, word_dropout=0.3, projection_scale=0.25, has_probes=True
)
_LEARNING_RATE = 5e-3
_MIN_STEPS = 150
_MIN_EPOCHS = 8
_MIN_BATCH_WORDS = 70
_MAX_BATCH_WORDS = 400
_SELF_TRAINING_BATCH_WORDS = 200
_SELF_TRAINING_EPOCHS = 2
_CORRECTED_SHARE = 1 / 3  # Of the words in self-training.
_DRAFT_VALUES = {PUNCTUATION_TAG, ROOT_RELATION, "punct"}


class Refiner:
    """Trains the networks of one `refine`.

    Args:
        run: The run whose corpus the examples come from.
        unannotated: A sample of that corpus.
    """

    def __init__(self, run: Run, unannotated: Sequence[Example], device: torch.device) -> None:
        self._run = run
        self._unannotated = [example for example in unannotated if example.is_modelled]
        self._device = device
        chunk = unannotated[0].chunk
        self.base_config = replace(
            _FEW_EXAMPLES_CONFIG,
            representation="vectors" if run.statistics.means else "characters",
            reads_attention=chunk is not None and chunk.cohesion is not None,
        )

    def train_on_corrections(self, examples: Sequence[Example]) -> StudentNetwork:
        """Return a new network that is trained on the annotated `examples` alone."""
        config = build_config([*examples, *self._unannotated], self.base_config)
        word_count = count_words(examples)
        # Both the size and the number of the batches grow with the square root of the word count.
        batch_words = min(max(round(3 * math.sqrt(word_count)), _MIN_BATCH_WORDS), _MAX_BATCH_WORDS)
        steps = max(_MIN_STEPS, 2 * batch_words, _MIN_EPOCHS * word_count // batch_words)
        network = create_network(config, self._run).to(self._device)
        return train_network(network, examples, TrainingConfig(steps, batch_words, _LEARNING_RATE))

    def self_train(self, network: StudentNetwork, examples: Sequence[Example]) -> StudentNetwork:
        """Continue training on `examples` together with the network's parses of the other sentences.

        The parses are made without dropout and learned with it, so the network learns to reach the
        same parse from each part of its input, on many more words than were corrected.
        """
        corrected = {tuple(example.words) for example in examples}
        others = [example for example in self._unannotated if tuple(example.words) not in corrected]
        if count_words(others) < count_words(examples):
            return network
        parsed = [
            replace(example, annotation=Annotation.from_parse(parse))
            for example, parse in zip(others, parse_examples(network, others), strict=True)
        ]
        corrected_word_count = count_words(parsed) * _CORRECTED_SHARE / (1 - _CORRECTED_SHARE)
        mixture = parsed + list(examples) * math.ceil(corrected_word_count / count_words(examples))
        steps = math.ceil(_SELF_TRAINING_EPOCHS * count_words(parsed) / _SELF_TRAINING_BATCH_WORDS)
        return train_network(network, mixture, TrainingConfig(steps, _SELF_TRAINING_BATCH_WORDS))

    def parse_held_out(self, examples: Sequence[Example]) -> list[Parse]:
        """Parse each example with a network trained on the other folds. Equal sentences share a fold."""
        sentences = dict.fromkeys(tuple(example.words) for example in examples)
        sentence_folds = {words: index % FOLD_COUNT for index, words in enumerate(sentences)}
        folds = [sentence_folds[tuple(example.words)] for example in examples]
        parses: dict[int, Parse] = {}
        for fold in sorted(set(folds)):
            indices = [index for index in range(len(examples)) if folds[index] == fold]
            training_examples = [example for index, example in enumerate(examples) if folds[index] != fold]
            held_out = [replace(examples[index], annotation=NO_ANNOTATION) for index in indices]
            network = self.train_on_corrections(training_examples)
            parses.update(zip(indices, parse_examples(network, held_out), strict=True))
        return [parses[index] for index in range(len(examples))]


def select_targets(
    annotations: Sequence[Annotation], induced_categories: Collection[str]
) -> list[Annotation]:
    """Return `annotations` without the values that are left over from a draft.

    Those are the induced categories, `X` and `dep`, in a layer that also has the annotator's own values.
    """
    placeholders = {*induced_categories, NO_LABEL, UNSPECIFIED_RELATION} - _DRAFT_VALUES

    def select_hidden(values: set[str | None]) -> set[str]:
        return placeholders if values - placeholders - _DRAFT_VALUES - {None, UNKNOWN_LABEL} else set()

    hidden_tags = select_hidden({tag for annotation in annotations for tag in annotation.tags})
    hidden_labels = select_hidden({label for annotation in annotations for _, _, label in annotation.phrases})
    hidden_relations = select_hidden({name for annotation in annotations for name in annotation.relations})
    return [
        replace(
            annotation,
            phrases=tuple(
                (start, end, UNKNOWN_LABEL if label in hidden_labels else label)
                for start, end, label in annotation.phrases
            ),
            tags=tuple(None if tag in hidden_tags else tag for tag in annotation.tags),
            relations=tuple(None if name in hidden_relations else name for name in annotation.relations),
        )
        for annotation in annotations
    ]


def count_words(examples: Sequence[Example]) -> int:
    return sum(len(example.words) for example in examples)
