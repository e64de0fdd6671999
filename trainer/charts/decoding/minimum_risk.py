"""Minimum Bayes risk decoding: the bracketing with the most expected correct spans."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
from numba import njit
from torch import Tensor

from evaluation.consensus.best_bracketing import find_best_bracketing

if TYPE_CHECKING:
    from jaxtyping import Float, Int


def decode_minimum_risk(
    span_marginals: Float[Tensor | np.ndarray, "batch words words"],
    marginals: Float[Tensor, "batch words words categories"],
    lengths: Int[Tensor, " batch"],
) -> Int[np.ndarray, "batch nodes 3"]:
    """Find each sentence's minimum-risk bracketing, and label each span with its most probable category.

    The inputs may be on any device. `marginals` is never copied from a GPU: only its arg max is.

    Args:
        span_marginals: The probability of each span, by first and last word.
        marginals: The probability of each span with each category.
        lengths: The number of words in each sentence.

    Returns:
        (start, end, category) in pre-order. A sentence of n words fills 2n - 1 rows; the rest are zero.
    """
    host_lengths = _copy_to_host(lengths)
    nodes = _find_bracketings(_copy_to_host(span_marginals), host_lengths)
    if marginals.is_cpu:
        _assign_categories_on_cpu(nodes, _copy_to_host(marginals), host_lengths)
    else:
        _assign_categories_on_device(nodes, marginals)
    return nodes


def _assign_categories_on_device(
    nodes: Int[np.ndarray, "batch nodes 3"], marginals: Float[Tensor, "batch words words categories"]
) -> None:
    """Write the category of each node, from an arg max over all spans on the device of `marginals`."""
    best_categories = marginals.argmax(-1).to(torch.int32).cpu().numpy()
    sentences, rows = nodes[..., 1].nonzero()  # A padding row has end 0.
    starts = nodes[sentences, rows, 0]
    ends = nodes[sentences, rows, 1]
    nodes[sentences, rows, 2] = best_categories[sentences, starts, ends - 1]


def _copy_to_host(values: Tensor | np.ndarray) -> np.ndarray:
    return torch.as_tensor(values).contiguous().cpu().numpy()


@njit(cache=True, nogil=True)
def _find_bracketings(
    span_marginals: Float[np.ndarray, "batch words words"], lengths: Int[np.ndarray, " batch"]
) -> Int[np.ndarray, "batch nodes 3"]:
    nodes = np.zeros((len(lengths), 2 * span_marginals.shape[1] - 1, 3), np.int64)
    for sentence, length in enumerate(lengths):
        spans = find_best_bracketing(span_marginals[sentence, :length, :length].astype(np.float64))
        for node in range(len(spans)):
            nodes[sentence, node, 0] = spans[node, 0]
            nodes[sentence, node, 1] = spans[node, 1]
    return nodes


@njit(cache=True, nogil=True)
def _assign_categories_on_cpu(
    nodes: Int[np.ndarray, "batch nodes 3"],
    marginals: Float[np.ndarray, "batch words words categories"],
    lengths: Int[np.ndarray, " batch"],
) -> None:
    """Like `_assign_categories_on_device`, but takes the arg max only for the spans in `nodes`."""
    for sentence, length in enumerate(lengths):
        for node in range(2 * length - 1):
            start = nodes[sentence, node, 0]
            end = nodes[sentence, node, 1]
            nodes[sentence, node, 2] = marginals[sentence, start, end - 1].argmax()
