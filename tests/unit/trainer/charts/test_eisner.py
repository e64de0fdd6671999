"""Eisner's chart against the enumeration of projective dependency trees."""

import itertools
from functools import cache

import numpy as np
import pytest
import torch
from tree_enumeration import assert_same_log_partition

from trainer.charts.eisner import ValenceWeights, compute_eisner_inside, decode_heads

LENGTHS = [4, 2, 1, 3]
ROOT = -1


def is_descendant(heads, word, ancestor):
    for _ in heads:  # A longer path has a cycle.
        if word in (ancestor, ROOT):
            break
        word = heads[word]
    return word == ancestor


def is_projective_tree(heads):
    has_one_root = heads.count(ROOT) == 1
    is_connected = all(is_descendant(heads, word, ROOT) for word in range(len(heads)))
    is_projective = all(
        is_descendant(heads, inner_word, head)
        for word, head in enumerate(heads)
        for inner_word in range(min(word, head) + 1, max(word, head))
    )
    return has_one_root and is_connected and is_projective


@cache
def enumerate_projective_trees(word_count):
    return list(filter(is_projective_tree, itertools.product(range(ROOT, word_count), repeat=word_count)))


def score_tree(weights, row, heads):
    root, attach, decide = (tensor[row].double() for tensor in weights)
    score = sum(root[word] if head == ROOT else attach[head, word] for word, head in enumerate(heads))
    for head in range(len(heads)):
        dependent_counts = [heads[:head].count(head), heads[head:].count(head)]
        for side, dependent_count in enumerate(dependent_counts):
            for attached_count in range(dependent_count + 1):
                has_dependent = attached_count > 0
                is_stop = attached_count == dependent_count
                score = score + decide[head, side, int(has_dependent), int(is_stop)]
    return score


@pytest.mark.parametrize("scale", [1, 500])
def test_the_eisner_chart_matches_enumeration(scale):
    torch.manual_seed(0)
    shapes = [(4, 4), (4, 4, 4), (4, 4, 2, 2, 2)]
    weights = ValenceWeights(*((scale * torch.randn(shape)).requires_grad_() for shape in shapes))
    scores = [
        torch.stack([score_tree(weights, row, heads) for heads in enumerate_projective_trees(length)])
        for row, length in enumerate(LENGTHS)
    ]
    assert list(map(len, scores)) == [30, 2, 1, 7]
    log_partition, _ = compute_eisner_inside(weights, torch.tensor(LENGTHS))
    expected = [sentence_scores.logsumexp(0) for sentence_scores in scores]
    assert_same_log_partition(log_partition, weights, expected, weights)


@pytest.mark.parametrize("seed", range(5))
def test_decode_heads_finds_a_best_tree(seed):
    arc_scores = np.random.default_rng(seed).integers(3, size=(6, 5))  # With ties. The last row is ROOT.
    tree_scores = {heads: arc_scores[heads, range(5)].sum() for heads in enumerate_projective_trees(5)}
    heads = decode_heads(arc_scores[ROOT], arc_scores[:ROOT])
    assert tree_scores[tuple(heads)] == max(tree_scores.values())
