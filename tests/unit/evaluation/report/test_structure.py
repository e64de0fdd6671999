"""Category and shape statistics of trees that are small enough to check by inspection."""

import pytest

from data_store.formats.brackets import read_brackets
from evaluation.report.structure import (
    compute_embedding_depth,
    count_categories,
    count_head_directions,
    find_branching_directions,
)

LEFT_BRANCHING = "(S (S (S (A a) (A b)) (A c)) (A d))"
RIGHT_BRANCHING = "(S (A a) (S (A b) (S (A c) (A d))))"
CENTRE_EMBEDDED = "(S (A a) (S (P (A b) (A c)) (A d)))"


def read_tree(line):
    (sentence,) = read_brackets([line], "test.trees")
    return sentence.tree


@pytest.mark.parametrize(
    ("line", "expected_depth"),
    [
        (LEFT_BRANCHING, 1),
        (RIGHT_BRANCHING, 1),
        (CENTRE_EMBEDDED, 2),
        ("(S (A a) (P (A b) (A c)) (A d))", 2),
        ("(S (A a) (P (Q (A b) (A c))) (A d))", 2),
        ("(S (A a) (S (P (A b) (P (Q (A c) (A d)) (A e))) (A f)))", 3),
    ],
)
def test_only_centre_embedding_adds_depth(line, expected_depth):
    assert compute_embedding_depth(read_tree(line)) == expected_depth


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (LEFT_BRANCHING, {(0, 4): "left", (0, 3): "left"}),
        (CENTRE_EMBEDDED, {(0, 4): "right", (1, 4): "left"}),
        ("(S (A a) (P (A b) (A c)) (A d))", {}),
        ("(S (S (A a) (P (A b) (A c))) (A .))", {(0, 3): "right"}),
        ("(S (P (A a) (A b)) (A ,) (P (A c) (A d)))", {(0, 4): "neither"}),
    ],
)
def test_only_phrases_with_two_children_besides_punctuation_branch(line, expected):
    assert find_branching_directions(read_tree(line)) == expected


def test_head_directions_exclude_the_root_and_punctuation():
    tree = read_tree("(S (A a) (A b) (A c) (A d) (A .))")
    assert count_head_directions(tree, [2, 2, -1, 2, 2]) == {"head last": 2, "head first": 1}


def test_categories_count_words_phrases_and_rules():
    categories = count_categories([read_tree(CENTRE_EMBEDDED)])
    assert list(categories) == ["A", "S", "P"]
    assert categories["A"].words == {"a": 1, "b": 1, "c": 1, "d": 1}
    assert categories["P"].phrases == {"b c": 1}
    assert categories["S"].rules == {("A", "S"): 1, ("P", "A"): 1}
