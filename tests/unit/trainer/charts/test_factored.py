"""The factored chart against the enumeration of its trees."""

import itertools
import math

import pytest
import torch
from tree_enumeration import assert_same_log_partition

from trainer.charts.factored import FactoredWeights, compute_factored_inside

LENGTHS = [4, 2, 1, 3]
SYMBOLS = range(2)  # Both the nonterminals and the states.


@pytest.mark.parametrize("scale", [1, 60])
@pytest.mark.parametrize("has_states", [True, False])
def test_the_factored_chart_matches_enumeration(has_states, scale):
    torch.manual_seed(0)
    weights = FactoredWeights(
        root=scale * torch.randn(2),
        states=scale * torch.randn(2, 2) if has_states else None,
        sides=scale * torch.randn(2, 2, 2),
        words=scale * torch.randn(4, 4, 2, 2),
    )
    leaves = [tensor.requires_grad_() for tensor in weights if tensor is not None]
    exact = FactoredWeights(*(None if tensor is None else tensor.double() for tensor in weights))
    span_scores = torch.randn(4, 4, 4)

    def enumerate_phrase_scores(row, first, last, parent):
        for state in SYMBOLS if has_states else [parent]:
            node_score = span_scores[row, first, last] + (exact.states[parent, state] if has_states else 0)
            for split in range(first, last):
                left_scores = enumerate_child_scores(row, first, split, 0, state)
                right_scores = enumerate_child_scores(row, split + 1, last, 1, state)
                for left, right in itertools.product(left_scores, right_scores):
                    yield node_score + left + right

    def enumerate_child_scores(row, first, last, side, state):
        if first == last:
            return [exact.words[row, first, side, state] + span_scores[row, first, last]]
        return [
            exact.sides[side, state, category] + score
            for category in SYMBOLS
            for score in enumerate_phrase_scores(row, first, last, category)
        ]

    expected = []
    for row, length in enumerate(LENGTHS):
        scores = [
            exact.root[category] + score
            for category in SYMBOLS
            for score in enumerate_phrase_scores(row, 0, length - 1, category)
        ]
        expected.append(torch.stack(scores).logsumexp(0) if scores else torch.tensor(-math.inf))

    log_partition, marginals = compute_factored_inside(weights, torch.tensor(LENGTHS), span_scores)
    assert_same_log_partition(log_partition, leaves, expected, leaves)
    phrase_counts = [length - 1 for length in LENGTHS]
    assert marginals.sum((1, 2, 3)).tolist() == pytest.approx(phrase_counts, abs=1e-4)
