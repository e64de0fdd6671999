"""Label the words and phrases of trees with two disjoint sets of categories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from data_store.trees import Tree
from data_store.trees.punctuation import find_marks
from evaluation.categories.phrases import PhraseLabeler
from evaluation.categories.words import WordFeatures, WordSequence, WordTagger

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

SENTENCE_LABEL = "P0"
"""The category of a span that has all words of its sentence."""


@dataclass(frozen=True)
class TreeLabeler:
    """Tags words `W0`, `W1`, ... and labels phrases `P1`, `P2`, ..., each in order of frequency.

    Punctuation at the edges of a span does not affect its label.
    """

    features: WordFeatures
    tagger: WordTagger
    phrases: PhraseLabeler

    @classmethod
    def fit(
        cls, words: WordSequence, trees: Sequence[Tree], max_tag_count: int, max_label_count: int
    ) -> TreeLabeler:
        """Cluster a sample of a corpus.

        Args:
            words: The sample.
            trees: The binary trees of its first sentences; their labels are ignored.
            max_tag_count: The limit on word categories.
            max_label_count: The limit on phrase categories, `SENTENCE_LABEL` included.
        """
        features = WordFeatures.fit(words)
        word_features = features.transform(words)
        tagger = WordTagger.fit(word_features, words, max_tag_count)
        posteriors = tagger.compute_posteriors(word_features, words.lengths)

        spans, is_sentence = _collect_spans(trees)
        is_clustered = ~is_sentence & (spans[:, 1] - spans[:, 0] > 1)
        is_clustered[0] |= not is_clustered.any()  # Sentences of one or two words have only a root.
        cluster_count = min(max_label_count - 1, posteriors.shape[1])
        phrases = PhraseLabeler.fit(
            word_features, posteriors, words.lengths, spans, is_clustered, cluster_count
        )
        return cls(features, tagger, phrases)

    @property
    def tag_names(self) -> list[str]:
        return [f"W{index}" for index in range(len(self.tagger.biases))]

    @property
    def label_names(self) -> list[str]:
        return [SENTENCE_LABEL, *(f"P{index + 1}" for index in range(len(self.phrases.centroids)))]

    def label_trees(self, words: WordSequence, trees: Sequence[Tree]) -> list[Tree]:
        """Replace the tags and labels of `trees`, one for each sentence of `words`."""
        if not trees:
            return []
        posteriors = self.tagger.compute_posteriors(self.features.transform(words), words.lengths)
        spans, is_sentence = _collect_spans(trees)
        label_indices = np.where(is_sentence, 0, 1 + self.phrases.predict_clusters(posteriors, spans))
        tags = iter(np.array(self.tag_names, object)[posteriors.argmax(axis=1)].tolist())
        labels = iter(np.array(self.label_names, object)[label_indices].tolist())
        return [
            Tree(
                tree.words,
                tuple(islice(tags, len(tree.words))),
                tuple((start, end, next(labels)) for start, end, _ in tree.constituents),
            )
            for tree in trees
        ]


def _collect_spans(trees: Sequence[Tree]) -> tuple[Int[np.ndarray, "spans 2"], Bool[np.ndarray, " spans"]]:
    """Number the words through all `trees`, and remove the punctuation at the edges of each constituent.

    Returns:
        The spans, and whether each equals that of its root. A span of punctuation alone is unchanged.
    """
    constituent_counts = [len(tree.constituents) for tree in trees]
    word_offsets = np.cumsum([0, *(len(tree.words) for tree in trees[:-1])])
    spans = np.array([constituent[:2] for tree in trees for constituent in tree.constituents])
    spans += np.repeat(word_offsets, constituent_counts)[:, None]

    word_positions = np.flatnonzero([not is_mark for tree in trees for is_mark in find_marks(tree.words)])
    word_starts, word_ends = np.searchsorted(word_positions, spans).T
    has_word = word_starts < word_ends
    spans[has_word, 0] = word_positions[word_starts[has_word]]
    spans[has_word, 1] = word_positions[word_ends[has_word] - 1] + 1
    root_rows = np.repeat(np.cumsum([0, *constituent_counts[:-1]]), constituent_counts)
    return spans, (spans == spans[root_rows]).all(axis=1)
