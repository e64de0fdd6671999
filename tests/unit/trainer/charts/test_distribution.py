"""The log partition, gradients, marginals and entropy of `TreeDistribution` against enumeration."""

import itertools
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from tree_enumeration import (
    CATEGORY_COUNT,
    LENGTHS,
    WEIGHT_CASES,
    assert_partition_matches_enumeration,
    assert_same_log_partition,
    enumerate_batch,
    generate_weights,
)

from trainer.charts import distribution
from trainer.charts.distribution import TreeDistribution

# Triton's interpreter is slow, so tests/nightly has its other cases.
TRITON_CASES = ["plain", "zero rules", "forbidden words and spans", "a grammar per sentence"]


@pytest.mark.parametrize(
    ("backend_device", "case"),
    [*itertools.product(["numba", "torch"], WEIGHT_CASES), *itertools.product(["triton"], TRITON_CASES)],
    indirect=["backend_device"],
)
def test_log_partition_and_gradients_match_enumeration(case, backend_device):
    assert_partition_matches_enumeration(generate_weights(0, **WEIGHT_CASES[case]), backend_device)


@pytest.mark.parametrize("case", ["plain", "sparse rules", "zero rules"])
def test_marginals_and_minimum_risk_trees_match_enumeration(case, backend_device):
    weights = generate_weights(0, **WEIGHT_CASES[case])
    with torch.inference_mode():
        distribution = weights.copy_to(backend_device).build_distribution()
        marginals = distribution.marginals.double().cpu()
        decoded_trees = distribution.minimum_risk

    for index, trees in enumerate(enumerate_batch(weights)):
        expected = torch.zeros_like(marginals[index])
        for spans, probabilities in zip(trees.bracketings, trees.probabilities, strict=True):
            for node, (start, end) in enumerate(spans):
                expected[start, end - 1].index_add_(0, trees.labellings[:, node], probabilities)
        torch.testing.assert_close(marginals[index], expected, atol=1e-4, rtol=0)

        correct_span_counts = [
            sum(expected[start, end - 1].sum().item() for start, end in spans) for spans in trees.bracketings
        ]
        bracketing_index, _ = trees.find_tree(decoded_trees[index])
        assert correct_span_counts[bracketing_index] == pytest.approx(max(correct_span_counts), abs=1e-4)
        for start, end, category in decoded_trees[index]:
            cell = expected[start, end - 1]
            assert cell[category].item() == pytest.approx(cell.max().item(), abs=1e-4)


@pytest.mark.parametrize("case", ["plain", "rules beyond float64", "zero rules"])
def test_pair_scores_and_preterminals_match_enumeration(case, backend_device):
    weights = generate_weights(0, **WEIGHT_CASES[case])
    parent_rules = weights.rules[:-1].clone().requires_grad_()
    pair_scores = torch.randn(len(LENGTHS), CATEGORY_COUNT, CATEGORY_COUNT, requires_grad=True)
    inputs = weights._replace(rules=parent_rules, emissions=weights.emissions.to(backend_device))
    distribution = inputs.build_distribution(pair_scores)

    preterminal_rules = torch.full((1, CATEGORY_COUNT, CATEGORY_COUNT), -math.inf)
    dense_rules = torch.cat([parent_rules, preterminal_rules]).double() + pair_scores[:, None]
    enumerated = enumerate_batch(weights._replace(rules=dense_rules))
    leaves = [parent_rules, pair_scores]
    expected = [trees.log_partition for trees in enumerated]
    assert_same_log_partition(distribution.log_partition, leaves, expected, leaves)
    for nodes, trees in zip(distribution.viterbi, enumerated, strict=True):
        assert trees.scores[trees.find_tree(nodes)].item() == pytest.approx(
            trees.scores.max().item(), abs=1e-6
        )


@pytest.mark.parametrize("case", ["plain", "sparse rules", "rules beyond float64", "zero rules"])
def test_entropy_matches_enumeration(case):
    weights = generate_weights(0, **WEIGHT_CASES[case])
    expected = [torch.special.entr(trees.probabilities).sum().item() for trees in enumerate_batch(weights)]
    assert weights.build_distribution().entropy.tolist() == pytest.approx(expected, abs=1e-6)


def test_the_best_tree_counts_even_if_both_of_its_children_underflow(backend_device):
    rules = torch.full((2, 2, 2), -math.inf)
    rules[0, 0, 0] = -500.0
    rules[0, 1, 1] = 0.0
    emissions = torch.tensor([[[0.0, -200.0], [0.0, -200.0]]], device=backend_device)
    assert TreeDistribution(torch.zeros(2), rules, emissions).log_partition.item() == pytest.approx(-400.0)


def test_the_inputs_and_the_denormal_mode_are_unchanged():
    weights = generate_weights(0)
    distribution = weights.build_distribution()
    assert all(distribution.viterbi)
    assert all(distribution.minimum_risk)
    torch.testing.assert_close(weights, generate_weights(0), equal_nan=True, atol=0, rtol=0)
    assert sys.float_info.min / 2 > 0


@pytest.mark.parametrize(
    ("invalid_arguments", "message"),
    [
        ({"root": torch.zeros(4)}, "root must have shape"),
        ({"rules": torch.zeros(3, 9)}, "rules must have shape"),
        ({"emissions": torch.zeros(5, 3)}, "emissions must have shape"),
        ({"lengths": [5, 0]}, "between 1 and 5"),
        ({"lengths": [6, 1]}, "between 1 and 5"),
        ({"span_scores": torch.zeros(2, 6, 6)}, "span_scores must have shape"),
        ({"pair_scores": torch.zeros(3, 3)}, "pair_scores must have shape"),
    ],
)
def test_an_invalid_argument_is_named_in_the_error(invalid_arguments, message):
    arguments = {"root": torch.zeros(3), "rules": torch.zeros(3, 3, 3), "emissions": torch.zeros(2, 5, 3)}
    with pytest.raises(ValueError, match=message):
        TreeDistribution(**arguments | invalid_arguments)


@pytest.mark.parametrize("rule_scale", [1, 30, 1_000])
def test_log_partition_without_gradients_equals_that_with_them(rule_scale):
    """Without gradients, the outside pass is skipped if the rules' range allows it."""
    generator = torch.Generator().manual_seed(0)
    shapes = [(3,), (3, 3, 3), (2, 6, 3)]
    root, rules, emissions = (torch.randn(shape, generator=generator).double() for shape in shapes)
    weights = (root, rule_scale * rules, 1_000 * emissions)
    expected = TreeDistribution(*(weight.clone().requires_grad_() for weight in weights)).log_partition
    torch.testing.assert_close(TreeDistribution(*weights).log_partition, expected.detach())


def test_two_threads_compute_their_charts_at_the_same_time(monkeypatch):
    barrier = threading.Barrier(2, timeout=30)
    compute_posterior = distribution.compute_exact_posterior

    def compute_after_barrier(potentials):
        barrier.wait()
        return compute_posterior(potentials)

    def decode_sentence(length):
        return TreeDistribution(torch.zeros(1), torch.zeros(1, 1, 1), torch.zeros(1, length, 1)).minimum_risk

    monkeypatch.setattr(distribution, "compute_exact_posterior", compute_after_barrier)
    with ThreadPoolExecutor(2) as pool:
        assert [len(nodes) for (nodes,) in pool.map(decode_sentence, (2, 3))] == [3, 5]
