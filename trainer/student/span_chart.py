"""A conditional random field over trees of any arity.

A tree is a set of spans of which no two cross, and its score is the sum of their scores. Each tree has
one derivation in this grammar, where a child is a single word or a phrase:

    children(i, j) = sum over k of sequence(i, k) * child(k + 1, j)
    child(i, j)    = exp(score(i, j)) * children(i, j)
    sequence(i, j) = child(i, j) + children(i, j)

A phrase of one word crosses nothing, so it is an independent choice.
"""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from numba import njit
from torch import Tensor

from trainer.charts.gradients import attach_gradient, scale_sentence_counts

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_CONSTRAINT_WEIGHT = 1e4  # Far larger than any sum of scores, and exact enough in float64.
_MIN_LOG_RATIO = -25.0  # A term this far below the largest is skipped.


def compute_span_marginals(
    scores: Float[Tensor, "batch first last"],
    constraints: Float[Tensor, "batch first last"],
    lengths: Int[np.ndarray, " batch"],
) -> Float[np.ndarray, "batch first last"]:
    """Return the probability of each span among the trees that satisfy `constraints`."""
    return _run_chart(scores, constraints, lengths)[1]


def compute_tree_loss(
    scores: Float[Tensor, "batch first last"],
    constraints: Float[Tensor, "batch first last"],
    lengths: Int[np.ndarray, " batch"],
) -> Float[Tensor, " batch"]:
    """Return the negative log probability that the tree satisfies `constraints`, given its root span."""
    root_constraints = torch.zeros(constraints.shape)
    root_constraints[np.arange(len(lengths)), 0, lengths - 1] = 1
    log_partition, marginals = _run_chart(scores, root_constraints, lengths)
    constrained_log_partition, constrained_marginals = _run_chart(scores, constraints, lengths)
    loss = torch.from_numpy(log_partition - constrained_log_partition)
    gradient = torch.from_numpy(marginals - constrained_marginals)
    return attach_gradient(loss, partial(scale_sentence_counts, [gradient]), scores)


def _run_chart(
    scores: Float[Tensor, "batch first last"],
    constraints: Float[Tensor, "batch first last"],
    lengths: Int[np.ndarray, " batch"],
) -> tuple[Float[np.ndarray, " batch"], Float[np.ndarray, "batch first last"]]:
    """Return log partitions and marginals. A constraint is 1 (required), -1 (forbidden) or 0."""
    host_constraints = constraints.to("cpu", torch.float64).numpy()
    weights = scores.detach().to("cpu", torch.float64).numpy() + _CONSTRAINT_WEIGHT * host_constraints
    marginals = np.zeros_like(weights)
    log_partitions = np.array(
        [_run_inside_outside(weights[row], length, marginals[row]) for row, length in enumerate(lengths)]
    )
    return log_partitions - _CONSTRAINT_WEIGHT * (host_constraints > 0).sum((1, 2)), marginals


@njit(cache=True, nogil=True)
def _run_inside_outside(
    scores: Float[np.ndarray, "first last"], length: int, marginals: Float[np.ndarray, "first last"]
) -> float:
    """Return the log partition of one sentence, and write each span's probability to `marginals`."""
    children = np.zeros((length, length))
    child = np.zeros((length, length))
    sequence = np.zeros((length, length))
    for width in range(1, length):
        for first in range(length - width):
            last = first + width
            peak = -math.inf
            for split in range(first, last):
                peak = max(peak, sequence[first, split] + child[split + 1, last])
            total = 0.0
            for split in range(first, last):
                log_ratio = sequence[first, split] + child[split + 1, last] - peak
                if log_ratio > _MIN_LOG_RATIO:
                    total += math.exp(log_ratio)
            children[first, last] = peak + math.log(total)
            child[first, last] = children[first, last] + scores[first, last]
            sequence[first, last] = np.logaddexp(child[first, last], children[first, last])

    sequence_marginals = np.zeros((length, length))
    sequence_marginals[0, length - 1] = 1
    for width in range(length - 1, 0, -1):
        for first in range(length - width):
            last = first + width
            phrase_share = math.exp(child[first, last] - sequence[first, last])
            marginals[first, last] += sequence_marginals[first, last] * phrase_share
            marginal = marginals[first, last] + sequence_marginals[first, last] * (1 - phrase_share)
            if marginal == 0:
                continue
            for split in range(first, last):
                log_ratio = sequence[first, split] + child[split + 1, last] - children[first, last]
                if log_ratio > _MIN_LOG_RATIO:
                    split_marginal = marginal * math.exp(log_ratio)
                    sequence_marginals[first, split] += split_marginal
                    marginals[split + 1, last] += split_marginal

    log_partition = sequence[0, length - 1]
    for word in range(length):
        log_total = np.logaddexp(scores[word, word], 0.0)
        marginals[word, word] = math.exp(scores[word, word] - log_total)
        log_partition += log_total
    return log_partition
