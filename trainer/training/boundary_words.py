"""Count in raw text how each word stands to its neighbours and to the boundaries of phrases."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from data_store.encoders.calibration import DECIMALS
from data_store.encoders.word_statistics import WordFeatures, WordStatistics, compute_log_frequency
from data_store.trees import Words, is_punctuation

_MAX_WORD_TYPES = 20_000
_MAX_BIGRAM_TYPES = 20_000
_PRIOR_COUNT = 2


class BoundaryCounts:
    """Counts of case-folded words. A boundary is a punctuation mark or the edge of a sentence."""

    def __init__(self, sentences: Iterable[Words]) -> None:
        self._counts: Counter[str] = Counter()
        self._first_counts: Counter[str] = Counter()
        self._last_counts: Counter[str] = Counter()
        self._bigram_counts: Counter[tuple[str, str]] = Counter()
        word_count = 0
        for words in sentences:
            is_boundary = [True, *map(is_punctuation, words), True]
            folded_words = [word.casefold() for word in words]
            self._counts.update(folded_words)
            self._bigram_counts.update(pairwise(folded_words))
            for position, word in enumerate(folded_words, start=1):
                if not is_boundary[position]:
                    word_count += 1
                    self._first_counts[word] += is_boundary[position - 1]
                    self._last_counts[word] += is_boundary[position + 1]
        self._successor_counts = Counter(left for left, _ in self._bigram_counts)
        self._predecessor_counts = Counter(right for _, right in self._bigram_counts)
        self._boundary_rate = self._first_counts.total() / max(word_count, 1)
        self._token_count = max(self._counts.total(), 1)

    def compute_statistics(self) -> WordStatistics:
        bigram_counts: dict[str, dict[str, int]] = {}
        for (left, right), count in self._bigram_counts.most_common(_MAX_BIGRAM_TYPES):
            if count > 1 and not is_punctuation(left) and not is_punctuation(right):
                bigram_counts.setdefault(left, {})[right] = count
        return WordStatistics(
            token_count=self._token_count,
            words={
                word: self._compute_features(word) for word, _ in self._counts.most_common(_MAX_WORD_TYPES)
            },
            bigram_counts=bigram_counts,
        )

    def compute_frequency_lead(self) -> float:
        """Return the mean log frequency of the words after a boundary, less that of the words before one."""
        counts = np.array([self._counts[word] for word in self._first_counts])
        differences = [count - self._last_counts[word] for word, count in self._first_counts.items()]
        lead = compute_log_frequency(counts, self._token_count) @ differences
        return float(lead) / max(self._first_counts.total(), 1)

    def _compute_features(self, word: str) -> WordFeatures:
        if is_punctuation(word):
            return WordFeatures(is_punctuation=True)
        expected_count = self._counts[word] * self._boundary_rate
        return WordFeatures(
            self._counts[word],
            _compute_log_ratio(self._first_counts[word], expected_count),
            _compute_log_ratio(self._last_counts[word], expected_count),
            _compute_log_ratio(self._successor_counts[word], self._predecessor_counts[word]),
        )


def _compute_log_ratio(numerator: float, denominator: float) -> float:
    return round(math.log((numerator + _PRIOR_COUNT) / (denominator + _PRIOR_COUNT)), DECIMALS)
