"""Hard word classes that maximise the likelihood of a class bigram model (Kneser and Ney, 1993)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_PASS_COUNT = 8
_jit = njit(cache=True, nogil=True)


def cluster_words(
    sentences: Sequence[Int[np.ndarray, " words"]], vocabulary_size: int, class_count: int
) -> Int[np.ndarray, " vocabulary"]:
    """Return the class of each vocabulary index, by the exchange algorithm.

    Indices must be in order of frequency: each of the first starts alone, and the others share one class.
    """
    boundary = np.array([vocabulary_size])  # It has a class of its own, which is the last.
    tokens = np.concatenate([boundary, *(part for words in sentences for part in (words, boundary))])
    classes = np.append(np.minimum(np.arange(vocabulary_size), class_count - 1), class_count)
    word_counts = np.bincount(tokens[1:], minlength=vocabulary_size + 1)
    positions = 1 + np.argsort(tokens[1:], kind="stable")
    offsets = np.append(0, word_counts.cumsum())
    bigram_counts = np.zeros((class_count + 1, class_count + 1))
    np.add.at(bigram_counts, (classes[tokens[:-1]], classes[tokens[1:]]), 1)
    for _ in range(_PASS_COUNT):
        _exchange_words(tokens, positions, offsets, classes, bigram_counts)
    return classes[:-1]


@_jit
def _exchange_words(
    tokens: Int[np.ndarray, " tokens"],
    positions: Int[np.ndarray, " tokens-1"],
    offsets: Int[np.ndarray, " vocabulary+2"],
    classes: Int[np.ndarray, " vocabulary+1"],
    bigram_counts: Float[np.ndarray, "first_class second_class"],
) -> None:
    """Move each word to its best class in turn. Word w occurs at `positions[offsets[w] : offsets[w + 1]]`."""
    size = len(bigram_counts)
    class_counts = np.zeros(size)
    for token in tokens[1:]:
        class_counts[classes[token]] += 1
    for word in range(len(classes) - 1):
        word_count = offsets[word + 1] - offsets[word]
        previous_counts = np.zeros(size)
        next_counts = np.zeros(size)
        repeat_count = 0
        for position in positions[offsets[word] : offsets[word + 1]]:
            if tokens[position - 1] != word:
                previous_counts[classes[tokens[position - 1]]] += 1
            if tokens[position + 1] != word:
                next_counts[classes[tokens[position + 1]]] += 1
            else:
                repeat_count += 1
        _add_word(bigram_counts, classes[word], previous_counts, next_counts, repeat_count, -1)
        class_counts[classes[word]] -= word_count
        best_gain = -math.inf
        for candidate in range(size - 1):
            # The log likelihood is the sum of n log n over class bigrams, minus twice that over classes.
            inner_count = previous_counts[candidate] + next_counts[candidate] + repeat_count
            gain = _compute_gain(bigram_counts[candidate, candidate], inner_count)
            gain -= 2 * _compute_gain(class_counts[candidate], word_count)
            for other in range(size):
                if other != candidate:
                    gain += _compute_gain(bigram_counts[other, candidate], previous_counts[other])
                    gain += _compute_gain(bigram_counts[candidate, other], next_counts[other])
            if gain > best_gain:
                best_gain = gain
                classes[word] = candidate
        _add_word(bigram_counts, classes[word], previous_counts, next_counts, repeat_count, 1)
        class_counts[classes[word]] += word_count


@_jit
def _add_word(
    bigram_counts: np.ndarray,
    word_class: int,
    previous_counts: np.ndarray,
    next_counts: np.ndarray,
    repeat_count: int,
    sign: int,
) -> None:
    for other in range(len(bigram_counts)):
        bigram_counts[other, word_class] += sign * previous_counts[other]
        bigram_counts[word_class, other] += sign * next_counts[other]
    bigram_counts[word_class, word_class] += sign * repeat_count


@_jit
def _compute_gain(count: float, added_count: float) -> float:
    """Return the increase in n log n when n grows from `count` by `added_count`."""
    if added_count == 0:
        return 0.0
    total = count + added_count
    return total * math.log(total) - count * math.log(max(count, 1))
