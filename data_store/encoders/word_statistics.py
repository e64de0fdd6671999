"""The terms of cohesion that come from word counts. docs/cohesion.md gives the formulas."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from pydantic import BaseModel, ConfigDict, NonNegativeInt, PositiveInt

from data_store.trees import Words

_FREQUENCY_UNIT = 1_000


class WordFeatures(NamedTuple):
    """What a corpus shows of one word. A punctuation mark has 0 in the numeric fields.

    Attributes:
        occurrences: The word's count.
        first_log_ratio: Compares its count after a boundary with the count expected by chance.
        last_log_ratio: The same before a boundary.
        variety: The log ratio of the numbers of different words that follow it and that precede it.
    """

    occurrences: NonNegativeInt = 0
    first_log_ratio: float = 0.0
    last_log_ratio: float = 0.0
    variety: float = 0.0
    is_punctuation: bool = False


class WordTermWeights(NamedTuple):
    """The weights of the terms that depend on the words at a span's two edges."""

    first: float
    last: float
    frequency: float
    variety: float
    punctuation: float
    neighbour: float
    association: float


class WordStatistics(BaseModel):
    """The features of a corpus's frequent case-folded words, and the counts of its frequent bigrams."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    token_count: PositiveInt
    words: dict[str, WordFeatures]
    bigram_counts: dict[str, dict[str, PositiveInt]]

    def score_boundaries(
        self, sentences: Sequence[Words], weights: WordTermWeights
    ) -> Float64[np.ndarray, "words 2"]:
        """Return each word's score as the first word of a span, and as the last."""
        # An empty string, which has no features, stands before and after each sentence.
        tokens = ["", *(word.casefold() for words in sentences for word in (*words, ""))]
        is_word = np.ones(len(tokens), dtype=bool)
        is_word[np.cumsum([0, *(len(words) + 1 for words in sentences)])] = False
        no_features = WordFeatures()
        features = np.array([self.words.get(token, no_features) for token in tokens], dtype=np.float64)
        counts, first_ratios, last_ratios, varieties, is_punctuation = features.T

        bigram_counts = [self.bigram_counts.get(left, {}).get(right, 1) for left, right in pairwise(tokens)]
        expected_counts = counts[:-1] * counts[1:] / self.token_count
        associations = weights.association * np.log(bigram_counts / (expected_counts + 1))
        leads = (
            weights.frequency * compute_log_frequency(counts, self.token_count)
            + weights.variety * varieties
            - weights.punctuation * is_punctuation
        )
        first_scores = weights.first * first_ratios + leads
        first_scores[1:] += weights.neighbour * last_ratios[:-1] + associations
        last_scores = weights.last * last_ratios - leads
        last_scores[:-1] += weights.neighbour * first_ratios[1:] + associations
        return np.stack([first_scores, last_scores], axis=1)[is_word]


def compute_log_frequency(
    counts: Float64[np.ndarray, " words"], token_count: int
) -> Float64[np.ndarray, " words"]:
    return np.log1p(_FREQUENCY_UNIT * counts / token_count)
