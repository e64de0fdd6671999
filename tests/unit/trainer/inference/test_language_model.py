"""Prefix probabilities and sampled sentences, against enumeration on small grammars."""

import itertools
from collections import Counter
from functools import cache

import numpy as np
import pytest

from data_store.errors import TreequorumError
from trainer.inference import language_model
from trainer.inference.language_model import LanguageModel, RuleTables


def generate_tables(seed, branching_probability):
    """Return a random grammar with two categories and two words."""
    rng = np.random.default_rng(seed)
    binary = branching_probability * rng.dirichlet(np.ones(4), 2).reshape(2, 2, 2)
    root = rng.dirichlet(np.ones(2))
    lexical = (1 - branching_probability) * rng.dirichlet(np.ones(2), 2)
    return RuleTables(root, binary, lexical)


def enumerate_sentence_probabilities(tables, max_length):
    @cache
    def compute_inside(words):
        if len(words) == 1:
            return tables.lexical[:, words[0]]
        splits = range(1, len(words))
        return sum(
            tables.binary @ compute_inside(words[split:]) @ compute_inside(words[:split]) for split in splits
        )

    lengths = range(1, max_length + 1)
    sentences = (words for length in lengths for words in itertools.product((0, 1), repeat=length))
    return {words: tables.root @ compute_inside(words) for words in sentences}


@pytest.mark.parametrize(
    ("branching_probability", "termination_probability"), [(0.05, 1), (0.95, 0.05 / 0.95)]
)
def test_prefix_probabilities_match_enumeration(branching_probability, termination_probability):
    tables = generate_tables(0, branching_probability)
    probabilities = enumerate_sentence_probabilities(tables, max_length=12)

    def sum_completions(prefix):
        return sum(value for words, value in probabilities.items() if words[: len(prefix)] == prefix)

    for words in [(0,), (1, 0), (0, 1, 1), (1, 1, 0, 1)]:
        prefix_probabilities = [sum_completions(words[:length]) for length in range(1, len(words) + 1)]
        expected = np.array([*prefix_probabilities, probabilities[words]]) / termination_probability
        actual = np.exp(LanguageModel(tables).compute_prefix_log_probabilities(list(words)))
        assert actual == pytest.approx(expected, rel=1e-5)


def test_prefix_probabilities_of_a_grammar_whose_last_categories_never_branch():
    """Its sentences are a^k b for k >= 1, with probability 2^-k."""
    tables = RuleTables(np.eye(3)[0], np.zeros((3, 3, 3)), np.zeros((3, 2)))
    tables.binary[0, 1, [0, 2]] = 0.5
    tables.lexical[1:] = np.eye(2)
    prefixes = LanguageModel(tables).compute_prefix_log_probabilities([0, 0, 0, 1])
    assert np.exp(prefixes) == pytest.approx([1, 1 / 2, 1 / 4, 1 / 8, 1 / 8])


def test_sampled_sentences_have_their_enumerated_frequencies():
    tables = generate_tables(1, 0.3)
    sample_count = 8_000
    samples = LanguageModel(tables).sample(sample_count, np.random.default_rng(0))
    counts = Counter(tuple(sample.word_indices) for sample in samples)
    for words, probability in enumerate_sentence_probabilities(tables, max_length=4).items():
        expected_count = sample_count * probability
        assert abs(counts[words] - expected_count) <= 4 * expected_count**0.5 + 1


def build_deterministic_tables():
    """Return the grammar 0 -> 1 2, 1 -> 2 3, in which category 2 emits word 0 and category 3 word 1."""
    tables = RuleTables(np.eye(4)[0], np.zeros((4, 4, 4)), np.zeros((4, 2)))
    tables.binary[0, 1, 2] = 1
    tables.binary[1, 2, 3] = 1
    tables.lexical[2:] = np.eye(2)
    return tables


def test_a_sampled_tree_has_its_spans_in_preorder():
    (sample,) = LanguageModel(build_deterministic_tables()).sample(1, np.random.default_rng(0))
    assert sample.word_indices == [0, 1, 0]
    assert sample.nodes == [(0, 3, 0), (0, 2, 1), (0, 1, 2), (1, 2, 3), (2, 3, 2)]


def test_sampling_fails_if_every_sentence_is_too_long(monkeypatch):
    monkeypatch.setattr(language_model, "MAX_SENTENCE_WORDS", 2)
    with pytest.raises(TreequorumError, match="over 2 words"):
        LanguageModel(build_deterministic_tables()).sample(1, np.random.default_rng(0))
