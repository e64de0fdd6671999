"""A constituency tree, stored as a flat list of spans so that no operation on it is recursive."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from data_store.trees.escapes import escape

if TYPE_CHECKING:
    import nltk

Span = tuple[int, int]
"""Word positions `(start, end)`; `end` is exclusive."""

Constituent = tuple[int, int, str]
"""A labelled span: `(start, end, label)`."""

NO_LABEL = "X"
"""The label of an unlabelled constituent, and the tag of an untagged word."""


@dataclass(frozen=True, slots=True)
class Tree:
    """A constituency tree. `str(tree)` is its bracketed form, and a notebook draws it.

    Attributes:
        words: The leaves.
        tags: The preterminal label of each word.
        constituents: The nodes above the preterminals as `(start, end, label)`, in pre-order.
    """

    words: tuple[str, ...]
    tags: tuple[str, ...]
    constituents: tuple[Constituent, ...]

    @classmethod
    def from_spans(cls, words: Sequence[str], tags: Sequence[str], spans: Iterable[Constituent]) -> "Tree":
        """Build a tree from non-crossing `spans` in any order, adding a root if none covers all `words`."""
        constituents = sorted(spans, key=lambda span: (span[0], -span[1]))
        if not constituents or constituents[0][:2] != (0, len(words)):
            constituents.insert(0, (0, len(words), NO_LABEL))
        return cls(tuple(words), tuple(tags), tuple(constituents))

    def __str__(self) -> str:
        return format_tree(self)

    def to_nltk(self) -> "nltk.Tree":
        """Return the tree as an `nltk.Tree` whose leaves are the unescaped words."""
        import nltk

        if not self.words:
            return nltk.Tree("", [nltk.Tree("", [])])
        # For each word position: the widest subtree built so far that starts there, and its end.
        subtrees = {
            position: (nltk.Tree(tag, [word]), position + 1)
            for position, (tag, word) in enumerate(zip(self.tags, self.words, strict=True))
        }
        for start, end, label in reversed(self.constituents):
            children = []
            position = start
            while position < end:
                child, position = subtrees[position]
                children.append(child)
            subtrees[start] = (nltk.Tree(label, children), end)
        root, _ = subtrees[0]
        return root

    def _repr_svg_(self) -> str:
        import svgling

        return svgling.draw_tree(self.to_nltk())._repr_svg_()


EMPTY_TREE = Tree((), (), ())
"""The tree without words, written `(())`."""


def format_tree(tree: Tree) -> str:
    """Return `tree` as one line of brackets that `nltk.Tree.fromstring` reads."""
    if not tree.words:
        return "(())"
    prefixes = [""] * len(tree.words)
    suffixes = [""] * len(tree.words)
    for start, end, label in tree.constituents:
        prefixes[start] += f"({label} "
        suffixes[end - 1] += ")"
    return " ".join(
        f"{prefix}({tag} {escape(word)}){suffix}"
        for prefix, tag, word, suffix in zip(prefixes, tree.tags, tree.words, suffixes, strict=True)
    )
