"""An enumeration of unlabelled binary trees, as an oracle for consensus methods."""


def enumerate_bracketings(start, end):
    """Return every binary tree over words `start` to `end - 1`, as the set of its multi-word spans."""
    if end - start == 1:
        return [frozenset()]
    return [
        left | right | {(start, end)}
        for split in range(start + 1, end)
        for left in enumerate_bracketings(start, split)
        for right in enumerate_bracketings(split, end)
    ]


def get_spans(tree):
    return {(start, end) for start, end, _ in tree.constituents}
