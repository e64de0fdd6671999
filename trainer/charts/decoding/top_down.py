"""Decoders that expand trees from the root, guided by a finished chart: k-best and sampling.

Both take a batch of one sentence, in the form that `Potentials.extract_sentence` returns.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trainer.charts.backends.dispatch import compute_log_inside
from trainer.charts.decoding.viterbi import compute_viterbi_chart
from trainer.charts.potentials import Potentials

if TYPE_CHECKING:
    from jaxtyping import Float

Node = tuple[int, int, int]
"""(start, end, category), where `end` is one past the last word."""


class _PartialTree(NamedTuple):
    finished_nodes: tuple[Node, ...]
    """In pre-order."""
    pending_nodes: tuple[Node, ...]
    """The nodes still to visit, in pre-order. The first spans two words or more."""

    @classmethod
    def from_nodes(cls, finished_nodes: tuple[Node, ...], pending_nodes: tuple[Node, ...]) -> _PartialTree:
        """Move the leading single-word nodes, which need no expansion, to the finished nodes."""
        while pending_nodes and pending_nodes[0][1] - pending_nodes[0][0] == 1:
            finished_nodes = (*finished_nodes, pending_nodes[0])
            pending_nodes = pending_nodes[1:]
        return cls(finished_nodes, pending_nodes)

    @classmethod
    def from_root(cls, word_count: int, category: int) -> _PartialTree:
        return cls.from_nodes((), ((0, word_count, category),))

    def score_expansions(
        self,
        chart: Float[np.ndarray, "words words categories"],
        rules: Float[np.ndarray, "parent left right"],
    ) -> Float[np.ndarray, " splits*left*right"]:
        """Score each split point and pair of child categories of the first pending node."""
        start, end, parent = self.pending_nodes[0]
        left_cells = chart[start, start : end - 1, :, None]
        right_cells = chart[start + 1 : end, end - 1, None, :]
        return (rules[parent] + left_cells + right_cells).ravel()

    def expand_node(self, expansion_index: int, category_count: int) -> _PartialTree:
        """Expand the first pending node. `expansion_index` indexes the result of `score_expansions`."""
        node, *remaining_nodes = self.pending_nodes
        start, end, _ = node
        split_index, pair_index = divmod(expansion_index, category_count**2)
        left_category, right_category = divmod(pair_index, category_count)
        middle = start + split_index + 1
        children = ((start, middle, left_category), (middle, end, right_category))
        return _PartialTree.from_nodes((*self.finished_nodes, node), (*children, *remaining_nodes))


def find_best_trees(sentence: Potentials, count: int) -> list[tuple[float, list[Node]]]:
    """Return the `count` best trees as (log weight, nodes), best first.

    The Viterbi chart gives the exact score of each partial tree's best completion, so beam search with a
    width of `count` is exact.
    """
    _, word_count, category_count = sentence.emissions.shape
    chart = compute_viterbi_chart(sentence)[0, ..., :category_count]
    rules = sentence.rules[0].numpy()
    root_scores = sentence.root[0].numpy() + chart[0, -1]
    beam = [
        (float(root_scores[category]), _PartialTree.from_root(word_count, category))
        for category in _find_top_indices(root_scores, count)
    ]
    for _ in range(word_count - 1):
        candidates = []
        for score, tree in beam:
            expansion_scores = tree.score_expansions(chart, rules)
            top_indices = _find_top_indices(expansion_scores, count)
            for index in top_indices:
                # `score` assumes the best expansion, so another one lowers it by the difference.
                difference = float(expansion_scores[index] - expansion_scores[top_indices[0]])
                candidates.append((score + difference, tree, index))
        candidates.sort(key=lambda candidate: -candidate[0])
        beam = [(score, tree.expand_node(index, category_count)) for score, tree, index in candidates[:count]]
    return [(score, list(tree.finished_nodes)) for score, tree in beam]


def sample_trees(sentence: Potentials, count: int, rng: np.random.Generator) -> list[list[Node]]:
    """Draw `count` trees by ancestral sampling from the inside chart, or none if no tree is possible."""
    _, word_count, category_count = sentence.emissions.shape
    chart = compute_log_inside(sentence)
    rules = sentence.rules[0].numpy()
    root_scores = sentence.root[0].numpy() + chart[0, -1]

    def sample_index(log_weights: Float[np.ndarray, " options"]) -> int:
        cumulative = np.exp(log_weights - log_weights.max()).cumsum()
        return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))

    def sample_tree() -> list[Node]:
        tree = _PartialTree.from_root(word_count, sample_index(root_scores))
        while tree.pending_nodes:
            expansion_index = sample_index(tree.score_expansions(chart, rules))
            tree = tree.expand_node(expansion_index, category_count)
        return list(tree.finished_nodes)

    has_tree = root_scores.max() > -math.inf
    return [sample_tree() for _ in range(count)] if has_tree else []


def _find_top_indices(scores: Float[np.ndarray, " options"], count: int) -> list[int]:
    """Return the indices of the `count` highest scores that are not `-inf`, highest first."""
    indices = np.argpartition(-scores, min(count, len(scores)) - 1)[:count]
    sorted_indices = indices[np.argsort(-scores[indices], kind="stable")]
    return [int(index) for index in sorted_indices if scores[index] > -math.inf]
