"""The oracle for the charts: every labelled tree of a few short sentences, scored in float64."""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from trainer.charts.distribution import TreeDistribution

LENGTHS = [5, 1, 3, 4, 2]
CATEGORY_COUNT = 3

# Keyword arguments of `generate_weights`.
WEIGHT_CASES = {
    "plain": {},
    "emissions 50 apart": {"emission_scale": 50},
    "emissions 2000 apart": {"emission_scale": 2000},
    "sparse rules": {"rule_scale": 40, "emission_scale": 100},
    "rules beyond float64": {"rule_scale": 900, "emission_scale": 900},
    "zero rules": {"zero_rule_rate": 0.6},
    "zero rules, emissions 1000 apart": {"zero_rule_rate": 0.75, "emission_scale": 1000},
    "no rules": {"zero_rule_rate": 1.0},
    "forbidden words and spans": {"forbidden_rate": 0.25},
    "a grammar per sentence": {"is_batched": True, "rule_scale": 30, "emission_scale": 200},
}


class Weights(NamedTuple):
    root: Tensor
    rules: Tensor
    emissions: Tensor
    span_scores: Tensor

    def copy_to(self, dtype_or_device):
        """Return copies that require gradients."""
        return Weights(*(tensor.to(dtype_or_device, copy=True).requires_grad_() for tensor in self))

    def build_distribution(self, pair_scores=None):
        return TreeDistribution(self.root, self.rules, self.emissions, LENGTHS, self.span_scores, pair_scores)


class EnumeratedTrees(NamedTuple):
    bracketings: list[list[tuple[int, int]]]
    labellings: Tensor
    """`[labellings, nodes]`: the category of each node, in pre-order."""
    scores: Tensor
    """`[bracketings, labellings]`: the log weight of each tree."""

    @property
    def log_partition(self):
        return self.scores.flatten().logsumexp(0)

    @property
    def probabilities(self):
        return self.scores.flatten().softmax(0).view_as(self.scores)

    def find_tree(self, nodes):
        """Return the index in `scores` of the tree with these (start, end, category) nodes."""
        bracketing_index = self.bracketings.index([(start, end) for start, end, _ in nodes])
        labelling_index = 0
        for _, _, category in nodes:
            labelling_index = labelling_index * CATEGORY_COUNT + category
        return bracketing_index, labelling_index


def generate_weights(
    seed, emission_scale=1, rule_scale=1, zero_rule_rate=0.0, forbidden_rate=0.0, is_batched=False
):
    """Return random float32 weights for sentences of `LENGTHS`. The padding of the emissions is NaN."""
    torch.manual_seed(seed)
    batch_size = len(LENGTHS)
    word_count = max(LENGTHS)
    grammar_shape = (batch_size,) if is_batched else ()
    root = torch.randn(*grammar_shape, CATEGORY_COUNT) * rule_scale
    rules = torch.randn(*grammar_shape, *[CATEGORY_COUNT] * 3) * rule_scale
    emissions = torch.randn(batch_size, word_count, CATEGORY_COUNT) * emission_scale
    span_scores = torch.randn(batch_size, word_count, word_count)
    rules[torch.rand_like(rules) < zero_rule_rate] = -math.inf
    emissions[torch.rand_like(emissions) < forbidden_rate] = -math.inf
    span_scores[torch.rand_like(span_scores) < forbidden_rate / 2] = -math.inf
    for index, length in enumerate(LENGTHS):
        emissions[index, length:] = math.nan
    return Weights(root, rules, emissions, span_scores)


def enumerate_bracketings(start, end):
    """Return every binary bracketing of the span, each as (start, end) pairs in pre-order."""
    if end - start == 1:
        return [[(start, end)]]
    return [
        [(start, end), *left, *right]
        for middle in range(start + 1, end)
        for left in enumerate_bracketings(start, middle)
        for right in enumerate_bracketings(middle, end)
    ]


def enumerate_sentence(root, rules, emissions, span_scores):
    bracketings = enumerate_bracketings(0, len(emissions))
    labellings = torch.tensor(list(itertools.product(range(CATEGORY_COUNT), repeat=len(bracketings[0]))))
    scores = []
    for spans in bracketings:
        score = root[labellings[:, 0]]
        for node, (start, end) in enumerate(spans):
            score = score + span_scores[start, end - 1]
            if end - start == 1:
                score = score + emissions[start, labellings[:, node]]
            else:
                left = node + 1
                right = spans.index((spans[left][1], end))
                score = score + rules[labellings[:, node], labellings[:, left], labellings[:, right]]
        scores.append(score)
    return EnumeratedTrees(bracketings, labellings, torch.stack(scores))


def enumerate_batch(weights):
    root, rules, emissions, span_scores = (tensor.double() for tensor in weights)
    return [
        enumerate_sentence(
            root[index] if root.ndim == 2 else root,
            rules[index] if rules.ndim == 4 else rules,
            emissions[index, :length],
            span_scores[index],
        )
        for index, length in enumerate(LENGTHS)
    ]


def assert_same_log_partition(actual, actual_inputs, expected, expected_inputs):
    """Compare the values, and the gradients of a weighted sum. A fifth sentence has weight 0.

    Args:
        actual: The chart's log partition `[batch]`, computed from `actual_inputs`.
        expected: A float64 scalar per sentence, computed from `expected_inputs`.
    """
    torch.testing.assert_close(actual.double().cpu(), torch.stack(expected), atol=1e-4, rtol=2e-7)
    upstream = torch.tensor([1.0, -2.0, 0.5, 3.0, 0.0][: len(expected)])
    expected_sum = sum(
        weight * value for weight, value in zip(upstream, expected, strict=True) if value > -math.inf
    )
    torch.testing.assert_close(
        torch.autograd.grad(actual, actual_inputs, upstream.to(actual.device)),
        torch.autograd.grad(expected_sum, expected_inputs, materialize_grads=True),
        atol=1e-4,
        rtol=0,
        check_dtype=False,
        check_device=False,
    )


def assert_partition_matches_enumeration(weights, device):
    actual_inputs = weights.copy_to(device)
    expected_inputs = weights.copy_to(torch.float64)
    expected = [trees.log_partition for trees in enumerate_batch(expected_inputs)]
    actual = actual_inputs.build_distribution().log_partition
    assert_same_log_partition(actual, actual_inputs, expected, expected_inputs)
