"""The dependency trees that agree with one constituency tree.

In such a tree each phrase has a head word, which is the head of one child and governs the heads of the
other children. Each pair of words meets in exactly one phrase, so the chart takes quadratic time.

Matrices are indexed by `[dependent, head]`, and the diagonal stands for the root. `spans` are the
`(start, end)` of the phrases in pre-order, the whole sentence first; repeated and empty spans are allowed.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np
from numba import njit

from data_store.trees import ROOT_HEAD

if TYPE_CHECKING:
    from jaxtyping import Float64, Int


def compute_arc_marginals(
    scores: Float64[np.ndarray, "dependent head"], spans: Int[np.ndarray, "phrases 2"]
) -> Float64[np.ndarray, "dependent head"]:
    """Return each arc's probability, where a tree's log weight is the sum of its arcs' `scores`."""
    return _run_chart(scores, spans, False)


def decode_tree_heads(
    scores: Float64[np.ndarray, "dependent head"], spans: Int[np.ndarray, "phrases 2"]
) -> Int[np.ndarray, " words"]:
    """Return the heads of the tree whose arcs have the highest total of `scores`."""
    heads = _run_chart(scores, spans, True).argmax(1)
    return np.where(heads == np.arange(len(heads)), ROOT_HEAD, heads)


@njit(cache=True, nogil=True)
def _normalize(values: np.ndarray, use_max: bool) -> float:
    """Replace log weights by probabilities and return their log total; or, with `use_max`, pick the best."""
    best_index = values.argmax()
    peak = values[best_index]
    if use_max:
        values[:] = 0
        values[best_index] = 1
        return peak
    total = 0.0
    for index in range(len(values)):
        values[index] = math.exp(values[index] - peak)
        total += values[index]
    for index in range(len(values)):
        values[index] /= total
    return peak + math.log(total)


@njit(cache=True, nogil=True)
def _run_chart(scores: np.ndarray, spans: np.ndarray, use_max: bool) -> np.ndarray:
    """Return the arcs' marginals; with `use_max`, 1 for the arcs of the best tree."""
    word_count = len(scores)
    arcs = np.zeros((word_count, word_count))  # By [head, dependent], so that a child's words are adjacent.
    inside = np.zeros(word_count)  # The log weight of a word's widest finished phrase, if it is the head.
    phrase_ends = np.arange(1, word_count + 1)  # The end of the widest finished phrase that starts here.
    child_starts = np.zeros((len(spans), word_count), np.int64)
    for phrase in range(len(spans) - 1, -1, -1):
        start, end = spans[phrase]
        child_inside = inside.copy()
        child_start = start
        while child_start < end:
            child_end = phrase_ends[child_start]
            for head in range(start, end):
                if child_start <= head < child_end:
                    child_starts[phrase, head] = child_start
                    continue
                for dependent in range(child_start, child_end):
                    arcs[head, dependent] = child_inside[dependent] + scores[dependent, head]
                inside[head] += _normalize(arcs[head, child_start:child_end], use_max)
            child_start = child_end
        if start < end:
            phrase_ends[start] = end

    for word in range(word_count):
        inside[word] += scores[word, word]
    _normalize(inside, use_max)
    head_probabilities = inside  # The probability that a word heads its widest unvisited phrase.
    for word in range(word_count):
        arcs[word, word] = head_probabilities[word]
    for phrase in range(len(spans)):
        start, end = spans[phrase]
        parent_probabilities = head_probabilities.copy()
        for head in range(start, end):
            for dependent in range(start, end):
                if child_starts[phrase, head] != child_starts[phrase, dependent]:
                    arcs[head, dependent] *= parent_probabilities[head]
                    head_probabilities[dependent] += arcs[head, dependent]
    return arcs.T.copy()
