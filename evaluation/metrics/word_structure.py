"""Each word's position in a tree, as predictors of reading time use it."""

from collections.abc import Iterable
from typing import NamedTuple


class WordStructure(NamedTuple):
    """One value for each word.

    Attributes:
        depth: The centre-embedding depth of the smallest phrase that contains the word.
        nodes_opened: The number of phrases that start at the word.
        nodes_closed: The number of phrases that end at the word.
    """

    depth: list[int]
    nodes_opened: list[int]
    nodes_closed: list[int]


def compute_word_structure(word_count: int, spans: Iterable[tuple[int, int]]) -> WordStructure:
    """Describe the tree whose phrases are `spans`. One-word spans and duplicates are ignored.

    The depth is the stack depth that a left-corner parser needs. The root has depth 1. A phrase has its
    parent's depth if it is the last child, or if it is the first child of the root or of a phrase that is
    not a last child. Any other phrase is one level deeper.
    """
    structure = WordStructure([1] * word_count, [0] * word_count, [0] * word_count)
    phrases = {(start, end) for start, end in spans if end - start > 1}
    # The start, end and depth of the current phrase's ancestors, and whether each is a last child.
    ancestors = [(0, word_count, 1, False)]
    for start, end in sorted(phrases, key=lambda span: (span[0], -span[1])):
        structure.nodes_opened[start] += 1
        structure.nodes_closed[end - 1] += 1
        if end - start == word_count:
            continue
        while ancestors[-1][1] <= start:
            ancestors.pop()
        parent_start, parent_end, depth, parent_is_last_child = ancestors[-1]
        is_last_child = end == parent_end
        if not is_last_child and (start > parent_start or parent_is_last_child):
            depth += 1
            structure.depth[start:end] = [depth] * (end - start)
        ancestors.append((start, end, depth, is_last_child))
    return structure
