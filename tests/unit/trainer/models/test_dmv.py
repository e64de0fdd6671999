"""The initialisation of the dependency model by word classes and EM."""

from collections import Counter

from families import build_batch

from data_store.embeddings.store import CorpusStatistics
from trainer.config.loader import resolve_settings
from trainer.models.base import build_model

NOUNS = [f"noun{index}" for index in range(120)]
VERBS = [f"verb{index}" for index in range(120)]


def test_em_attaches_a_frequent_word_to_a_rarer_one():
    sentences = [(noun, "ga", verb) for noun, verb in zip(NOUNS, VERBS, strict=True)] * 2
    counts = dict(Counter(word for words in sentences for word in words).most_common())
    statistics = CorpusStatistics(list(counts), sum(counts.values()), 0, {}, {}, word_counts=counts)
    model = build_model(resolve_settings(None, {"model": "dmv", "categories": 6}), statistics, 0)
    batch = build_batch(sentences)
    initial_log_likelihood = model.eval()(batch).log_likelihood.mean()

    model.fit_initial_parameters([batch])

    model.requires_grad_(False)
    assert model(batch).log_likelihood.mean() > initial_log_likelihood + 5
    assert 1 not in model.decode(batch, "minimum-risk").heads
