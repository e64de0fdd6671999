"""Eisner's algorithm for single-root projective dependency trees with valence, in float64 log space.

A chart item is `(kind, side, head, end)`: the word `head` with its dependents on one side, out to `end`.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from trainer.charts.gradients import attach_gradient, scale_sentence_counts

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_COMPLETE = 0
"""The head and its dependents, before the decision whether to take another dependent."""
_CONTINUED = 1
"""A complete item times the decision to take another dependent."""
_STOPPED = 2
"""A complete item times the decision to stop."""
_INCOMPLETE = 3
"""An arc from `head` to the dependent `end`, whose dependents on the far side are still missing."""
_KIND_COUNT = 4
_LEFT, _RIGHT = 0, 1

_Item = tuple[int, int, int, int]
_jit = njit(cache=True, nogil=True)


class ValenceWeights(NamedTuple):
    """The log weights of the dependency model with valence, or their expected counts."""

    root: Float[Tensor, "batch words"]
    attach: Float[Tensor, "batch head dependent"]
    decide: Float[Tensor, "batch head left_or_right has_dependent continue_or_stop"]


class _SentenceArrays(NamedTuple):
    """One sentence's part of `ValenceWeights`."""

    root: Float[np.ndarray, " words"]
    attach: Float[np.ndarray, "head dependent"]
    decide: Float[np.ndarray, "head left_or_right has_dependent continue_or_stop"]


def compute_eisner_inside(
    weights: ValenceWeights, lengths: Int[Tensor, " batch"]
) -> tuple[Float[Tensor, " batch"], ValenceWeights]:
    """Sum over each sentence's projective dependency trees, on the CPU.

    Returns:
        The differentiable log partition, and the expected count of each weight in float64 on the CPU.
    """
    weight_arrays = [weight.detach().to("cpu", torch.float64).contiguous().numpy() for weight in weights]
    count_arrays = [np.zeros_like(array) for array in weight_arrays]
    log_partition = np.empty(len(lengths))
    for row, length in enumerate(lengths.tolist()):
        sentence_weights = _SentenceArrays(*(array[row] for array in weight_arrays))
        sentence_counts = _SentenceArrays(*(array[row] for array in count_arrays))
        log_partition[row] = _run_inside_outside(length, sentence_weights, sentence_counts, use_max=False)
    counts = ValenceWeights(*map(torch.from_numpy, count_arrays))
    compute_gradients = partial(scale_sentence_counts, counts)
    return attach_gradient(torch.from_numpy(log_partition), compute_gradients, *weights), counts


def decode_heads(
    root: Float[np.ndarray, " words"], attach: Float[np.ndarray, "head dependent"]
) -> Int[np.ndarray, " words"]:
    """Return each word's head, or -1 for the root, in the projective tree of the highest total score."""
    word_count = len(root)
    weights = _SentenceArrays(
        root=np.array(root, np.float64, order="C"),
        attach=np.array(attach, np.float64, order="C"),
        decide=np.zeros((word_count, 2, 2, 2)),
    )
    counts = _SentenceArrays(*map(np.zeros_like, weights))
    _run_inside_outside(word_count, weights, counts, use_max=True)
    return np.where(counts.root > 0, -1, counts.attach.argmax(0))


@_jit
def _get_antecedents(kind: int, side: int, head: int, end: int, split: int) -> tuple[_Item, _Item]:
    """Return the two items that build a complete or incomplete item, for `0 <= split < abs(end - head)`."""
    step = 2 * side - 1
    middle = head + split * step
    if kind == _INCOMPLETE:
        return (_CONTINUED, side, head, middle), (_STOPPED, 1 - side, end, middle + step)
    return (_INCOMPLETE, side, head, middle + step), (_STOPPED, side, middle + step, end)


@_jit
def _apply_softmax(scores: Float[np.ndarray, " terms"], use_max: bool) -> float:
    """Overwrite `scores` with their softmax and return their logsumexp. `use_max` gives one-hot and max."""
    best_index = scores.argmax()
    max_score = scores[best_index]
    if use_max or max_score == -math.inf:
        scores[:] = 0
        scores[best_index] = max_score > -math.inf
        return max_score
    total = 0.0
    for index in range(len(scores)):
        scores[index] = math.exp(scores[index] - max_score)
        total += scores[index]
    scores /= total
    return max_score + math.log(total)


@_jit
def _sum_splits(
    inside: np.ndarray,
    kind: int,
    side: int,
    head: int,
    end: int,
    split_probabilities: np.ndarray,
    use_max: bool,
) -> float:
    """Return an item's log total over its split points, and write each one's probability."""
    split_count = abs(end - head)
    for split in range(split_count):
        first_item, second_item = _get_antecedents(kind, side, head, end, split)
        split_probabilities[split] = inside[first_item] + inside[second_item]
    return _apply_softmax(split_probabilities[:split_count], use_max)


@_jit
def _run_inside_outside(
    word_count: int, weights: _SentenceArrays, counts: _SentenceArrays, use_max: bool
) -> float:
    """Return the log partition of one sentence, and write the expected counts to the zeroed `counts`.

    With `use_max`, sums become maxima, and the counts are those of the best tree.
    """
    # Each span, narrowest first, as (side, head, end) for the head at either end.
    half_spans = [
        (side, first + width * (1 - side), first + width * side)
        for width in range(word_count)
        for first in range(word_count - width)
        for side in (_LEFT, _RIGHT)
    ]
    inside = np.zeros((_KIND_COUNT, 2, word_count, word_count))
    split_probabilities = np.empty(word_count)
    for side, head, end in half_spans:
        has_dependent = int(end != head)
        if has_dependent:
            total = _sum_splits(inside, _INCOMPLETE, side, head, end, split_probabilities, use_max)
            inside[_INCOMPLETE, side, head, end] = weights.attach[head, end] + total
            total = _sum_splits(inside, _COMPLETE, side, head, end, split_probabilities, use_max)
            inside[_COMPLETE, side, head, end] = total
        for kind in (_CONTINUED, _STOPPED):
            decision = weights.decide[head, side, has_dependent, kind - _CONTINUED]
            inside[kind, side, head, end] = inside[_COMPLETE, side, head, end] + decision

    root_counts = counts.root[:word_count]
    root_counts[:] = (
        weights.root[:word_count] + inside[_STOPPED, _LEFT, :, 0] + inside[_STOPPED, _RIGHT, :, -1]
    )
    log_partition = _apply_softmax(root_counts, use_max)

    marginals = np.zeros_like(inside)
    marginals[_STOPPED, _LEFT, :, 0] = root_counts
    marginals[_STOPPED, _RIGHT, :, -1] = root_counts
    for side, head, end in half_spans[::-1]:
        has_dependent = int(end != head)
        for kind in (_CONTINUED, _STOPPED):
            counts.decide[head, side, has_dependent, kind - _CONTINUED] += marginals[kind, side, head, end]
            marginals[_COMPLETE, side, head, end] += marginals[kind, side, head, end]
        for kind in (_COMPLETE, _INCOMPLETE):
            marginal = marginals[kind, side, head, end]
            if has_dependent and marginal > 0:
                _sum_splits(inside, kind, side, head, end, split_probabilities, use_max)
                for split in range(abs(end - head)):
                    for item in _get_antecedents(kind, side, head, end, split):
                        marginals[item] += marginal * split_probabilities[split]
        counts.attach[head, end] = marginals[_INCOMPLETE, side, head, end]
    return log_partition
