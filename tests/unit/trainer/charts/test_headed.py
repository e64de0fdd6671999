"""The lexicalized chart against the enumeration of its trees."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest
import torch
from tree_enumeration import assert_same_log_partition

from trainer.charts import headed
from trainer.charts.headed import HeadedWeights, compute_headed_inside, decode_phrase_heads

LENGTHS = [4, 2, 1, 3]
WORD_CATEGORY = 2


class Subtree(NamedTuple):
    head: int
    category: int
    score: torch.Tensor
    nodes: set[tuple[int, int, int]]
    """(first word, last word, head word)."""


def enumerate_trees(weights, span_scores, row, start, end):
    """Return every tree over words `start` to `end` of `row`. Its score includes the root's weight."""
    root, state, head_child, dependent_child = (tensor[row].double() for tensor in weights)

    def enumerate_subtrees(first, last):
        span_score = span_scores[row, first, last].double()
        if first == last:
            yield Subtree(first, WORD_CATEGORY, span_score, {(first, last, first)})
        for split in range(first, last):
            for children in itertools.product(
                enumerate_subtrees(first, split), enumerate_subtrees(split + 1, last)
            ):
                for category, side in itertools.product(range(WORD_CATEGORY), range(2)):
                    dependent = children[side]
                    governor = children[1 - side]
                    state_scores = (
                        state[governor.head, category].expand(2, -1)[side]
                        + head_child[governor.category]
                        + dependent_child[dependent.head, dependent.category, side]
                    )
                    score = state_scores.logsumexp(0) + governor.score + dependent.score + span_score
                    nodes = {(first, last, governor.head)} | governor.nodes | dependent.nodes
                    yield Subtree(governor.head, category, score, nodes)

    return [
        tree._replace(score=tree.score + root[tree.head, tree.category])
        for tree in enumerate_subtrees(start, end - 1)
    ]


def extract_heads(nodes):
    """Each word depends on the head of the smallest span that contains it and has a different head."""
    heads = {}
    for first, last, head in sorted(nodes, key=lambda node: node[1] - node[0]):
        for word in range(first, last + 1):
            if word != head:
                heads.setdefault(word, head)
    return [heads.get(word, -1) for word in range(len(heads) + 1)]


def sample_weights(scale=1, side_count=1):
    torch.manual_seed(0)
    shapes = [(4, 4, 3), (4, 4, 2, side_count, 2), (4, 3, 2), (4, 4, 3, 2, 2)]
    return HeadedWeights(*((-scale * torch.rand(shape)).requires_grad_() for shape in shapes))


def test_each_segment_of_a_sentence_over_the_limit_has_its_own_root(monkeypatch):
    monkeypatch.setattr(headed, "MAX_CHART_WORDS", 2)
    weights = sample_weights()
    span_scores = torch.randn(4, 4, 4)
    log_partition, marginals = compute_headed_inside(weights, torch.tensor(LENGTHS), span_scores)

    def sum_trees(row, start, end):
        trees = enumerate_trees(weights, span_scores, row, start, end)
        return torch.stack([tree.score for tree in trees]).logsumexp(0)

    boundaries = [[0, 2, 4], [0, 2], [0, 1], [0, 1, 3]]
    expected = [
        sum(sum_trees(row, start, end) for start, end in itertools.pairwise(boundaries[row]))
        for row in range(len(LENGTHS))
    ]
    assert_same_log_partition(log_partition, weights, expected, weights)
    assert marginals.categories[0, 2, 3].sum().item() == pytest.approx(1)
    bracketing = np.array([(0, 4), (0, 2), (0, 1), (1, 2), (2, 4), (2, 3), (3, 4)])
    assert decode_phrase_heads(marginals.heads[0].numpy(), bracketing).tolist().count(-1) == 1


def test_an_inner_phrase_can_have_over_fifty_words():
    word_count = 60
    shapes = [(1, word_count, 2), (1, word_count, 1, 1, 1), (1, 2, 1), (1, word_count, 2, 2, 1)]
    weights = HeadedWeights(*map(torch.zeros, shapes))
    log_partition, _ = compute_headed_inside(weights, torch.tensor([word_count]))
    # Each of the Catalan number of binary trees has two choices of head at each phrase.
    phrase_count = word_count - 1
    tree_count = math.comb(2 * phrase_count, phrase_count) // word_count * 2**phrase_count
    assert log_partition.item() == pytest.approx(math.log(tree_count), abs=1e-4)


@pytest.mark.parametrize(("scale", "side_count"), [(3, 1), (3, 2), (90, 1)])
def test_the_headed_chart_matches_enumeration(scale, side_count):
    weights = sample_weights(scale, side_count)
    span_scores = torch.randn(4, 4, 4)
    log_partition, marginals = compute_headed_inside(weights, torch.tensor(LENGTHS), span_scores)

    trees = [enumerate_trees(weights, span_scores, row, 0, length) for row, length in enumerate(LENGTHS)]
    scores = [torch.stack([tree.score for tree in sentence_trees]) for sentence_trees in trees]
    expected = [sentence_scores.logsumexp(0) for sentence_scores in scores]
    assert_same_log_partition(log_partition, weights, expected, weights)

    torch.testing.assert_close(marginals.word_states[0].sum((1, 2)), torch.ones(4))
    head_marginals = marginals.heads[0].numpy()
    node_probabilities = Counter()
    for tree, probability in zip(trees[0], scores[0].softmax(0).tolist(), strict=True):
        node_probabilities.update(dict.fromkeys(tree.nodes, probability))
    for (first, last, head), probability in node_probabilities.items():
        assert head_marginals[first, last, head - first] == pytest.approx(probability, abs=1e-5)

    bracketing = [(0, 4), (0, 2), (0, 1), (1, 2), (2, 4), (2, 3), (3, 4)]
    candidates = [
        tree.nodes
        for tree in trees[0]
        if {(first, last + 1) for first, last, _ in tree.nodes} == set(bracketing)
    ]
    best_nodes = max(candidates, key=lambda nodes: sum(node_probabilities[node] for node in nodes))
    assert decode_phrase_heads(head_marginals, np.array(bracketing)).tolist() == extract_heads(best_nodes)
