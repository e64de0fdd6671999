"""Phrase categories: clusters of the features of a span's words that predict the span's context.

Phrases of one category occur in the same contexts. Canonical correlation analysis (CCA) between a span's
inside and outside finds those features in any word order.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evaluation.categories.clustering import (
    EPSILON,
    cluster_rows,
    compute_means,
    find_nearest,
    gather_neighbors,
    normalize_rows,
    order_by_frequency,
)

if TYPE_CHECKING:
    from jaxtyping import Bool, Float, Int

_TAG_EMBEDDING_SIZE = 24
_CANONICAL_COMPONENT_COUNT = 16
_LOG_WIDTH_WEIGHT = 0.3
_WHITENING_RIDGE = 0.25  # Relative to the mean variance.


@dataclass(frozen=True)
class PhraseLabeler:
    """Assigns a span to the nearest centroid. The most frequent cluster has index 0.

    Spans are `(start, end)` rows of the tag posteriors, which cover consecutive sentences. A method
    that takes `spans` needs all constituents of each tree.
    """

    tag_embeddings: Float[np.ndarray, "tags embedding"]
    inside_mean: Float[np.ndarray, " inside"]
    inside_projection: Float[np.ndarray, "inside canonical"]
    centroids: Float[np.ndarray, "clusters canonical"]

    @classmethod
    def fit(
        cls,
        word_features: Float[np.ndarray, "words components"],
        posteriors: Float[np.ndarray, "words tags"],
        lengths: Int[np.ndarray, " sentences"],
        spans: Int[np.ndarray, "spans 2"],
        is_clustered: Bool[np.ndarray, " spans"],
        max_cluster_count: int,
    ) -> PhraseLabeler:
        """Cluster the `spans` that `is_clustered` selects. The others give them parents and children."""
        tag_means = posteriors.T @ word_features / (posteriors.sum(axis=0)[:, None] + EPSILON)
        left_vectors, singular_values, _ = np.linalg.svd(tag_means, full_matrices=False)
        tag_embeddings = normalize_rows((left_vectors * singular_values)[:, :_TAG_EMBEDDING_SIZE])
        word_embeddings = posteriors @ tag_embeddings

        inside = _compute_inside_features(word_embeddings, spans)[is_clustered]
        inside_mean = inside.mean(axis=0)
        outside = _compute_outside_features(word_embeddings, lengths, spans)[is_clustered]
        projection = _fit_cca(inside - inside_mean, outside - outside.mean(axis=0))

        canonical = normalize_rows((inside - inside_mean) @ projection)
        clusters = cluster_rows(canonical, max_cluster_count)
        centroids = compute_means(canonical, clusters)[order_by_frequency(clusters)]
        return cls(tag_embeddings, inside_mean, projection, centroids)

    def predict_clusters(
        self, posteriors: Float[np.ndarray, "words tags"], spans: Int[np.ndarray, "spans 2"]
    ) -> Int[np.ndarray, " spans"]:
        inside = _compute_inside_features(posteriors @ self.tag_embeddings, spans)
        canonical = normalize_rows((inside - self.inside_mean) @ self.inside_projection)
        return find_nearest(canonical, self.centroids)


def _compute_inside_features(
    word_embeddings: Float[np.ndarray, "words embedding"], spans: Int[np.ndarray, "spans 2"]
) -> Float[np.ndarray, "spans inside"]:
    """Concatenate the edge words of each span and of its children, its mean word and its log width."""
    starts, ends = spans.T
    prefix_sums = np.pad(word_embeddings.cumsum(axis=0, dtype=np.float64), ((1, 0), (0, 0)))
    mean_words = normalize_rows(prefix_sums[ends] - prefix_sums[starts])
    log_widths = _LOG_WIDTH_WEIGHT * np.log(ends - starts)[:, None]
    first_child_ends = _find_first_child_ends(starts, ends)
    last_child_starts = -_find_first_child_ends(-ends, -starts)
    edge_words = (starts, first_child_ends - 1, last_child_starts, ends - 1)
    columns = [*(word_embeddings[words] for words in edge_words), mean_words, log_widths]
    return np.hstack(columns, dtype=np.float32)


def _find_first_child_ends(
    starts: Int[np.ndarray, " spans"], ends: Int[np.ndarray, " spans"]
) -> Int[np.ndarray, " spans"]:
    """Return the end of the widest narrower span with the same start, or else that of the first word."""
    sorted_spans, rows = np.unique(np.column_stack([starts, ends]), axis=0, return_inverse=True)
    previous_spans = sorted_spans[rows.ravel() - 1]
    has_child = (previous_spans[:, 0] == starts) & (previous_spans[:, 1] < ends)
    return np.where(has_child, previous_spans[:, 1], starts + 1)


def _compute_outside_features(
    word_embeddings: Float[np.ndarray, "words embedding"],
    lengths: Int[np.ndarray, " sentences"],
    spans: Int[np.ndarray, "spans 2"],
) -> Float[np.ndarray, "spans outside"]:
    """Concatenate the words before and after each span, and whether the span is a first child."""
    starts, ends = spans.T
    previous_words, next_words = np.hsplit(gather_neighbors(word_embeddings, lengths), 2)
    widest_ends = np.zeros(len(word_embeddings), np.int64)
    np.maximum.at(widest_ends, starts, ends)
    is_first_child = (ends < widest_ends[starts])[:, None]
    return np.hstack([previous_words[starts], next_words[ends - 1], is_first_child, ~is_first_child])


def _fit_cca(
    inside: Float[np.ndarray, "spans inside"], outside: Float[np.ndarray, "spans outside"]
) -> Float[np.ndarray, "inside canonical"]:
    """Return the canonical directions of centred `inside`, each scaled by its correlation with `outside`."""
    inside_whitening = _compute_whitening(inside)
    cross_covariance = inside_whitening.T @ (inside.T @ outside / len(inside)) @ _compute_whitening(outside)
    directions, correlations, _ = np.linalg.svd(cross_covariance, full_matrices=False)
    return inside_whitening @ (directions * correlations)[:, :_CANONICAL_COMPONENT_COUNT]


def _compute_whitening(rows: Float[np.ndarray, "spans features"]) -> Float[np.ndarray, "features features"]:
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    return directions / np.sqrt(variances + _WHITENING_RIDGE * variances.mean() + EPSILON)
