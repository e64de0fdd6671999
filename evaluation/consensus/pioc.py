"""Posterior inference on constituents (PIoC; Jin et al. 2018): a greedy, top-down, unlabelled vote."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numba import njit

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

_MAX_FLAT_SPAN_WIDTH = 4
_MAX_FLAT_MARGIN_PERCENT = 30


@njit(cache=True, nogil=True)
def decode_pioc(
    has_span: Bool[np.ndarray, "members first_word last_word"], flatten: bool
) -> Int[np.ndarray, "nodes 2"]:
    """Split each span, from the whole sentence down, where the most members have both children.

    A tie goes to the split that crosses the fewest of the members' spans inside the parent, and then
    to the leftmost split.

    Args:
        has_span: Whether a member's tree has the span from `first_word` to `last_word` inclusive.
        flatten: Leave a span of three or four words flat if the vote shares of the two best splits
            differ by at most 0.3.

    Returns:
        The `(start, end)` of every node in pre-order, single words included.
    """
    word_count = has_span.shape[1]
    span_votes = has_span.sum(axis=0)
    spans = np.empty((2 * word_count - 1, 2), np.int64)
    node_count = 0
    stack = [(0, word_count)]
    while stack:
        start, end = stack.pop()
        spans[node_count, 0] = start
        spans[node_count, 1] = end
        node_count += 1
        if end - start == 1:
            continue
        split_votes = _count_split_votes(has_span, start, end)
        if flatten and 2 < end - start <= _MAX_FLAT_SPAN_WIDTH and _is_ambiguous(split_votes):
            for position in range(end - 1, start - 1, -1):
                stack.append((position, position + 1))
        else:
            split = _choose_split(split_votes, span_votes, start, end)
            stack.append((split, end))
            stack.append((start, split))
    return spans[:node_count]


@njit(cache=True, nogil=True)
def _count_split_votes(
    has_span: Bool[np.ndarray, "members first_word last_word"], start: int, end: int
) -> Int[np.ndarray, " splits"]:
    """Count the members that have both children, for each split from `start + 1` to `end - 1`."""
    split_votes = np.zeros(end - start - 1, np.int64)
    for member in range(len(has_span)):
        for split in range(start + 1, end):
            if has_span[member, start, split - 1] and has_span[member, split, end - 1]:
                split_votes[split - start - 1] += 1
    return split_votes


@njit(cache=True, nogil=True)
def _choose_split(
    split_votes: Int[np.ndarray, " splits"],
    span_votes: Int[np.ndarray, "first_word last_word"],
    start: int,
    end: int,
) -> int:
    """Return the split with the most votes, and among those the one that crosses the fewest spans."""
    best_split = start + 1
    best_rank = (-1, 0)
    crossing_count = 0
    for split in range(start + 1, end):
        # Moving past a word adds the spans that start with it and removes those that end with it.
        crossing_count += span_votes[split - 1, split:end].sum()
        crossing_count -= span_votes[start : split - 1, split - 1].sum()
        rank = (split_votes[split - start - 1], -crossing_count)
        if rank > best_rank:
            best_split = split
            best_rank = rank
    return best_split


@njit(cache=True, nogil=True)
def _is_ambiguous(split_votes: Int[np.ndarray, " splits"]) -> bool:
    """Return whether the best split leads the second best by at most the margin for flattening."""
    best_index = split_votes.argmax()
    second_best_votes = 0
    for index in range(len(split_votes)):
        if index != best_index:
            second_best_votes = max(second_best_votes, split_votes[index])
    margin = split_votes[best_index] - second_best_votes
    return 100 * margin <= _MAX_FLAT_MARGIN_PERCENT * split_votes.sum()
