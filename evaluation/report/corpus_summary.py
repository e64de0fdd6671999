"""Summarize the consensus parses of a corpus in one pass and in bounded memory."""

import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from evaluation.consensus.parse import Parse
from evaluation.report.structure import CategoryUsage, count_categories

MAX_BROWSER_WORDS = 400_000
MAX_SAMPLE_WORDS = 200_000


@dataclass(frozen=True)
class CorpusSummary:
    """What the metrics and the report need from the consensus parses.

    Attributes:
        sentence_count: The size of the corpus.
        support_counts: The number of phrases with each support in the whole corpus, roots excluded.
        first_parses: The parses of the first sentences, up to `MAX_BROWSER_WORDS` words.
        sampled_parses: All parses if the corpus has at most `MAX_SAMPLE_WORDS` words, and otherwise a
            uniform random sample of at most that many words.
    """

    sentence_count: int
    support_counts: Counter[float]
    first_parses: list[Parse]
    sampled_parses: list[Parse]

    @cached_property
    def categories(self) -> dict[str, CategoryUsage]:
        return count_categories(parse.tree for parse in self.sampled_parses)


class _ParseSampler:
    """A Bernoulli sample of a stream, whose rate is halved whenever the sample exceeds its word limit."""

    def __init__(self) -> None:
        self.parses: list[Parse] = []
        self._word_count = 0
        self._rate = 1.0
        self._rng = random.Random(0)

    def add(self, parse: Parse) -> None:
        if self._rng.random() >= self._rate:
            return
        self.parses.append(parse)
        self._word_count += len(parse.tree.words)
        while self._word_count > MAX_SAMPLE_WORDS:
            self._rate /= 2
            self.parses = [sampled for sampled in self.parses if self._rng.random() < 0.5]
            self._word_count = sum(len(sampled.tree.words) for sampled in self.parses)


def summarize_corpus(parses: Iterable[Parse]) -> CorpusSummary:
    """Read `parses` once. The same parses always give the same sample."""
    sentence_count = 0
    word_count = 0
    support_counts: Counter[float] = Counter()
    first_parses = []
    sampler = _ParseSampler()
    for parse in parses:
        sentence_count += 1
        word_count += len(parse.tree.words)
        support_counts.update(parse.support[1:])
        sampler.add(parse)
        if word_count <= MAX_BROWSER_WORDS:
            first_parses.append(parse)
    return CorpusSummary(sentence_count, support_counts, first_parses, sampler.parses)
