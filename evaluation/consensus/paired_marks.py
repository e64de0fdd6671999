"""A decoding constraint: the words between paired brackets form a phrase.

Quotes do not constrain, because a quotation may end in the middle of a phrase.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from data_store.trees import Words
from data_store.trees.punctuation import count_preceding_words, find_paired_marks

if TYPE_CHECKING:
    from jaxtyping import Float

_OPENING_BRACKETS = frozenset("([{（［｛【〔")
_CROSSING_PENALTY = -1e7  # Outweighs the votes of 1,000 seeds for all spans of the longest sentence.


def penalize_crossing_spans(words: Words) -> Float[np.ndarray, "first_word last_word"] | None:
    """Return scores that exclude each span that crosses the words inside brackets; None if there are none.

    Marks at the edges of a span are ignored, so the constraint leaves their attachment free.
    """
    pairs = [pair for pair in find_paired_marks(words) if words[pair[0]] in _OPENING_BRACKETS]
    if not pairs:
        return None
    word_counts = np.array(count_preceding_words(words))
    starts = word_counts[:-1, None]
    ends = word_counts[None, 1:]
    is_crossing = np.zeros((len(words), len(words)), bool)
    for first, last in word_counts[np.array(pairs)]:
        is_crossing |= (starts < first) & (first < ends) & (ends < last)
        is_crossing |= (first < starts) & (starts < last) & (last < ends)
    return _CROSSING_PENALTY * is_crossing
