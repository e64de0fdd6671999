"""Decide for each tree whether the atom after an opening bracket is a label or a word.

`(NP (DT the) (NN dog))` has labels; in `((the dog) (saw (a cat)))` every atom is a word. Each tree is
judged by its own structure and spelling. A doubtful tree follows the strict majority of the file's first
trees, so one unusual tree cannot change how the others are read.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from data_store.formats.brackets.tokens import ATOM, OPEN, TokenTable

if TYPE_CHECKING:
    from jaxtyping import Bool, Float

_LABEL_SPELLING = re.compile(r"[-@]?[A-Z](?![a-z'])")
_SPELLING_SAMPLE_SIZE = 7


class LabelStyle(Enum):
    """How most trees of a file are labelled."""

    UPPERCASE = auto()
    LOWERCASE = auto()
    UNLABELED = auto()
    MIXED = auto()


@dataclass(frozen=True)
class LabelEvidence:
    """What the structure and spelling of each tree say about its first atoms.

    Attributes:
        is_uppercase: Most first atoms are spelled like labels (`NP-SBJ`, `C12`) and not like words.
        is_fully_tagged: If read with labels, the tree has two or more words, each under a preterminal.
        has_inner_gap: A bracket other than the outermost has no first atom, so it cannot have a label.
        has_gap: That, or an outermost bracket without a first atom holds more than one child.
        is_labeled: The tree's reading without regard to other trees.
    """

    is_uppercase: Bool[np.ndarray, " trees"]
    is_fully_tagged: Bool[np.ndarray, " trees"]
    has_inner_gap: Bool[np.ndarray, " trees"]
    has_gap: Bool[np.ndarray, " trees"]
    is_labeled: Bool[np.ndarray, " trees"]

    @classmethod
    def from_tokens(cls, tokens: TokenTable) -> LabelEvidence:
        is_open = tokens.kind == OPEN
        is_word = (tokens.kind == ATOM) & ~tokens.is_first_atom
        word_count = tokens.count_per_tree(is_word)
        is_fully_tagged = (word_count >= 2) & (word_count == tokens.count_per_tree(tokens.is_second_of_pair))

        lacks_label = is_open & (tokens.next_kind == OPEN)
        is_child_of_root = (is_open & (tokens.depth == 2)) | (is_word & (tokens.depth == 1))
        has_inner_gap = tokens.count_per_tree(lacks_label & (tokens.depth > 1)) > 0
        has_outer_gap = lacks_label[tokens.roots] & (tokens.count_per_tree(is_child_of_root) > 1)
        has_gap = has_inner_gap | has_outer_gap

        tree_scores = _score_tree_spelling(tokens)
        is_uppercase = (tree_scores > 0) | ((tree_scores == 0) & ~has_gap)

        is_labeled = np.where(is_uppercase, is_fully_tagged | ~has_inner_gap, is_fully_tagged & ~has_gap)
        return cls(is_uppercase, is_fully_tagged, has_inner_gap, has_gap, is_labeled)

    def find_majority_style(self) -> LabelStyle:
        votes = {
            LabelStyle.UPPERCASE: self.is_labeled & self.is_uppercase,
            LabelStyle.LOWERCASE: self.is_labeled & ~self.is_uppercase,
            LabelStyle.UNLABELED: ~self.is_labeled,
        }
        return next((style for style, has_style in votes.items() if has_style.mean() > 0.5), LabelStyle.MIXED)

    def find_labeled_trees(self, file_style: LabelStyle) -> Bool[np.ndarray, " trees"]:
        """Return which trees to read with labels, in a file whose majority has `file_style`."""
        if file_style is LabelStyle.UPPERCASE:
            return self.is_labeled | self.is_uppercase
        if file_style is LabelStyle.LOWERCASE:
            return self.is_labeled | self.is_fully_tagged | ~self.has_inner_gap
        if file_style is LabelStyle.UNLABELED:
            return self.is_uppercase & self.is_fully_tagged & ~self.has_gap
        return self.is_labeled


def _score_tree_spelling(tokens: TokenTable) -> Float[np.ndarray, " trees"]:
    """Return the sum of `_score_spelling` over each tree's first `_SPELLING_SAMPLE_SIZE` first atoms."""
    indices = np.flatnonzero(tokens.is_first_atom)
    tree_index = tokens.tree_index[indices]
    rank_in_tree = np.arange(len(indices)) - indices.searchsorted(tokens.roots)[tree_index]
    is_sampled = rank_in_tree < _SPELLING_SAMPLE_SIZE
    scores = list(map(_score_spelling, tokens.text[indices[is_sampled]].tolist()))
    return np.bincount(tree_index[is_sampled], scores, len(tokens.roots))


@lru_cache(maxsize=1 << 16)
def _score_spelling(atom: str) -> int:
    """Return 1 if `atom` is spelled like a label, -1 if like a word, and 0 if it could be either."""
    if atom in ("A", "I") or not any(map(str.isalpha, atom)):
        return 0
    return 1 if _LABEL_SPELLING.match(atom) else -1
