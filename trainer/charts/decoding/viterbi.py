"""Viterbi decoding on the CPU, by max-plus matrix products in float64 log space, which cannot underflow."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from trainer.charts.backends.cpu_layout import (
    SPANS_PER_BLOCK,
    allocate_aligned,
    get_span_scores,
    iter_grammar_groups,
    list_spans,
    pad_last_axis,
    to_pair_major_rules,
)
from trainer.charts.backends.simd import get_padded_width, jit_kernel, multiply_max_plus
from trainer.charts.potentials import Potentials

if TYPE_CHECKING:
    from jaxtyping import Float, Int


class ViterbiResult(NamedTuple):
    scores: Float[np.ndarray, " batch"]
    """The log weight of each sentence's best tree."""
    nodes: Int[np.ndarray, "batch nodes 3"]
    """(start, end, category) in pre-order. A sentence of n words fills 2n - 1 rows."""


def decode_viterbi(potentials: Potentials) -> ViterbiResult:
    """Find each sentence's labelled tree of the highest weight."""
    batch_size, word_count, category_count = potentials.emissions.shape
    if potentials.pair_scores is not None and batch_size > 1:
        # Pair scores give each sentence a different dense rule table, so only one is built at a time.
        results = [decode_viterbi(potentials.select(torch.tensor([index]))) for index in range(batch_size)]
        return ViterbiResult(
            scores=np.concatenate([result.scores for result in results]),
            nodes=np.concatenate([result.nodes for result in results]),
        )

    potentials = potentials.to(torch.float64, "cpu").to_dense_rules()
    chart = compute_viterbi_chart(potentials)
    lengths = potentials.lengths.numpy()
    root_scores = chart[np.arange(batch_size), 0, lengths - 1, :category_count] + potentials.root.numpy()
    nodes = np.zeros((batch_size, 2 * word_count - 1, 3), np.int64)
    nodes[:, 0, 1] = lengths
    nodes[:, 0, 2] = root_scores.argmax(axis=1)
    pair_maxima = allocate_aligned(torch.float64, category_count, get_padded_width(category_count))
    for grammar, sentences in iter_grammar_groups(potentials):
        rules = potentials.rules[grammar].contiguous().numpy()
        _backtrack_trees(chart[sentences], rules, pair_maxima, nodes[sentences])
    return ViterbiResult(root_scores.max(axis=1), nodes)


def compute_viterbi_chart(potentials: Potentials) -> Float[np.ndarray, "batch words words padded"]:
    """Compute the log weight of the best subtree for each span and category.

    Args:
        potentials: In float64 on the CPU, with dense rules.
    """
    batch_size, word_count, category_count = potentials.emissions.shape
    padded_width = get_padded_width(category_count)
    lengths = potentials.lengths.contiguous().numpy()
    span_scores = get_span_scores(potentials)
    rules = to_pair_major_rules(potentials.rules, -math.inf)

    chart = allocate_aligned(torch.float64, batch_size, word_count, word_count, padded_width)
    positions = np.arange(word_count)
    chart[:, positions, positions] = pad_last_axis(potentials.emissions, -math.inf)
    chart[:, positions, positions] += span_scores[:, positions, positions, None]

    spans = np.empty((batch_size * word_count, 2), np.int64)
    pair_maxima = allocate_aligned(torch.float64, SPANS_PER_BLOCK, category_count, padded_width)
    parents = allocate_aligned(torch.float64, SPANS_PER_BLOCK, padded_width)
    for grammar, sentences in iter_grammar_groups(potentials):
        _fill_phrase_cells(
            chart[sentences],
            lengths[sentences],
            rules[grammar],
            span_scores[sentences],
            spans,
            pair_maxima,
            pair_maxima.reshape(SPANS_PER_BLOCK, -1),
            parents,
        )
    return chart


@jit_kernel
def _compute_pair_maxima(
    pair_maxima: Float[np.ndarray, "left padded"],
    chart: Float[np.ndarray, "words words padded"],
    first: int,
    last: int,
) -> None:
    """For each pair of child categories, write the maximum over the span's split points."""
    left_cells = chart[first, first:last, : len(pair_maxima)]
    right_cells = chart[first + 1 : last + 1, last]
    multiply_max_plus(pair_maxima, left_cells.T, right_cells)


@jit_kernel
def _fill_phrase_cells(
    chart: Float[np.ndarray, "batch words words padded"],
    lengths: Int[np.ndarray, " batch"],
    rules: Float[np.ndarray, "left*padded padded"],
    span_scores: Float[np.ndarray, "batch words words"],
    spans: Int[np.ndarray, "capacity 2"],
    pair_maxima: Float[np.ndarray, "block left padded"],
    flat_pair_maxima: Float[np.ndarray, "block left*padded"],
    parents: Float[np.ndarray, "block padded"],
) -> None:
    """Fill `chart` for spans of two words or more. The last four arguments are scratch buffers."""
    for split_count in range(1, chart.shape[1]):
        span_count = list_spans(spans, lengths, split_count, 0, chart.shape[1])
        for block_start in range(0, span_count, SPANS_PER_BLOCK):
            block = spans[block_start : min(span_count, block_start + SPANS_PER_BLOCK)]
            for slot in range(len(block)):
                sentence = block[slot, 0]
                first = block[slot, 1]
                _compute_pair_maxima(pair_maxima[slot], chart[sentence], first, first + split_count)
            multiply_max_plus(parents[: len(block)], flat_pair_maxima[: len(block)], rules)
            for slot in range(len(block)):
                sentence = block[slot, 0]
                first = block[slot, 1]
                span_score = span_scores[sentence, first, first + split_count]
                cell = chart[sentence, first, first + split_count]
                for category in range(len(cell)):
                    cell[category] = parents[slot, category] + span_score


@jit_kernel
def _find_best_pair(
    pair_maxima: Float[np.ndarray, "left padded"], parent_rules: Float[np.ndarray, "left right"]
) -> tuple[int, int]:
    best_pair = (0, 0)
    best_score = -math.inf
    for left in range(len(parent_rules)):
        for right in range(len(parent_rules)):
            score = pair_maxima[left, right] + parent_rules[left, right]
            if score > best_score:
                best_pair = (left, right)
                best_score = score
    return best_pair


@jit_kernel
def _backtrack_trees(
    chart: Float[np.ndarray, "batch words words padded"],
    rules: Float[np.ndarray, "parent left right"],
    pair_maxima: Float[np.ndarray, "left padded"],
    nodes: Int[np.ndarray, "batch nodes 3"],
) -> None:
    """Fill `nodes` below each root in row 0. Recomputing the choices is cheaper than storing backpointers."""
    for sentence in range(len(nodes)):
        tree = nodes[sentence]
        cells = chart[sentence]
        for node in range(2 * tree[0, 1] - 1):
            start, end, parent = tree[node, 0], tree[node, 1], tree[node, 2]
            if end - start == 1:
                continue
            _compute_pair_maxima(pair_maxima, cells, start, end - 1)
            left, right = _find_best_pair(pair_maxima, rules[parent])
            middle = start + 1
            best_score = -math.inf
            for split in range(start + 1, end):
                score = cells[start, split - 1, left] + cells[split, end - 1, right]
                if score > best_score:
                    middle = split
                    best_score = score
            left_node = node + 1
            right_node = node + 2 * (middle - start)  # The left subtree has 2 * (middle - start) - 1 nodes.
            tree[left_node, 0], tree[left_node, 1], tree[left_node, 2] = start, middle, left
            tree[right_node, 0], tree[right_node, 1], tree[right_node, 2] = middle, end, right
