"""A shared set of categories for ensemble members whose label indices are unrelated."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numba import njit
from scipy import sparse

from data_store.trees import NO_LABEL, Tree, Words
from evaluation.consensus.votes import ABSENT, ConsensusTree, build_trees

if TYPE_CHECKING:
    from jaxtyping import Int

_ITERATION_COUNT = 8
_MAX_WEIGHT = 1_000  # Weights are integers, so that their sums do not depend on the order of the members.


@dataclass(frozen=True)
class SharedCategories:
    """A weighted vote that maps the members' labels for a node to one shared category.

    The field names are keys of outcome.json.

    Attributes:
        names: The name of each shared category.
        sizes: The number of labels of each member.
        weights: The entries `(label, category, weight)` of a sparse matrix. `label` indexes the
            concatenation of all members' labels, and `category` indexes `names`.

    Raises:
        ValueError: An index or a weight is out of range. The compiled vote does not check bounds.
    """

    names: list[str]
    sizes: list[int]
    weights: list[tuple[int, int, int]]

    def __post_init__(self) -> None:
        if not self.names:
            raise ValueError("names is empty")
        if not self.sizes or min(self.sizes) < 1:
            raise ValueError(f"sizes must be one positive label count per member, not {self.sizes}")
        label_count = sum(self.sizes)
        for label, category, weight in self.weights:
            if not 0 <= label < label_count:
                raise ValueError(f"weights has label {label}, but the members have {label_count} labels")
            if not 0 <= category < len(self.names):
                raise ValueError(f"weights has category {category}, but there are {len(self.names)} names")
            if not 0 <= weight <= _MAX_WEIGHT:
                raise ValueError(f"weights has weight {weight}, which is not between 0 and {_MAX_WEIGHT}")

    @classmethod
    def fit(cls, trees: Sequence[ConsensusTree], label_names: Sequence[Sequence[str]]) -> SharedCategories:
        """Learn the vote from a sample of consensus trees.

        The nodes start with the labels of a reference member as their categories. Each iteration
        estimates the weights from the current categories and reassigns the categories by vote.

        Args:
            trees: The sample; it must not be empty.
            label_names: For each member, the names of its labels.
        """
        sizes = [len(names) for names in label_names]
        member_labels = np.concatenate([tree.member_labels for tree in trees])
        reference_member = _choose_reference_member(member_labels, label_names)
        names = list(label_names[reference_member])
        label_indicators = _encode_one_hot(member_labels, sizes)
        node_categories = member_labels[:, reference_member]
        for _ in range(_ITERATION_COUNT):
            categories = cls(names, sizes, _estimate_weights(label_indicators, node_categories, len(names)))
            node_categories = categories._vote(member_labels)
        return categories

    def build_trees(self, sentences: Sequence[Words], trees: Sequence[ConsensusTree]) -> list[Tree]:
        """Label each sentence's consensus tree. A node that gets no vote is labelled `NO_LABEL`."""
        if not trees:
            return []
        spans = np.concatenate([tree.spans for tree in trees])
        node_categories = self._vote(np.concatenate([tree.member_labels for tree in trees]))
        names = np.array([*self.names, NO_LABEL], object)  # ABSENT is -1, the index of the last name.
        return build_trees(sentences, spans, names[node_categories])

    def _vote(self, member_labels: Int[np.ndarray, "nodes members"]) -> Int[np.ndarray, " nodes"]:
        """Return the category with the highest total weight for each node, or `ABSENT`."""
        if member_labels.shape[1] != len(self.sizes) or (member_labels >= self.sizes).any():
            raise ValueError(f"member_labels does not match the members' label counts, {self.sizes}")
        rows = np.where(member_labels == ABSENT, ABSENT, member_labels + _compute_label_offsets(self.sizes))
        matrix = self._weight_matrix
        return _find_best_columns(rows, matrix.indptr, matrix.indices, matrix.data, len(self.names))

    @cached_property
    def _weight_matrix(self) -> sparse.csr_array:
        labels, categories, weights = np.array(self.weights, np.int64).reshape(-1, 3).T
        return sparse.csr_array((weights, (labels, categories)), (sum(self.sizes), len(self.names)))


def _choose_reference_member(
    member_labels: Int[np.ndarray, "nodes members"], label_names: Sequence[Sequence[str]]
) -> int:
    """Return the member that has the most consensus nodes, preferring one with several labels."""

    def rank_member(member: int) -> tuple[bool, int, bytes, Sequence[str]]:
        labels = member_labels[:, member]
        names = label_names[member]
        # The last two keys break ties independently of the order of the members.
        return len(names) > 1, (labels != ABSENT).sum(), labels.tobytes(), names

    return max(range(len(label_names)), key=rank_member)


def _estimate_weights(
    label_indicators: sparse.csr_array, node_categories: Int[np.ndarray, " nodes"], category_count: int
) -> list[tuple[int, int, int]]:
    """Weight each (label, category) pair by the cosine similarity of their sets of nodes.

    With the conditional probability of the category instead, the largest categories absorb the others.
    """
    category_indicators = _encode_one_hot(node_categories[:, None], [category_count])
    pair_counts = sparse.coo_array(label_indicators.T @ category_indicators)
    label_counts = pair_counts.sum(axis=1)
    category_counts = np.bincount(node_categories[node_categories != ABSENT])
    norms = np.sqrt(label_counts[pair_counts.row] * category_counts[pair_counts.col])
    weights = (_MAX_WEIGHT * pair_counts.data / norms).astype(np.int64)
    return list(zip(pair_counts.row.tolist(), pair_counts.col.tolist(), weights.tolist(), strict=True))


def _compute_label_offsets(sizes: Sequence[int]) -> Int[np.ndarray, " members"]:
    """Return the index of each member's first label in the concatenation of all members' labels."""
    return np.cumsum([0, *sizes[:-1]])


def _encode_one_hot(
    member_labels: Int[np.ndarray, "nodes members"], sizes: Sequence[int]
) -> sparse.csr_array:
    """Return a matrix [nodes, sum(sizes)] with a 1 for each label that a node has."""
    is_present = member_labels != ABSENT
    columns = (member_labels + _compute_label_offsets(sizes))[is_present]
    row_starts = np.concatenate([[0], is_present.sum(axis=1).cumsum()])
    ones = np.ones(len(columns), np.int64)
    return sparse.csr_array((ones, columns, row_starts), (len(member_labels), sum(sizes)))


@njit(cache=True, nogil=True)
def _find_best_columns(
    rows: Int[np.ndarray, "nodes members"],
    row_starts: Int[np.ndarray, " labels+1"],
    columns: Int[np.ndarray, " entries"],
    weights: Int[np.ndarray, " entries"],
    column_count: int,
) -> Int[np.ndarray, " nodes"]:
    """Sum each node's `rows` of a CSR matrix and return the arg max, or `ABSENT` if the sum is all zero.

    A SciPy matrix product would store the sums of all nodes at once.
    """
    best_columns = np.empty(len(rows), np.int64)
    totals = np.empty(column_count, np.int64)
    for node in range(len(rows)):
        totals[:] = 0
        for row in rows[node]:
            if row != ABSENT:
                for entry in range(row_starts[row], row_starts[row + 1]):
                    totals[columns[entry]] += weights[entry]
        best_column = totals.argmax()
        best_columns[node] = best_column if totals[best_column] else ABSENT
    return best_columns
