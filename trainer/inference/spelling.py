"""A character-level model of the words that are missing from a grammar's vocabulary."""

import math
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

_CONTEXT_LENGTH = 3
_BASE_END_PROBABILITY = 0.2
"""The probability of the end of a word in the distribution to which the unigram counts back off."""

_Symbol = str | None
"""A character, or None for the start or end of a word."""


class SpellingModel:
    """p(word | the word is unknown): a character 4-gram model with Witten-Bell interpolation.

    Like the vocabulary, it ignores case. Its probabilities sum to 1 over all non-empty case-folded
    Unicode strings other than `known_words`, and none of those has probability 0.

    Args:
        training_words: Case-folded word types. Each counts once, because unknown words resemble
            rare words more than frequent ones.
        known_words: The distinct case-folded words that the grammar emits directly.
    """

    def __init__(self, training_words: Iterable[str], known_words: Iterable[str]) -> None:
        counts: defaultdict[tuple[_Symbol, ...], Counter[_Symbol]] = defaultdict(Counter)
        for word in training_words:
            for contexts, symbol in _iter_predictions(word):
                for context in contexts:
                    counts[context][symbol] += 1
        self._counts = dict(counts)
        self._totals = {context: successors.total() for context, successors in counts.items()}
        excluded_mass = math.fsum(math.exp(self._score_string(word)) for word in {"", *known_words})
        self._log_normalizer = math.log1p(-excluded_mass)

    def compute_log_probability(self, word: str) -> float:
        """Return the log probability, in nats, of a `word` that is not one of `known_words`."""
        return self._score_string(word.casefold()) - self._log_normalizer

    def _score_string(self, text: str) -> float:
        """Return the n-gram model's log probability of `text`, among all case-folded strings."""
        return sum(
            math.log(self._compute_probability(contexts, symbol))
            for contexts, symbol in _iter_predictions(text)
        )

    def _compute_probability(self, contexts: list[tuple[_Symbol, ...]], symbol: _Symbol) -> float:
        """Interpolate from the shortest context to the longest that the training words contain."""
        if symbol is None:
            probability = _BASE_END_PROBABILITY
        else:
            probability = (1 - _BASE_END_PROBABILITY) / count_case_folded_characters()
        for context in contexts:
            if context not in self._counts:
                break
            successors = self._counts[context]
            type_count = len(successors)
            probability = (successors[symbol] + type_count * probability) / (
                self._totals[context] + type_count
            )
        return probability


@cache
def count_case_folded_characters() -> int:
    """Return the size of the alphabet: the number of code points that case folding leaves unchanged."""
    return sum(character == character.casefold() for character in map(chr, range(sys.maxunicode + 1)))


def _iter_predictions(word: str) -> Iterator[tuple[list[tuple[_Symbol, ...]], _Symbol]]:
    """Yield each character and then the end of the word, after its contexts from shortest to longest."""
    symbols = (None, *word, None)
    for position in range(1, len(symbols)):
        lengths = range(min(position, _CONTEXT_LENGTH) + 1)
        yield [symbols[position - length : position] for length in lengths], symbols[position]
