"""A tree as one list of its phrases, tags and words, for searching and drawing."""

from enum import IntEnum
from typing import NamedTuple

from data_store.trees.tree import Tree


class NodeKind(IntEnum):
    PHRASE = 0
    TAG = 1
    WORD = 2


class TreeNode(NamedTuple):
    """A node over the words from `start` up to `end`. `parent` indexes the list; the root's is None."""

    start: int
    end: int
    label: str
    kind: NodeKind
    parent: int | None
    depth: int


def list_nodes(tree: Tree) -> list[TreeNode]:
    """Return all nodes of `tree` in pre-order. The phrases are in the order of `tree.constituents`."""
    spans = [(start, end, label, NodeKind.PHRASE) for start, end, label in tree.constituents]
    for position, (tag, word) in enumerate(zip(tree.tags, tree.words, strict=True)):
        spans.append((position, position + 1, tag, NodeKind.TAG))
        spans.append((position, position + 1, word, NodeKind.WORD))
    spans.sort(key=lambda span: span[0])  # The sort is stable, so a parent stays before its first child.

    nodes: list[TreeNode] = []
    ancestors: list[int] = []
    for index, (start, end, label, kind) in enumerate(spans):
        while ancestors and nodes[ancestors[-1]].end <= start:
            ancestors.pop()
        nodes.append(TreeNode(start, end, label, kind, ancestors[-1] if ancestors else None, len(ancestors)))
        ancestors.append(index)
    return nodes
