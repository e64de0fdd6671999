import pytest

from evaluation.metrics.word_structure import WordStructure, compute_word_structure


def test_a_centre_embedded_clause_is_one_level_deeper():
    # [[[the rat] [[the cat] chased]] died]
    structure = compute_word_structure(6, [(0, 6), (0, 5), (0, 2), (2, 5), (2, 4)])
    assert structure == WordStructure(
        depth=[1, 1, 2, 2, 1, 1], nodes_opened=[3, 0, 2, 0, 0, 0], nodes_closed=[0, 1, 0, 1, 2, 1]
    )


@pytest.mark.parametrize("spans", [[(0, 4), (1, 4), (2, 4)], [(0, 4), (0, 3), (0, 2)]], ids=["right", "left"])
def test_uniform_branching_has_depth_one(spans):
    assert compute_word_structure(4, spans).depth == [1] * 4


def test_one_word_spans_and_duplicates_are_not_counted():
    assert compute_word_structure(2, [(0, 2), (0, 2), (0, 1)]).nodes_opened == [1, 0]
