"""Build sentences from bracketed trees, a block of lines at a time."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING

import numpy as np

from data_store.formats.brackets.labels import LabelEvidence, LabelStyle
from data_store.formats.brackets.leaves import (
    is_corpus_search_trace,
    is_untagged_penn_trace,
    strip_lemmas,
)
from data_store.formats.brackets.segments import find_last_unindented_line, iter_segments
from data_store.formats.brackets.tokens import ATOM, CLOSE, TokenTable
from data_store.formats.line_warning import LineWarning
from data_store.trees import NO_LABEL, Constituent, Sentence, Tree
from data_store.trees.escapes import contains_escape, unescape

if TYPE_CHECKING:
    from jaxtyping import Bool, Int

logger = logging.getLogger(__name__)

_LINES_PER_BLOCK = 1_000


def read_brackets(lines: Iterable[str], path: str, has_labels: bool | None = None) -> Iterator[Sentence]:
    """Read trees written on one line or many, without their empty elements and outer wrapper.

    Args:
        lines: The lines of the file.
        path: The file's name, for locations and messages.
        has_labels: Whether the atom after an opening bracket is a label. None decides for each tree.

    Yields:
        One sentence for each tree that has words. An empty parse, `(())`, is a sentence without words.
    """
    empty_parses = LineWarning(path, "empty parse; it has no words and no spans")
    file_style = None
    is_corpus_search_file = False
    for tokens in _iter_blocks(lines, path):
        evidence = LabelEvidence.from_tokens(tokens)
        has_metadata = tokens.count_per_tree(tokens.is_metadata) > 0
        if file_style is None:
            file_style = evidence.find_majority_style()
            is_corpus_search_file = bool(has_metadata.mean() > 0.5)
            if has_labels is None and file_style is LabelStyle.UNLABELED and not evidence.has_gap.any():
                logger.warning(
                    "%s: read as trees without labels; if each bracket starts with a label, "
                    "pass --format labeled-trees",
                    path,
                )
        if has_labels is None:
            is_labeled = evidence.find_labeled_trees(file_style)
        else:
            is_labeled = np.full(len(tokens.roots), has_labels)
        is_corpus_search = is_labeled & (has_metadata | is_corpus_search_file)
        for sentence in _Block(tokens, is_labeled, is_corpus_search).iter_sentences(path):
            if not sentence.words:
                empty_parses.add_line(sentence.line)
            yield sentence
    empty_parses.log(logger)


def read_labeled_brackets(lines: Iterable[str], path: str) -> Iterator[Sentence]:
    """Read trees in which the atom after an opening bracket is always a label."""
    return read_brackets(lines, path, has_labels=True)


def read_unlabeled_brackets(lines: Iterable[str], path: str) -> Iterator[Sentence]:
    """Read trees in which every atom is a word."""
    return read_brackets(lines, path, has_labels=False)


def _iter_blocks(lines: Iterable[str], path: str) -> Iterator[TokenTable]:
    """Yield the tokens of whole trees, about `_LINES_PER_BLOCK` lines at a time."""
    lines = iter(lines)
    pending: list[str] = []
    first_line = 1
    is_last = False
    while not is_last:
        # Doubling keeps the time linear if one tree is longer than a block, or never closed.
        requested_count = max(_LINES_PER_BLOCK, len(pending))
        new_lines = list(islice(lines, requested_count))
        is_last = len(new_lines) < requested_count
        pending += new_lines
        tokens, line_count = _tokenize_whole_trees(pending, first_line, is_last)
        if len(tokens.roots):
            tokens.check_balance(path)
            yield tokens
        del pending[:line_count]
        first_line += line_count


def _tokenize_whole_trees(lines: list[str], first_line: int, is_last: bool) -> tuple[TokenTable, int]:
    """Return the tokens of `lines` and the number of lines used: all if `is_last`, else all but one tree."""
    line_count = len(lines) if is_last else find_last_unindented_line(lines)
    tokens = TokenTable.from_lines(lines[:line_count], first_line)
    if tokens.is_well_formed:
        return tokens, line_count
    segments = list(iter_segments(lines))
    cleaned_lines = list(chain.from_iterable(segments if is_last else segments[:-1]))
    return TokenTable.from_lines(cleaned_lines, first_line), len(cleaned_lines)


class _Block:
    """The trees of one `TokenTable`, given the dialect of each."""

    def __init__(
        self,
        tokens: TokenTable,
        is_labeled: Bool[np.ndarray, " trees"],
        is_corpus_search: Bool[np.ndarray, " trees"],
    ) -> None:
        self.tokens = tokens
        self.is_labeled = is_labeled
        self.is_corpus_search = is_corpus_search
        self.is_label = tokens.is_first_atom & is_labeled[tokens.tree_index]

        # One entry for each leaf, empty elements included.
        self.leaves = np.flatnonzero((tokens.kind == ATOM) & ~self.is_label)
        self.leaf_tree = tokens.tree_index[self.leaves]
        self.is_tagged = tokens.is_second_of_pair[self.leaves] & is_labeled[self.leaf_tree]
        self.leaf_tags = np.where(self.is_tagged, tokens.text[self.leaves - 1], NO_LABEL)
        self.is_word = ~self._find_empty_elements()

        # The number of words up to each token.
        self.word_offset = np.bincount(self.leaves[self.is_word], minlength=len(tokens.kind)).cumsum()

    def iter_sentences(self, path: str) -> Iterator[Sentence]:
        tokens = self.tokens
        block_words = tuple(tokens.text[self.leaves[self.is_word]].tolist())
        block_tags = tuple(self.leaf_tags[self.is_word].tolist())
        has_escapes = contains_escape(" ".join(block_words))
        word_ranges = pairwise([*self.word_offset[tokens.roots].tolist(), len(block_words)])
        leaf_counts = np.bincount(self.leaf_tree, minlength=len(tokens.roots))
        is_corpus_search = self.is_corpus_search.tolist()
        identifiers = self._find_identifiers()

        trees = zip(tokens.tree_lines.tolist(), word_ranges, self._iter_constituents(), strict=True)
        for tree_index, (line, (start, end), constituents) in enumerate(trees):
            if start == end:
                if leaf_counts[tree_index] == 0:
                    yield Sentence((), path, line)
                continue  # A tree of comments or traces alone is not a sentence.
            words = block_words[start:end]
            if is_corpus_search[tree_index]:
                words = strip_lemmas(words)
            if has_escapes:
                words = tuple(map(unescape, words))
            tree = Tree(words, block_tags[start:end], constituents or ((0, 1, NO_LABEL),))
            yield Sentence(words, path, line, tree, identifier=identifiers.get(tree_index))

    def _find_empty_elements(self) -> Bool[np.ndarray, " leaves"]:
        """Return which leaves are traces, null elements or metadata."""
        tokens = self.tokens
        is_empty = (self.leaf_tags == "-NONE-") | (tokens.is_metadata[self.leaves] & self.is_tagged)
        initials = tokens.initial[self.leaves]
        is_candidate = ~is_empty & ((initials == ord("*")) | (initials == ord("0")))

        selected = is_candidate & self.is_corpus_search[self.leaf_tree]
        leaves = self.leaves[selected]
        is_empty[selected] = list(
            map(
                is_corpus_search_trace, tokens.text[leaves - 1], tokens.text[leaves], self.is_tagged[selected]
            )
        )

        has_untagged_leaf = np.bincount(self.leaf_tree[~self.is_tagged], minlength=len(tokens.roots)) > 0
        is_untagged_penn = self.is_labeled & has_untagged_leaf & ~self.is_corpus_search
        selected = is_candidate & is_untagged_penn[self.leaf_tree]
        leaves = self.leaves[selected]
        is_empty[selected] = list(map(is_untagged_penn_trace, tokens.text[leaves - 1], tokens.text[leaves]))
        return is_empty

    def _find_identifiers(self) -> dict[int, str]:
        """Return the text of the ID node of each tree that has one, by tree index."""
        tokens = self.tokens
        leaves = self.leaves[tokens.is_metadata[self.leaves] & self.is_tagged]
        leaves = leaves[tokens.text[leaves - 1] == "ID"]
        return dict(zip(tokens.tree_index[leaves].tolist(), tokens.text[leaves], strict=True))

    def _match_brackets(self) -> Int[np.ndarray, "constituents 2"]:
        """Return the opening and closing token of each non-empty node above the tags, in pre-order."""
        kind = self.tokens.kind.copy()
        tagged_leaves = self.leaves[self.is_tagged]
        kind[tagged_leaves - 2] = ATOM
        kind[tagged_leaves + 1] = ATOM
        brackets = np.flatnonzero(kind)
        # At each nesting level, opening and closing brackets alternate.
        levels = (self.tokens.depth[brackets] + (kind[brackets] == CLOSE)).astype(np.int16)
        pairs = brackets[levels.argsort(kind="stable")].reshape(-1, 2)
        pairs = pairs[self.word_offset[pairs[:, 0]] < self.word_offset[pairs[:, 1]]]
        return pairs[pairs[:, 0].argsort()]

    def _iter_constituents(self) -> Iterator[tuple[Constituent, ...]]:
        """Yield each tree's constituents, without an unlabelled, ROOT or TOP node above the real root."""
        tokens = self.tokens
        pairs = self._match_brackets()
        openings = pairs[:, 0]
        tree_offsets = self.word_offset[tokens.roots[tokens.tree_index[openings]]]
        starts, ends = (self.word_offset[pairs].T - tree_offsets).tolist()
        has_label = self.is_label[openings + 1]
        labels = np.where(has_label, tokens.text[openings + 1], NO_LABEL).tolist()
        constituents = tuple(zip(starts, ends, labels, strict=True))

        for first, stop in pairwise([*openings.searchsorted(tokens.roots).tolist(), len(constituents)]):
            while first + 1 < stop and (labels[first] in ("ROOT", "TOP") or not has_label[first]):
                if constituents[first][:2] != constituents[first + 1][:2]:
                    break
                first += 1
            yield constituents[first:stop]
