"""Structural checks for trees that are loaded from a run's JSON files."""

from collections.abc import Sequence

from data_store.trees import ROOT_HEAD, Tree


def check_tree(tree: Tree) -> None:
    """Raise ValueError unless `tree` has one tag per word and nested spans in pre-order under one root."""
    word_count = len(tree.words)
    if len(tree.tags) != word_count:
        raise ValueError(f"the tree has {len(tree.tags)} tags for {word_count} words")
    if not tree.constituents or tree.constituents[0][:2] != (0, word_count):
        raise ValueError(f"the first span is not the whole sentence, (0, {word_count})")
    ancestor_ends = [word_count]
    previous_start = 0
    for start, end, _ in tree.constituents:
        if not previous_start <= start < end <= word_count:
            raise ValueError(f"span ({start}, {end}) is out of order or outside the {word_count} words")
        while ancestor_ends[-1] <= start:
            ancestor_ends.pop()
        if end > ancestor_ends[-1]:
            raise ValueError(f"span ({start}, {end}) is not nested in the spans before it")
        ancestor_ends.append(end)
        previous_start = start


def check_heads(heads: Sequence[int], word_count: int) -> None:
    """Raise ValueError unless `heads` gives each of `word_count` words a path to `ROOT_HEAD`."""
    if len(heads) != word_count:
        raise ValueError(f"there are {len(heads)} heads for {word_count} words")
    dependents: dict[int, list[int]] = {}
    for position, head in enumerate(heads):
        dependents.setdefault(head, []).append(position)
    stack = [ROOT_HEAD]
    while stack:
        head = stack.pop()
        stack += dependents.pop(head, [])
    if dependents:
        raise ValueError(f"head {min(dependents)} is out of range or does not lead to a root")
