"""The character model of unknown words."""

import itertools
import math

import pytest

from trainer.inference import spelling
from trainer.inference.spelling import SpellingModel, count_case_folded_characters


def enumerate_strings(alphabet, max_length):
    for length in range(1, max_length + 1):
        yield from map("".join, itertools.product(alphabet, repeat=length))


@pytest.mark.parametrize(
    ("training_words", "known_words"),
    [(["a", "b", "ab"], ["a", "b", "ab"]), (["a", "b", "ba", "abab"], ["a"]), ([], [])],
)
def test_probabilities_of_all_unknown_words_sum_to_one(training_words, known_words, monkeypatch):
    # With a high probability of ending, strings of up to 8 characters hold nearly all of the mass.
    monkeypatch.setattr(spelling, "_BASE_END_PROBABILITY", 0.8)
    model = SpellingModel(training_words, known_words)
    # "z" represents every character that is not in the training words: all have the same probability.
    unseen_character_count = count_case_folded_characters() - 2
    total = sum(
        math.exp(model.compute_log_probability(word)) * unseen_character_count ** word.count("z")
        for word in enumerate_strings("abz", max_length=8)
        if word not in known_words
    )
    assert 0.98 < total <= 1


def test_a_probability_matches_the_witten_bell_formula():
    model = SpellingModel(["a"], known_words=[])
    # Each context of "a" has one successor, except the empty one, which has "a" and the end.
    unigram_a = (1 + 2 * 0.8 / count_case_folded_characters()) / 4
    unigram_end = (1 + 2 * 0.2) / 4
    a_after_start = (1 + unigram_a) / 2
    end_after_start_and_a = (1 + (1 + unigram_end) / 2) / 2
    empty_string = unigram_end / 2
    expected = a_after_start * end_after_start_and_a / (1 - empty_string)
    assert math.exp(model.compute_log_probability("a")) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(
    "word", ["狗", "🙂", "\0", "\ud800", "\U0010ffff", "two words", "x" * 10_000], ids=len
)
def test_any_string_has_a_positive_probability(word):
    assert -math.inf < SpellingModel(["dog"], ["dog"]).compute_log_probability(word) < 0


def test_case_is_ignored():
    model = SpellingModel(["dog"], ["dog"])
    assert model.compute_log_probability("Straße") == model.compute_log_probability("strasse")


def test_a_spelling_like_those_of_the_vocabulary_is_more_probable():
    words = ["walked", "talked", "walking", "jumping"]
    model = SpellingModel(words, words)
    assert model.compute_log_probability("talking") > model.compute_log_probability("gnikalt") + 10
