"""What the SVG and the LaTeX figures share: the direction of writing and the height of each arc."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from data_store.trees import ROOT_HEAD
from evaluation.consensus.parse import Parse


class Arc(NamedTuple):
    """A dependency. `level` counts from 1 for the lowest arcs, and `relation` may be empty."""

    head: int
    dependent: int
    relation: str
    level: int


def is_right_to_left(words: Iterable[str]) -> bool:
    """Return whether most letters in `words` belong to a script that is written from right to left."""
    counts = Counter(map(unicodedata.bidirectional, "".join(words)))
    return counts["R"] + counts["AL"] > counts["L"]


def list_arcs(parse: Parse) -> list[Arc]:
    """Return each word's arc, above every shorter arc that it overlaps. A root's arc is the highest."""
    heads: Sequence[int] = parse.heads or ()
    relations = parse.relations or [""] * len(heads)
    gap_levels = [0] * len(heads)  # The highest arc so far over the gap after each word.
    arcs = []
    for dependent in sorted(range(len(heads)), key=lambda position: abs(heads[position] - position)):
        head = heads[dependent]
        if head != ROOT_HEAD:
            left, right = sorted((head, dependent))
            level = 1 + max(gap_levels[left:right], default=0)
            gap_levels[left:right] = [level] * (right - left)
            arcs.append(Arc(head, dependent, relations[dependent], level))
    root_level = 1 + max(gap_levels, default=0)
    roots = [position for position, head in enumerate(heads) if head == ROOT_HEAD]
    return arcs + [Arc(ROOT_HEAD, root, relations[root] or "root", root_level) for root in roots]


def replace_control_characters(text: str) -> str:
    """Return `text` on one line, without the characters that XML and TeX reject."""
    return "".join(
        "\ufffd" if unicodedata.category(character) == "Cc" or character in "\ufffe\uffff" else character
        for character in " ".join(text.split())
    )
