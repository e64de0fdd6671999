"""The constituents that dependency arcs imply: each head with all its descendants."""

from collections.abc import Sequence
from typing import NamedTuple

from data_store.trees.sentence import ROOT_HEAD, Sentence
from data_store.trees.tree import EMPTY_TREE, NO_LABEL, Constituent, Tree


class Projection(NamedTuple):
    """The result of `project_heads`.

    Attributes:
        constituents: The contiguous subtrees of two or more words, unlabelled.
        has_gap: Whether some subtree is not contiguous, which makes the dependencies non-projective.
        has_cycle: Whether some word does not descend from a root.
    """

    constituents: list[Constituent]
    has_gap: bool
    has_cycle: bool


def project_heads(heads: Sequence[int]) -> Projection:
    """Return the constituents implied by `heads`: for each word, its head's position or `ROOT_HEAD`."""
    word_count = len(heads)
    # `ROOT_HEAD` is -1, so it indexes the extra list at the end.
    dependents: list[list[int]] = [[] for _ in range(word_count + 1)]
    for position, head in enumerate(heads):
        dependents[head].append(position)
    top_down_order = list(dependents[ROOT_HEAD])
    for position in top_down_order:
        top_down_order.extend(dependents[position])

    starts = list(range(word_count))
    ends = list(range(1, word_count + 1))
    sizes = [1] * word_count
    constituents = []
    has_gap = False
    for position in reversed(top_down_order):
        start = starts[position]
        end = ends[position]
        if end - start != sizes[position]:
            has_gap = True
        elif end - start > 1:
            constituents.append((start, end, NO_LABEL))
        head = heads[position]
        if head != ROOT_HEAD:
            starts[head] = min(starts[head], start)
            ends[head] = max(ends[head], end)
            sizes[head] += sizes[position]
    return Projection(constituents, has_gap, has_cycle=len(top_down_order) < word_count)


def complete_tree(parse: Sentence) -> Tree:
    """Return the tree of a parser's output, even if the parser failed or its heads form no projective tree.

    An empty parse gives `EMPTY_TREE`. Non-projective or cyclic heads give their contiguous subtrees.
    """
    if not parse.words:
        return EMPTY_TREE
    if parse.tree is None and parse.heads is not None:
        constituents = project_heads(parse.heads).constituents
        return Tree.from_spans(parse.words, [NO_LABEL] * len(parse.words), constituents)
    return parse.require_tree()
