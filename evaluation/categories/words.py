"""Word categories: a Gaussian hidden Markov model over reduced word vectors, with mean-field inference."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from evaluation.categories.clustering import (
    EPSILON,
    cluster_rows,
    compute_means,
    encode_indicators,
    gather_neighbors,
    normalize_rows,
    order_by_frequency,
    sample_rows,
)

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_COMPONENT_COUNT = 64
_PCA_SAMPLE_SIZE = 8_000
_MIN_TYPES_PER_TAG = 4
_FINE_CLUSTERS_PER_TAG = 4
_CONTEXT_WEIGHT = 2.0
# Emission log densities are scaled to this many dimensions; at full weight they overrule the transitions.
_EFFECTIVE_DIMENSION = 20
_COVARIANCE_RIDGE = 1e-4
_TRANSITION_PSEUDOCOUNT = 0.1
_EM_ITERATION_COUNT = 10
_MEAN_FIELD_ITERATION_COUNT = 3
_MIN_LOG_ODDS = -30  # Smaller posteriors would be denormal after multiplication, which is slow.


class WordSequence(NamedTuple):
    """The words of consecutive sentences, none of which is empty."""

    vectors: Float[np.ndarray, "words dimension"]
    hashes: Int[np.ndarray, " words"]
    lengths: Int[np.ndarray, " sentences"]


@dataclass(frozen=True)
class WordFeatures:
    """Maps a word to the sum of its principal components and their mean over its word type."""

    mean: Float[np.ndarray, " dimension"]
    projection: Float[np.ndarray, "dimension components"]
    type_hashes: Int[np.ndarray, " types"]
    type_means: Float[np.ndarray, "types components"]

    @classmethod
    def fit(cls, words: WordSequence) -> WordFeatures:
        sample = sample_rows(words.vectors, _PCA_SAMPLE_SIZE).astype(np.float32)
        mean = sample.mean(axis=0)
        deviation = sample.std(axis=0) + EPSILON
        standardized = (sample - mean) / deviation
        _, eigenvectors = np.linalg.eigh(standardized.T @ standardized)
        projection = eigenvectors[:, -_COMPONENT_COUNT:] / deviation[:, None]
        type_hashes, types = np.unique(words.hashes, return_inverse=True)
        return cls(mean, projection, type_hashes, compute_means(_project(words, mean, projection), types))

    def transform(self, words: WordSequence) -> Float[np.ndarray, "words components"]:
        """A word type that `fit` did not see has its own components alone."""
        components = _project(words, self.mean, self.projection)
        types = np.searchsorted(self.type_hashes, words.hashes).clip(max=len(self.type_hashes) - 1)
        is_known = self.type_hashes[types] == words.hashes
        return normalize_rows(components + is_known[:, None] * self.type_means[types])


@dataclass(frozen=True)
class WordTagger:
    """The log potentials of the hidden Markov model. The most frequent tag has index 0.

    Attributes:
        weights: With `biases`, the emission scores, which are linear because the covariance is shared.
        transitions: The log probability, given a word's tag, of the previous word's tag and of the next
            word's. Each of the two has one more row for the edge of the sentence.
    """

    weights: Float[np.ndarray, "components tags"]
    biases: Float[np.ndarray, " tags"]
    transitions: Float[np.ndarray, "neighbor_tags tags"]

    @classmethod
    def fit(
        cls, features: Float[np.ndarray, "words components"], words: WordSequence, max_tag_count: int
    ) -> WordTagger:
        """Train by EM. A small vocabulary gets fewer tags: at most one per `_MIN_TYPES_PER_TAG` types."""
        type_count = len(np.unique(words.hashes))
        tag_count = min(max_tag_count, max(1, type_count // _MIN_TYPES_PER_TAG))
        posteriors = encode_indicators(_initialize_tags(features, words.lengths, tag_count)).toarray()
        for _ in range(_EM_ITERATION_COUNT):
            neighbors = gather_neighbors(posteriors, words.lengths)
            tagger = cls._estimate(features, posteriors, neighbors)
            posteriors = _compute_softmax(tagger._score_emissions(features) + neighbors @ tagger.transitions)
        posteriors = posteriors[:, order_by_frequency(posteriors.argmax(axis=1))]
        return cls._estimate(features, posteriors, gather_neighbors(posteriors, words.lengths))

    def compute_posteriors(
        self, features: Float[np.ndarray, "words components"], lengths: Int[np.ndarray, " sentences"]
    ) -> Float[np.ndarray, "words tags"]:
        emission_scores = self._score_emissions(features)
        posteriors = _compute_softmax(emission_scores)
        for _ in range(_MEAN_FIELD_ITERATION_COUNT):
            posteriors = _compute_softmax(
                emission_scores + gather_neighbors(posteriors, lengths) @ self.transitions
            )
        return posteriors

    def _score_emissions(
        self, features: Float[np.ndarray, "words components"]
    ) -> Float[np.ndarray, "words tags"]:
        return features @ self.weights + self.biases

    @classmethod
    def _estimate(
        cls,
        features: Float[np.ndarray, "words components"],
        posteriors: Float[np.ndarray, "words tags"],
        neighbors: Float[np.ndarray, "words neighbor_tags"],
    ) -> WordTagger:
        """The M step."""
        word_count, component_count = features.shape
        counts = posteriors.sum(axis=0) + EPSILON
        means = features.T @ posteriors / counts
        covariance = (features.T @ features - (means * counts) @ means.T) / word_count
        covariance += _COVARIANCE_RIDGE * np.eye(component_count, dtype=np.float32)
        weights = min(1, _EFFECTIVE_DIMENSION / component_count) * np.linalg.solve(covariance, means)
        biases = np.log(counts) - (means * weights).sum(axis=0) / 2
        pair_counts = neighbors.T @ posteriors + _TRANSITION_PSEUDOCOUNT
        # Each word has two neighbours, so half of a column's total normalizes either side.
        return cls(weights, biases, np.log(2 * pair_counts / pair_counts.sum(axis=0)))


def _project(
    words: WordSequence, mean: Float[np.ndarray, " dimension"], projection: Float[np.ndarray, "dimension k"]
) -> Float[np.ndarray, "words k"]:
    return normalize_rows((words.vectors - mean) @ projection)


def _initialize_tags(
    features: Float[np.ndarray, "words components"], lengths: Int[np.ndarray, " sentences"], tag_count: int
) -> Int[np.ndarray, " words"]:
    """Make many small clusters, and merge those that have similar vectors and similar neighbours.

    Clustering the vectors directly divides nouns by topic and frequent words by position.
    """
    coarse_tags = encode_indicators(cluster_rows(features, tag_count)).toarray()
    fine_clusters = cluster_rows(features, _FINE_CLUSTERS_PER_TAG * tag_count)
    contexts = np.sqrt(compute_means(gather_neighbors(coarse_tags, lengths), fine_clusters))
    descriptions = np.hstack([compute_means(features, fine_clusters), _CONTEXT_WEIGHT * contexts])
    return cluster_rows(descriptions[fine_clusters], tag_count)


def _compute_softmax(scores: Float[np.ndarray, "words tags"]) -> Float[np.ndarray, "words tags"]:
    odds = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), _MIN_LOG_ODDS))
    return odds / odds.sum(axis=1, keepdims=True)
