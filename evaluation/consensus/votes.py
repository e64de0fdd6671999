"""The members' votes for the spans of a sentence, and the consensus trees that they select."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from data_store.trees import NO_LABEL, Tree, Words
from evaluation.consensus.best_bracketing import find_best_bracketing
from evaluation.consensus.pioc import decode_pioc

if TYPE_CHECKING:
    from jaxtyping import Float, Int, Shaped

ABSENT = -1
"""The label index of a span that is not in a member's tree."""


@dataclass(frozen=True)
class ConsensusTree:
    """A merged bracketing whose nodes do not have shared categories yet.

    Attributes:
        spans: The `(start, end)` of every node in pre-order, single words included.
        member_labels: Each member's label index for each node, or `ABSENT`.
    """

    spans: Int[np.ndarray, "nodes 2"]
    member_labels: Int[np.ndarray, "nodes members"]

    def compute_phrase_support(self) -> tuple[float, ...]:
        """Return the fraction of the members that have each node of two or more words."""
        is_phrase = self.spans[:, 1] - self.spans[:, 0] > 1
        vote_counts = (self.member_labels[is_phrase] != ABSENT).sum(axis=1)
        member_count = self.member_labels.shape[1]
        return tuple((vote_counts / member_count).tolist())


class SpanVotes:
    """The label that each member gives to each span of one sentence.

    Args:
        word_count: The length of the sentence.
        member_nodes: For each member, an array [nodes, 3] of `(start, end, label index)` with distinct spans.
    """

    def __init__(self, word_count: int, member_nodes: Sequence[np.ndarray]) -> None:
        members = np.repeat(np.arange(len(member_nodes)), [len(nodes) for nodes in member_nodes])
        starts, ends, labels = np.concatenate(member_nodes).T
        self._labels = np.full((len(member_nodes), word_count, word_count), ABSENT, np.int32)
        self._labels[members, starts, ends - 1] = labels

    def count_votes(self) -> Float[np.ndarray, "first_word last_word"]:
        return (self._labels != ABSENT).sum(axis=0, dtype=np.float64)

    def pool_support(
        self, start_keys: Int[np.ndarray, " words"], end_keys: Int[np.ndarray, " words"], key_count: int
    ) -> Float[np.ndarray, "start_key end_key"]:
        """Return the fraction of the members that have any span whose first and last word have given keys."""
        members, first_words, last_words = np.nonzero(self._labels != ABSENT)
        has_span = np.zeros((len(self._labels), key_count, key_count), bool)
        has_span[members, start_keys[first_words], end_keys[last_words]] = True
        return has_span.mean(axis=0)

    def decode_pioc(self, flatten: bool) -> ConsensusTree:
        """Return the tree of top-down majority splits; see `pioc.decode_pioc`."""
        return self._attach_labels(decode_pioc(self._labels != ABSENT, flatten))

    def decode_tree_average(self) -> ConsensusTree:
        """Return the binary tree whose spans have the most votes in total."""
        return self.decode_best_tree(self.count_votes())

    def decode_best_tree(self, span_scores: Float[np.ndarray, "first_word last_word"]) -> ConsensusTree:
        """Return the binary tree whose spans have the highest total of `span_scores`."""
        return self._attach_labels(find_best_bracketing(np.ascontiguousarray(span_scores, np.float64)))

    def _attach_labels(self, spans: Int[np.ndarray, "nodes 2"]) -> ConsensusTree:
        return ConsensusTree(spans, self._labels[:, spans[:, 0], spans[:, 1] - 1].T)


def build_trees(
    sentences: Sequence[Words], spans: Int[np.ndarray, "nodes 2"], labels: Shaped[np.ndarray, " nodes"]
) -> list[Tree]:
    """Build the trees of many sentences without a Python loop over their nodes.

    Args:
        sentences: The words of each sentence; none is empty.
        spans: The `(start, end)` of the nodes, sentence by sentence in pre-order, single words included.
        labels: The label of each node, as an object array of strings.

    Returns:
        One tree per sentence. The root of a one-word sentence is labelled with the word's tag.
    """
    is_phrase = spans[:, 1] - spans[:, 0] > 1
    all_tags = tuple(labels[~is_phrase].tolist())
    starts, ends = spans[is_phrase].T.tolist()
    all_phrases = tuple(zip(starts, ends, labels[is_phrase].tolist(), strict=True))

    # In pre-order, the last node of a sentence is its last word.
    word_ends = np.cumsum([len(words) for words in sentences])
    phrase_ends = is_phrase.cumsum()[~is_phrase][word_ends - 1]
    word_ranges = pairwise([0, *word_ends.tolist()])
    phrase_ranges = pairwise([0, *phrase_ends.tolist()])

    trees = []
    for words, word_range, phrase_range in zip(sentences, word_ranges, phrase_ranges, strict=True):
        tags = all_tags[slice(*word_range)]
        phrases = all_phrases[slice(*phrase_range)]
        trees.append(Tree(tuple(words), tags, phrases or ((0, 1, tags[0]),)))
    return trees


def build_unlabeled_trees(sentences: Sequence[Words], trees: Sequence[ConsensusTree]) -> list[Tree]:
    """Build each sentence's consensus tree, with `NO_LABEL` on every node."""
    if not trees:
        return []
    spans = np.concatenate([tree.spans for tree in trees])
    return build_trees(sentences, spans, np.full(len(spans), NO_LABEL, object))


def build_tree(words: Words, spans: Sequence[Sequence[int]], labels: Sequence[str]) -> Tree:
    """Build one sentence's tree from the span and label of each node; see `build_trees`."""
    return build_trees([words], np.array(spans), np.array(labels, object))[0]
