import pytest
from families import build_batch

from trainer.modules.vocabulary import Vocabulary, select_words

WORD_COUNTS = {"the": 4, "n": 3, "1,000": 2, "2.5": 2, "cat": 2, "7": 1, "10-year": 1, "30-year": 1, "owl": 1}


@pytest.mark.parametrize(
    ("max_size", "min_count", "fold_digits", "expected"),
    [
        (9, 2, False, ["the", "n", "1,000", "2.5", "cat"]),
        (9, 2, True, ["N", "the", "n", "cat", "N-year"]),
        (9, 1, True, ["N", "the", "n", "cat", "N-year", "owl"]),
        (2, 1, True, ["N", "the"]),
    ],
)
def test_entries_are_ranked_by_their_total_count(max_size, min_count, fold_digits, expected):
    entries, _ = select_words(WORD_COUNTS, max_size, min_count, fold_digits)
    assert entries == expected


def test_folded_numbers_share_an_index_that_the_letter_n_does_not_have():
    _, word_indices = select_words(WORD_COUNTS, max_size=9, min_count=2, fold_digits=True)
    batch = build_batch([["7", "2.5", "N", "30-Year", "owl"]])
    assert Vocabulary(word_indices)(batch).tolist() == [0, 0, 2, 4, 5]
