"""The numerical steps that word and phrase clustering share."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

if TYPE_CHECKING:
    from jaxtyping import Float, Int

_LINKAGE_SAMPLE_SIZE = 2_000  # Ward's method takes quadratic time and memory.
_LLOYD_ITERATION_COUNT = 3
EPSILON = 1e-6


def cluster_rows(features: Float[np.ndarray, "rows features"], max_count: int) -> Int[np.ndarray, " rows"]:
    """Cluster a sample of the rows by Ward's method, then all rows by a few iterations of k-means.

    Returns:
        Each row's cluster, numbered without gaps. There are at most `max_count` clusters.
    """
    from scipy.cluster.hierarchy import fcluster, linkage  # Parsing does not need this slow import.

    if len(features) < 2:
        return np.zeros(len(features), np.int64)
    rows = sample_rows(features, _LINKAGE_SAMPLE_SIZE)
    clusters = fcluster(linkage(rows, "ward"), max_count, "maxclust") - 1
    for _ in range(_LLOYD_ITERATION_COUNT):
        centroids = compute_means(rows, clusters)
        clusters = np.unique(find_nearest(features, centroids), return_inverse=True)[1]
        rows = features
    return clusters


def sample_rows(rows: Float[np.ndarray, "rows features"], count: int) -> Float[np.ndarray, "sample features"]:
    """Return at most `count` rows, the same ones in every call."""
    return rows[np.random.default_rng(0).permutation(len(rows))[:count]]


def compute_means(
    features: Float[np.ndarray, "rows features"], groups: Int[np.ndarray, " rows"]
) -> Float[np.ndarray, "groups features"]:
    """Return the mean of each group's rows. `groups` is numbered without gaps."""
    indicators = encode_indicators(groups)
    return (indicators.T @ features) / indicators.sum(axis=0)[:, None]


def encode_indicators(groups: Int[np.ndarray, " rows"]) -> sparse.csr_array:
    """Return the one-hot matrix [rows, groups]."""
    return sparse.csr_array((np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)))


def find_nearest(
    features: Float[np.ndarray, "rows features"], centroids: Float[np.ndarray, "clusters features"]
) -> Int[np.ndarray, " rows"]:
    return (features @ centroids.T - np.square(centroids).sum(axis=1) / 2).argmax(axis=1)


def gather_neighbors(
    features: Float[np.ndarray, "words features"], lengths: Int[np.ndarray, " sentences"]
) -> Float[np.ndarray, "words 2*(features+1)"]:
    """Concatenate the features of each word's two neighbours, each with a column for the sentence edge."""
    ends = np.cumsum(lengths)
    neighbors = np.zeros((len(features), 2, features.shape[1] + 1), np.float32)
    neighbors[1:, 0, :-1] = features[:-1]
    neighbors[:-1, 1, :-1] = features[1:]
    for side, edge_words in enumerate((ends - lengths, ends - 1)):
        neighbors[edge_words, side] = 0
        neighbors[edge_words, side, -1] = 1
    return neighbors.reshape(len(features), -1)


def normalize_rows(rows: Float[np.ndarray, "rows features"]) -> Float[np.ndarray, "rows features"]:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + EPSILON)


def order_by_frequency(clusters: Int[np.ndarray, " rows"]) -> Int[np.ndarray, " clusters"]:
    """Return the clusters that occur, the most frequent first."""
    occurring, counts = np.unique(clusters, return_counts=True)
    return occurring[np.argsort(-counts, kind="stable")]
