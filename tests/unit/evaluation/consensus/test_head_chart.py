"""The chart against an enumeration of every choice of head children."""

from itertools import product

import numpy as np
import pytest

from evaluation.consensus.head_chart import compute_arc_marginals, decode_tree_heads

# Each tree as nested lists of word positions, and as spans.
TREES = {
    "one word": (0, [(0, 1)]),
    "binary": ([[0, 1], [2, [3, 4]]], [(0, 5), (0, 2), (2, 5), (3, 5)]),
    "flat": ([0, [1, 2, 3], 4, [5, 6]], [(0, 7), (1, 4), (5, 7)]),
    "repeated and empty spans": ([0, [1, 2]], [(0, 3), (0, 3), (0, 1), (1, 1), (1, 3), (1, 3), (3, 3)]),
}


def enumerate_arcs(node):
    """Yield the head word and the `{dependent: head}` arcs of each analysis of `node`."""
    if isinstance(node, int):
        yield node, {}
        return
    for children in product(*map(enumerate_arcs, node)):
        inner_arcs = {dependent: head for _, arcs in children for dependent, head in arcs.items()}
        for head, _ in children:
            yield head, inner_arcs | {word: head for word, _ in children if word != head}


@pytest.fixture(params=TREES)
def case(request):
    tree, spans = TREES[request.param]
    words = np.arange(spans[0][1])
    scores = np.random.default_rng(0).normal(size=(len(words), len(words)))
    columns = np.array([[arcs.get(word, word) for word in words] for _, arcs in enumerate_arcs(tree)])
    return scores, np.array(spans), columns, np.exp(scores[words, columns].sum(1))


def test_marginals_equal_those_of_enumeration(case):
    scores, spans, columns, weights = case
    expected = np.einsum("t,tdh->dh", weights / weights.sum(), np.eye(len(scores))[columns])
    np.testing.assert_allclose(compute_arc_marginals(scores, spans), expected, atol=1e-12)


def test_decoding_finds_the_best_tree(case):
    scores, spans, columns, weights = case
    expected = [-1 if head == word else head for word, head in enumerate(columns[weights.argmax()])]
    assert decode_tree_heads(scores, spans).tolist() == expected


def test_equal_scores_still_give_a_tree(case):
    scores, spans, columns, _ = case
    heads = decode_tree_heads(0 * scores, spans)
    assert np.where(heads < 0, np.arange(len(heads)), heads).tolist() in columns.tolist()
