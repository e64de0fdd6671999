"""Merge the trees that several parsers give for the same sentences."""

from __future__ import annotations

import logging
import os
from bisect import bisect_left
from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_store.errors import TreequorumError
from data_store.formats.brackets.scanner import ScannedTrees, scan_trees
from data_store.trees import (
    EMPTY_TREE,
    MAX_SENTENCE_WORDS,
    NO_LABEL,
    Sentence,
    Tree,
    Words,
    is_punctuation,
    restore_words,
)
from evaluation.consensus.categories import SharedCategories
from evaluation.consensus.votes import ConsensusTree, SpanVotes
from evaluation.metrics.brackets import encode_labels
from evaluation.treebank.alignment import align_words
from evaluation.treebank.span_table import SpanTable

logger = logging.getLogger(__name__)

_CATEGORY_SAMPLE_SENTENCES = 2_000
_CURRENCY_SYMBOLS = ("$", "US$", "C$")  # Some parsers remove these with the punctuation.


class _AlignedSentence(NamedTuple):
    """The members' trees for one sentence, restricted to the words that they all have.

    Attributes:
        words: The longest of the members' word sequences.
        shared_positions: The positions in `words` that the members vote on; empty if there is no vote.
        member_trees: Each member's tree over the shared words; `EMPTY_TREE` for an empty parse.
    """

    words: Words
    shared_positions: Sequence[int]
    member_trees: list[Tree]


class _EncodedTrees(NamedTuple):
    """One member's trees with integer labels.

    Attributes:
        nodes: For each sentence, an array [nodes, 3] of `(start, end, label index)`.
        label_names: The name of each label index.
    """

    nodes: list[np.ndarray]
    label_names: list[str]


def merge_parses(members: Sequence[Sequence[Sentence]], method: str, flatten: bool = False) -> list[Tree]:
    """Merge the members' trees into one labelled tree per sentence, independently of the members' order.

    Args:
        members: Each parser's trees for the same sentences in the same order. A parser may omit
            punctuation and change case. An empty parse casts no vote.
        method: "pioc" or "tree-average".
        flatten: Whether PIoC leaves short ambiguous spans flat.
    """
    _check_sentence_counts(members)
    sentences = [_align_members(parses) for parses in zip(*members, strict=True)]
    voted_sentences = [sentence for sentence in sentences if sentence.shared_positions]
    merged_trees = iter(_merge_sentences(voted_sentences, method, flatten))
    trees = []
    for sentence in sentences:
        tree = next(merged_trees) if sentence.shared_positions else EMPTY_TREE
        trees.append(restore_words(tree, sentence.words, sentence.shared_positions))
    return trees


def merge_scanned_files(paths: Sequence[Path], method: str, flatten: bool = False) -> list[Tree] | None:
    """Return what `merge_parses` gives for the trees in `paths`, without an object for each member's tree.

    Returns None unless every file has the layout that `scan_trees` reads, and all have the same words.
    """
    if len(paths) < 2 or not all(path.is_file() and os.access(path, os.R_OK) for path in paths):
        return None
    first = scan_trees(paths[0].read_bytes())
    if first is None or first.word_counts.max() > MAX_SENTENCE_WORDS:
        return None
    members = [_encode_scanned_trees(first)]
    for path in paths[1:]:
        trees = scan_trees(path.read_bytes())
        if (
            trees is None
            or trees.leaves != first.leaves
            or not np.array_equal(trees.word_counts, first.word_counts)
        ):
            return None
        members.append(_encode_scanned_trees(trees))
    sentences = first.decode_words()
    if sentences is None:
        return None
    logger.info("read %s trees from each of %d files", f"{len(sentences):,}", len(paths))
    return _merge_encoded_trees(sentences, members, method, flatten)


def _check_sentence_counts(members: Sequence[Sequence[Sentence]]) -> None:
    first_member = members[0]
    for member in members:
        if len(member) != len(first_member):
            raise TreequorumError(
                f"{member[0].path}: has {len(member):,} trees, "
                f"and {first_member[0].path} has {len(first_member):,}"
            )


def _merge_sentences(sentences: Sequence[_AlignedSentence], method: str, flatten: bool) -> list[Tree]:
    """Return the labelled consensus tree over the shared words of each sentence."""
    if not sentences:
        return []
    trees_by_member = zip(*(sentence.member_trees for sentence in sentences), strict=True)
    members = [_encode_trees(trees) for trees in trees_by_member]
    shared_words = [
        [sentence.words[position] for position in sentence.shared_positions] for sentence in sentences
    ]
    return _merge_encoded_trees(shared_words, members, method, flatten)


def _merge_encoded_trees(
    shared_words: Sequence[Words], members: Sequence[_EncodedTrees], method: str, flatten: bool
) -> list[Tree]:
    consensus_trees: list[ConsensusTree] = []
    for words, *member_nodes in zip(shared_words, *(member.nodes for member in members), strict=True):
        votes = SpanVotes(len(words), member_nodes)
        consensus_trees.append(
            votes.decode_pioc(flatten) if method == "pioc" else votes.decode_tree_average()
        )
    label_names = [member.label_names for member in members]
    categories = SharedCategories.fit(consensus_trees[:_CATEGORY_SAMPLE_SENTENCES], label_names)
    return categories.build_trees(shared_words, consensus_trees)


def _align_members(parses: Sequence[Sentence]) -> _AlignedSentence:
    """Restrict the members' parses of one sentence to the words that all non-empty parses have."""
    trees = [parse.require_tree() if parse.words else EMPTY_TREE for parse in parses]
    longest = min(parses, key=lambda parse: (-len(parse.words), parse.words))
    if len(longest.words) > MAX_SENTENCE_WORDS and all(len(tree.constituents) <= 1 for tree in trees):
        # A run gives such a sentence a flat tree. A vote would take cubic time and invent phrases.
        return _AlignedSentence(longest.words, [], trees)
    if all(parse.words == longest.words for parse in parses):
        return _AlignedSentence(longest.words, range(len(longest.words)), trees)

    is_optional = [is_punctuation(word) or word in _CURRENCY_SYMBOLS for word in longest.words]
    member_positions = {
        member: align_words(parse, longest, is_optional.__getitem__)
        for member, parse in enumerate(parses)
        if parse.words
    }
    shared_positions = sorted(set.intersection(*map(set, member_positions.values())))
    if not shared_positions:
        raise TreequorumError(f"{longest.location}: the parsers have no word of this sentence in common")
    for member, positions in member_positions.items():
        trees[member] = _project_tree(trees[member], positions, shared_positions)
    return _AlignedSentence(longest.words, shared_positions, trees)


def _project_tree(tree: Tree, positions: Sequence[int], shared_positions: Sequence[int]) -> Tree:
    """Remove the words whose `positions` are not among `shared_positions`. Spans may become empty."""
    kept_indices = [positions.index(position) for position in shared_positions]
    return Tree(
        tuple(tree.words[index] for index in kept_indices),
        tuple(tree.tags[index] for index in kept_indices),
        tuple(
            (bisect_left(kept_indices, start), bisect_left(kept_indices, end), label)
            for start, end, label in tree.constituents
        ),
    )


def _encode_trees(trees: Sequence[Tree]) -> _EncodedTrees:
    """Encode each word with its tag, and each wider span with the top label of its unary chain."""
    phrases = SpanTable.from_constituents([tree.constituents for tree in trees])
    phrases = phrases[phrases.width > 1]
    phrase_keys = np.stack([phrases.sentence, phrases.start, phrases.end], axis=1)
    is_top_of_chain = np.diff(phrase_keys, axis=0, prepend=-1).any(axis=1)
    phrases = phrases[np.flatnonzero(is_top_of_chain)]

    lengths = np.array([len(tree.tags) for tree in trees])
    word_sentences = np.repeat(np.arange(len(trees)), lengths)
    sentence_offsets = lengths.cumsum() - lengths
    word_positions = np.arange(len(word_sentences)) - sentence_offsets[word_sentences]
    tags = chain.from_iterable(tree.tags for tree in trees)

    label_names, labels = encode_labels([*phrases.label, *tags])
    node_sentences = np.concatenate([phrases.sentence, word_sentences])
    starts = np.concatenate([phrases.start, word_positions])
    ends = np.concatenate([phrases.end, word_positions + 1])
    nodes = np.stack([starts, ends, labels], axis=1, dtype=np.int32)[node_sentences.argsort(kind="stable")]
    sentence_ends = np.bincount(node_sentences, minlength=len(trees)).cumsum()
    # A member whose parses are all empty has no labels, but `SharedCategories` requires one.
    return _EncodedTrees(_split_rows(nodes, sentence_ends), label_names or [NO_LABEL])


def _encode_scanned_trees(trees: ScannedTrees) -> _EncodedTrees:
    """Select the nodes that `_encode_trees` encodes."""
    starts, ends, _ = trees.nodes.T
    is_top_of_chain = (np.diff(starts, prepend=-1) != 0) | (np.diff(ends, prepend=-1) != 0)
    is_kept = trees.is_tag | ((ends - starts > 1) & is_top_of_chain)
    nodes = trees.nodes.compress(is_kept, axis=0)
    is_used_label = np.bincount(nodes[:, 2]) > 0
    nodes[:, 2] = (is_used_label.cumsum() - 1)[nodes[:, 2]]
    label_names = [trees.label_names[index] for index in np.flatnonzero(is_used_label)]
    sentence_ends = is_kept.cumsum()[trees.node_counts.cumsum() - 1]
    return _EncodedTrees(_split_rows(nodes, sentence_ends), label_names)


def _split_rows(rows: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """Like `np.split`, which takes five times as long for each part."""
    return [rows[start:end] for start, end in pairwise([0, *ends.tolist()])]
