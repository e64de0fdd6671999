import math

import numpy as np
import pytest

from data_store.encoders.word_statistics import WordFeatures, WordTermWeights
from trainer.training.boundary_words import BoundaryCounts

SENTENCES = [["The", "dog", "ran", ",", "the", "dog", "."], ["the", "end"]]
NO_WEIGHTS = WordTermWeights(*[0] * len(WordTermWeights._fields))

# "the" is 3 and "dog" 2 of the 7 words, and 3 words follow a boundary.
THE_FIRST = math.log((3 + 2) / (3 * 3 / 7 + 2))
THE_LAST = math.log((0 + 2) / (3 * 3 / 7 + 2))
DOG_FIRST = math.log((0 + 2) / (2 * 3 / 7 + 2))
DOG_LAST = math.log((1 + 2) / (2 * 3 / 7 + 2))
THE_FREQUENCY = math.log(1 + 1000 * 3 / 9)
DOG_FREQUENCY = math.log(1 + 1000 * 2 / 9)
VARIETY = math.log((2 + 2) / (1 + 2))  # Of both words: two words follow each, and one precedes it.
ASSOCIATION = math.log(2 / (3 * 2 / 9 + 1))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("first", [(THE_FIRST, 0), (DOG_FIRST, 0), (0, 0), (0, 0)]),
        ("last", [(0, THE_LAST), (0, DOG_LAST), (0, 0), (0, 0)]),
        ("frequency", [(THE_FREQUENCY, -THE_FREQUENCY), (DOG_FREQUENCY, -DOG_FREQUENCY), (0, 0), (0, 0)]),
        ("variety", [(VARIETY, -VARIETY), (VARIETY, -VARIETY), (0, 0), (0, 0)]),
        ("punctuation", [(0, 0), (0, 0), (0, 0), (-1, 1)]),
        ("neighbour", [(0, DOG_FIRST), (THE_LAST, 0), (DOG_LAST, 0), (0, 0)]),
        ("association", [(0, ASSOCIATION), (ASSOCIATION, 0), (0, 0), (0, 0)]),
    ],
)
def test_each_term_follows_its_formula(term, expected):
    statistics = BoundaryCounts(SENTENCES).compute_statistics()
    scores = statistics.score_boundaries([["THE", "dog", "unseen", "."]], NO_WEIGHTS._replace(**{term: 1}))
    np.testing.assert_allclose(scores, expected, atol=1e-5)


def test_scores_do_not_depend_on_the_neighbouring_sentences():
    statistics = BoundaryCounts(SENTENCES).compute_statistics()
    weights = WordTermWeights(*range(1, len(NO_WEIGHTS) + 1))
    sentences = [["dog", "the"], ["dog"], [], ["the"], ["dog", "ran"]]
    expected = np.concatenate([statistics.score_boundaries([words], weights) for words in sentences])
    np.testing.assert_array_equal(statistics.score_boundaries(sentences, weights), expected)


def test_corpus_of_punctuation_alone_is_counted():
    counts = BoundaryCounts([["?", "?"]])
    assert counts.compute_statistics().words == {"?": WordFeatures(is_punctuation=True)}
    assert counts.compute_frequency_lead() == 0


def test_a_frequent_word_leads_in_a_text_and_trails_in_its_mirror_image():
    sentences = [["the", f"noun{index}", f"verb{index}"] for index in range(20)]
    expected = math.log(1 + 1000 / 3) - math.log(1 + 1000 / 60)
    assert BoundaryCounts(sentences).compute_frequency_lead() == pytest.approx(expected)
    assert BoundaryCounts(words[::-1] for words in sentences).compute_frequency_lead() == pytest.approx(
        -expected
    )
