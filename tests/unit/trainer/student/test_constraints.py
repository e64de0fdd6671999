"""Constrained decoding and the induced features, against enumeration."""

from itertools import combinations, product

import numpy as np
import pytest

from data_store.trees import Tree
from data_store.trees.projection import project_heads
from evaluation.consensus.parse import Parse
from trainer.student.annotation import Annotation
from trainer.student.constraints import apply_annotation, compute_crossing_penalties, decode_constrained_heads
from trainer.student.examples import Example

PARSE = Parse(
    Tree.from_spans("abcde", "TTTTT", [(0, 5, "A"), (0, 3, "B"), (1, 3, "C"), (3, 5, "D")]),
    (1, 0.9, 0.8, 0.7),
)


def count_crossings(start, end, phrases):
    words = set(range(start, end))
    others = [set(range(first, last)) for first, last, _ in phrases]
    return sum(bool(words & other and words - other and other - words) for other in others)


@pytest.mark.parametrize(
    "known_heads", [(None,) * 4, (None, 0, None, -1), (2, 3, None, None), (2, -1, None, None)]
)
@pytest.mark.parametrize("random_seed", range(3))
def test_heads_are_the_best_that_satisfy_the_constraints(known_heads, random_seed):
    probabilities = np.random.default_rng(random_seed).dirichlet(np.ones(4), 4)
    candidates = [
        heads
        for heads in product(range(-1, 4), repeat=4)
        if heads.count(-1) == 1 and not project_heads(heads).has_cycle
        if all(known in (None, head) for known, head in zip(known_heads, heads, strict=True))
    ]
    projective = [heads for heads in candidates if not project_heads(heads).has_gap]
    expected = max(
        projective or candidates,
        key=lambda heads: sum(
            probabilities[word, word if head < 0 else head] for word, head in enumerate(heads)
        ),
    )
    assert decode_constrained_heads(probabilities, known_heads) == expected


def test_known_phrases_replace_those_that_cross_them():
    parse = apply_annotation(PARSE, Annotation(((0, 5, "?"), (0, 2, "NP"), (0, 2, "N"), (3, 5, "?"))))
    assert parse.tree.constituents == ((0, 5, "A"), (0, 3, "B"), (0, 2, "NP"), (0, 2, "N"), (3, 5, "D"))
    assert parse.support == (1, 0.9, 1, 1, 1)


def test_crossing_spans_are_penalized_and_counted():
    phrases = PARSE.tree.constituents
    penalties = compute_crossing_penalties(Annotation(phrases), range(5))
    features = Example(PARSE.tree.words, induced=PARSE).induced_features
    for start, end in combinations(range(6), 2):
        crossing_count = count_crossings(start, end, phrases)
        assert (penalties[start, end - 1] < 0) == (crossing_count > 0)
        assert features[start, end - 1, 1] == pytest.approx(np.log1p(crossing_count))
