"""Viterbi, k-best, sampling and minimum-risk labelling."""

import math

import numpy as np
import pytest
import torch
from tree_enumeration import LENGTHS, WEIGHT_CASES, enumerate_batch, enumerate_sentence, generate_weights

from trainer.charts.decoding.minimum_risk import decode_minimum_risk
from trainer.charts.distribution import TreeDistribution
from trainer.charts.semiring import LEAST_COST, run_cky


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("case", WEIGHT_CASES)
def test_viterbi_matches_enumeration(case, seed):
    weights = generate_weights(seed, **WEIGHT_CASES[case])
    for nodes, trees in zip(weights.build_distribution().viterbi, enumerate_batch(weights), strict=True):
        best_score = trees.scores.max().item()
        if best_score == -math.inf:
            assert nodes == []
        else:
            assert trees.scores[trees.find_tree(nodes)].item() == pytest.approx(best_score, abs=1e-6)


def test_viterbi_matches_plain_cky_at_a_realistic_size():
    torch.manual_seed(0)
    root = torch.randn(30).double()
    rules = 9 * torch.randn(30, 30, 30).double()
    emissions = 99 * torch.randn(40, 30).double()
    (nodes,) = TreeDistribution(root, rules, emissions[None]).viterbi

    categories = {(start, end): category for start, end, category in nodes}
    score = root[categories[0, 40]]
    for index, (start, end, category) in enumerate(nodes):
        if end - start == 1:
            score = score + emissions[start, category]
        else:
            middle = nodes[index + 1][1]
            score = score + rules[category, categories[start, middle], categories[middle, end]]
    least_cost = run_cky(LEAST_COST, root, rules, emissions, torch.zeros(40, 40, 1))
    assert score.item() == pytest.approx(-least_cost.item(), abs=1e-6)


@pytest.mark.parametrize("case", ["plain", "sparse rules", "rules beyond float64", "zero rules"])
def test_the_k_best_trees_match_enumeration(case):
    weights = generate_weights(0, **WEIGHT_CASES[case])
    k_best_lists = weights.build_distribution().best_trees(12)
    for k_best, trees in zip(k_best_lists, enumerate_batch(weights), strict=True):
        expected_scores = trees.scores[trees.scores > -math.inf].sort(descending=True).values[:12].tolist()
        tree_indices = [trees.find_tree(nodes) for _, nodes in k_best]
        assert [score for score, _ in k_best] == pytest.approx(expected_scores)
        assert [trees.scores[index].item() for index in tree_indices] == pytest.approx(expected_scores)
        assert len(set(tree_indices)) == len(tree_indices)


def test_sampled_trees_have_their_enumerated_frequencies():
    sample_count = 6_000
    root, rules, emissions, span_scores = generate_weights(0, zero_rule_rate=0.5)
    emissions = emissions[0, :3]
    span_scores = span_scores[0, :3, :3]
    (samples,) = TreeDistribution(root, rules, emissions[None], None, span_scores[None]).sample(
        sample_count, 0
    )

    trees = enumerate_sentence(root, rules, emissions, span_scores)
    counts = torch.zeros_like(trees.scores)
    for nodes in samples:
        counts[trees.find_tree(nodes)] += 1
    expected_counts = sample_count * trees.probabilities
    assert counts[expected_counts == 0].sum() == 0
    assert ((counts - expected_counts).abs() <= 4 * expected_counts.sqrt() + 1).all()


def test_minimum_risk_copies_no_category_axis_from_a_device_and_gives_the_cpu_result():
    copied_shapes = []

    class DeviceTensor(torch.Tensor):
        """Claims not to be on the CPU, and records each copy to the host."""

        is_cpu = False

        def cpu(self):
            copied_shapes.append(self.shape)
            return self.as_subclass(torch.Tensor)

    torch.manual_seed(0)
    lengths = torch.tensor(LENGTHS)
    marginals = torch.randint(3, (len(LENGTHS), 5, 5, 7)).float()  # With ties between categories.
    span_marginals = marginals.sum(-1)
    nodes = decode_minimum_risk(span_marginals, marginals.as_subclass(DeviceTensor), lengths)
    assert copied_shapes == [span_marginals.shape]
    np.testing.assert_array_equal(nodes, decode_minimum_risk(span_marginals, marginals, lengths))
