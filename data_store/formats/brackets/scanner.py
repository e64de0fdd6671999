"""Scan a file in the layout of `format_tree` into arrays, several times as fast as the general reader.

The layout is one tree per line, single spaces, a label on every node and a tag on every word. The scanner
knows no dialect and reports no error: it declines any other file, which `reader.py` must then read.
"""

from __future__ import annotations

import unicodedata
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numba import njit

from data_store.trees import Words
from data_store.trees.escapes import contains_escape, unescape

if TYPE_CHECKING:
    from jaxtyping import Bool, Int, UInt8

_DIALECT_LABELS = frozenset({"ROOT", "TOP", "-NONE-", "ID", "CODE"})
_MAX_LABEL_BYTES = 8  # A label fits in one integer.
_MAX_DEPTH = 1_000
_OPEN, _CLOSE, _SPACE, _NEWLINE = b"() \n"


class ScannedTrees(NamedTuple):
    """The trees of one file. Their nodes include the tags, and are in pre-order.

    Attributes:
        leaves: The bytes of the words, each followed by a space.
        word_counts: The number of words in each tree.
        node_counts: The number of nodes in each tree.
        nodes: Each node's `(start, end, index in label_names)`.
        is_tag: Whether the node's child is a word.
        label_names: The distinct labels, sorted.
    """

    leaves: bytes
    word_counts: Int[np.ndarray, " trees"]
    node_counts: Int[np.ndarray, " trees"]
    nodes: Int[np.ndarray, "nodes 3"]
    is_tag: Bool[np.ndarray, " nodes"]
    label_names: list[str]

    def decode_words(self) -> list[Words] | None:
        """Return each tree's words, or None if the general reader would repair, split or refuse some."""
        text = self.leaves.decode(errors="replace")
        words = tuple(text.split())
        is_plain = "\N{REPLACEMENT CHARACTER}" not in text and unicodedata.is_normalized("NFC", text)
        if not is_plain or " ".join(words) != text[:-1]:
            return None
        if contains_escape(text):
            words = tuple(map(unescape, words))
        return [words[start:stop] for start, stop in pairwise([0, *self.word_counts.cumsum().tolist()])]


def scan_trees(content: bytes) -> ScannedTrees | None:
    """Return the trees in `content`, or None if it does not have the scanner's layout."""
    if not content.endswith(b")\n"):
        return None
    node_count = content.count(b"(")
    nodes = np.zeros((node_count, 3), np.int32)
    labels = np.zeros((node_count, _MAX_LABEL_BYTES), np.uint8)
    is_tag = np.zeros(node_count, bool)
    tree_sizes = np.zeros((content.count(b"\n"), 2), np.int64)
    leaves = np.empty(len(content), np.uint8)
    leaves_size = _scan_bytes(np.frombuffer(content, np.uint8), nodes, labels, is_tag, tree_sizes, leaves)
    word_counts, node_counts = tree_sizes.T
    # `(a (b c))` may be three words without labels; the reader decides by the file's other trees.
    if leaves_size < 0 or (word_counts == 1).mean() >= 0.5:
        return None
    label_codes = labels.view(">u8")[:, 0].astype(np.uint64)  # Big-endian integers sort as the labels do.
    distinct_codes = np.unique(label_codes)
    nodes[:, 2] = distinct_codes.searchsorted(label_codes)
    label_names = [name.decode() for name in distinct_codes.astype(">u8").view("S8").tolist()]
    if _DIALECT_LABELS.intersection(label_names):
        return None
    return ScannedTrees(leaves[:leaves_size].tobytes(), word_counts, node_counts, nodes, is_tag, label_names)


@njit(cache=True, nogil=True)
def _scan_bytes(
    content: UInt8[np.ndarray, " bytes"],
    nodes: Int[np.ndarray, "nodes 3"],
    labels: UInt8[np.ndarray, "nodes label_bytes"],
    is_tag: Bool[np.ndarray, " nodes"],
    tree_sizes: Int[np.ndarray, "trees 2"],
    leaves: UInt8[np.ndarray, " bytes"],
) -> int:
    """Fill the other arguments from `content`, which ends in a newline.

    Returns:
        The number of bytes written to `leaves`, or -1 if `content` has another layout.
    """
    open_nodes = np.empty(_MAX_DEPTH, np.int64)
    depth = offset = node = tree = leaves_size = 0
    while offset < len(content):
        if content[offset] != _OPEN or depth == _MAX_DEPTH:
            return -1
        label_stop = _find_atom_stop(content, offset + 1)
        if not 0 < label_stop - offset - 1 <= _MAX_LABEL_BYTES or content[label_stop] != _SPACE:
            return -1
        for index in range(label_stop - offset - 1):
            labels[node, index] = content[offset + 1 + index]
            if labels[node, index] > 0x7F:
                return -1
        nodes[node, 0] = tree_sizes[tree, 0]
        is_tag[node] = content[label_stop + 1] != _OPEN
        open_nodes[depth] = node
        tree_sizes[tree, 1] += 1
        depth += 1
        node += 1
        offset = label_stop + 1
        if not is_tag[node - 1]:
            continue

        word_stop = _find_atom_stop(content, offset)
        if word_stop == offset or content[word_stop] != _CLOSE or depth == 1:
            return -1
        for index in range(offset, word_stop):
            leaves[leaves_size] = content[index]
            leaves_size += 1
        leaves[leaves_size] = _SPACE
        leaves_size += 1
        tree_sizes[tree, 0] += 1

        offset = word_stop
        while depth > 0 and content[offset] == _CLOSE:
            depth -= 1
            nodes[open_nodes[depth], 1] = tree_sizes[tree, 0]
            offset += 1
        if content[offset] != (_SPACE if depth else _NEWLINE):
            return -1
        tree += depth == 0
        offset += 1
    return leaves_size


@njit(inline="always")
def _find_atom_stop(content: UInt8[np.ndarray, " bytes"], offset: int) -> int:
    """Return the offset of the next bracket, space or control character."""
    while content[offset] > _SPACE and content[offset] != _OPEN and content[offset] != _CLOSE:
        offset += 1
    return offset
