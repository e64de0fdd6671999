"""CKY search for the binary bracketing whose spans have the highest total score."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numba import njit

if TYPE_CHECKING:
    from jaxtyping import Float, Int


@njit(cache=True, nogil=True)
def find_best_bracketing(scores: Float[np.ndarray, "first_word last_word"]) -> Int[np.ndarray, "nodes 2"]:
    """Find the binary bracketing with the highest total span score. Ties go to the leftmost split.

    Args:
        scores: `scores[i, j]` is the score of the span from word `i` to word `j` inclusive.

    Returns:
        The `(start, end)` of every node in pre-order, single words included.
    """
    word_count = len(scores)
    best_totals = np.zeros((word_count + 1, word_count + 1))
    best_splits = np.zeros((word_count + 1, word_count + 1), np.int64)
    for width in range(2, word_count + 1):
        for start in range(word_count - width + 1):
            end = start + width
            best_split = start + 1
            best_children_total = -np.inf
            for split in range(start + 1, end):
                children_total = best_totals[start, split] + best_totals[split, end]
                if children_total > best_children_total:
                    best_split = split
                    best_children_total = children_total
            best_splits[start, end] = best_split
            best_totals[start, end] = best_children_total + scores[start, end - 1]

    spans = np.zeros((2 * word_count - 1, 2), np.int64)
    spans[0, 1] = word_count
    for parent in range(len(spans)):
        start = spans[parent, 0]
        end = spans[parent, 1]
        if end - start > 1:
            split = best_splits[start, end]
            # In pre-order, a subtree over n words occupies 2n - 1 consecutive rows.
            left_child = parent + 1
            right_child = left_child + 2 * (split - start) - 1
            spans[left_child, 0] = start
            spans[left_child, 1] = split
            spans[right_child, 0] = split
            spans[right_child, 1] = end
    return spans
